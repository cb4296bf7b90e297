package storage

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/raft"
)

// detour is the error of a read that has met damage, and may go around it.
type detour struct {
	*DamageError
	segments *[]*segment
}

func (d detour) failed(err error) error {
	return &DamageError{File: d.File, Err: fmt.Errorf("%w; %w", d.Err, err)}
}

// readAround reads from peers if a read has met damage, and otherwise returns what that returned.
// If peers cannot help either, it stops the store, unless it no longer needs the wanted bytes.
func readAround[T any](s *Store, got T, err error, wanted Ref, read func(*borrower) (T, error)) (T, error) {
	d, damaged := errors.AsType[detour](err)
	if !damaged {
		return got, err
	}
	got, err = read(s.newBorrower(d.segments))
	switch {
	case err == nil, errors.Is(err, raft.ErrLogNotFound), errors.Is(err, context.Canceled):
		return got, err
	case !s.needs(wanted) && wanted.Size > 0:
		return got, ErrReclaimed
	case !s.needs(wanted):
		return got, raft.ErrLogNotFound
	}
	return got, s.fail(d.failed(err))
}

// needs reports whether the snapshot has not yet made ref dispensable. An empty ref stands for a whole entry.
func (s *Store) needs(ref Ref) (live bool) {
	v := s.view()
	defer v.close()
	if ref.Index >= v.snapshotIndex() || s.options.Peers.Committed() < v.snapshotIndex() {
		return true // Or it may wait to be applied.
	}
	err := s.eachLive(v.Snapshot, func(span Ref) error {
		live = live || span.Index == ref.Index && span.Offset <= ref.Offset && ref.End() <= span.End() && ref.Size > 0
		return nil
	})
	return live || err != nil
}
