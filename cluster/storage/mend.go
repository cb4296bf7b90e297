package storage

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/hashicorp/raft"

	"warren/cluster/storage/frame"
)

// ReportDamage takes the failure to read a place in one of the store's files. It returns an error
// if that stops the store, and nil if the file will be mended. It does not wait.
func (s *Store) ReportDamage(name string, cause error) error {
	if !s.canMend(cause) || !strings.HasSuffix(name, logSuffix) && !strings.HasSuffix(name, packSuffix) {
		return s.readFailed(name, cause)
	}
	if seg := segmentNamed(s.manifest().Segments, name); seg != nil {
		return s.noteDamage(seg, cause)
	}
	return nil // It has been replaced.
}

func segmentNamed(segments []*segment, name string) *segment {
	if i := slices.IndexFunc(segments, func(seg *segment) bool { return seg.Name == name }); i >= 0 {
		return segments[i]
	}
	return nil
}

// canMend reports whether a good copy would cure a failure to read a segment.
func (s *Store) canMend(cause error) bool {
	is := func(target error) bool { return errors.Is(cause, target) }
	return s.options.Peers != nil && slices.ContainsFunc([]error{frame.ErrInvalid, io.EOF, fs.ErrNotExist, syscall.EIO}, is)
}

// noteDamage marks a segment for Mend, or stops the store if that could not help.
func (s *Store) noteDamage(seg *segment, cause error) error {
	if !s.canMend(cause) {
		return s.readFailed(seg.Name, cause)
	}
	if errors.Is(cause, io.EOF) {
		cause = frame.ErrInvalid
	}
	s.markDamaged(seg, &DamageError{File: filepath.Join(s.dir, seg.Name), Err: cause})
	return nil
}

func (s *Store) markDamaged(seg *segment, damage *DamageError) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if seg.file.damage.CompareAndSwap(nil, damage) {
		s.unmended = append(s.unmended, damage)
		s.damaged.Raise()
	}
}

// Damaged is ready when Damage has something new.
func (s *Store) Damaged() <-chan struct{} { return s.damaged }

// Damage returns what is wrong with each segment that waits for Mend. Until then, reads borrow
// what they need from peers.
func (s *Store) Damage() []*DamageError {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Clone(s.unmended)
}

// TailDamage returns what Open found wrong with the open segment, or nil. That must be mended
// before the log is used.
func (s *Store) TailDamage() *DamageError {
	if segments := s.manifest().Segments; len(segments) > 0 {
		return segments[len(segments)-1].file.damage.Load()
	}
	return nil
}

// Mend replaces a damaged segment by a copy that is whole, and returns how many bytes peers have
// lent for it. If it fails, the damaged file stays.
func (s *Store) Mend(damage *DamageError) (borrowed int64, err error) {
	if borrowed, err = s.mendNamed(filepath.Base(damage.File)); err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.unmended = slices.DeleteFunc(s.unmended, func(d *DamageError) bool { return d == damage })
	}
	return borrowed, err
}

func (s *Store) mendNamed(name string) (borrowed int64, err error) {
	for {
		if err := s.sealIfNamed(name); err != nil {
			return 0, err
		}
		v := s.view()
		seg := segmentNamed(v.Segments, name)
		if seg == nil {
			v.close()
			return 0, nil // Reclaiming or a snapshot has replaced it.
		}
		v.keepOnly([]*segment{seg})
		borrowed, err = v.mend(seg)
		v.close()
		switch {
		case errors.Is(err, errReplaced), errors.Is(err, raft.ErrLogNotFound):
		case errors.Is(err, ErrNoCopy) && s.releaseMore(v.First, seg): // Peers may have only the live spans.
		default:
			return borrowed, err
		}
	}
}

func (s *Store) sealIfNamed(name string) error {
	return s.changeTail(func(tail *segment) error {
		if tail.Name != name {
			return nil
		}
		return s.roll()
	})
}

// releaseMore lets go of as many of a segment's entries as it may, and reports whether that frees any from first on.
func (s *Store) releaseMore(first uint64, seg *segment) bool {
	s.mu.RLock()
	last := seg.Last
	s.mu.RUnlock()
	s.Release(last)
	s.mu.RLock()
	defer s.mu.RUnlock()
	return first <= last && s.first > max(first, seg.First)
}

// mend copies the live spans of seg's released entries to a pack, and its other entries to a new segment.
func (v *view) mend(seg *segment) (borrowed int64, err error) {
	s := v.store
	source := s.newBorrower(&v.Segments)
	s.mu.RLock()
	old := seg.extent
	s.mu.RUnlock()
	whole := max(old.First, v.First)

	copies := packWriter{store: s}
	defer copies.release()
	if whole > old.First {
		v.borrower = source
		if err := v.pack(v.Snapshot, old.First, min(whole-1, old.Last), &copies); err != nil {
			return 0, err
		}
	}
	if whole <= old.Last || !old.Sealed {
		copied, err := s.copyEntries(source, whole, old.Last, old.Sealed)
		if err != nil {
			return 0, err
		}
		copies.done = append(copies.done, copied)
	}
	if err := s.fs.Sync(); err != nil {
		return 0, err
	}

	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	if source.cuts != s.cuts.Load() || !old.Sealed && s.tail != nil {
		return 0, errReplaced
	}
	if err := s.replace([]*segment{seg}, copies.done); err != nil {
		return 0, err
	}
	if !old.Sealed {
		s.writeTo(copies.done[len(copies.done)-1])
	}
	return source.borrowed, nil
}

// copyEntries returns a synced segment, which the caller holds. It is written under the name of a
// pack, for which a full disk does not give up the last of the reserve.
func (s *Store) copyEntries(source *borrower, first, last uint64, sealed bool) (*segment, error) {
	f, err := s.files.open(s.newFileName(packSuffix), s.fs.Create)
	if err != nil {
		return nil, err
	}
	seg := newSegment(f, first)
	seg.Name, seg.Sealed = s.newFileName(logSuffix), sealed
	w := newFrameWriter(seg, &pacedWriter{file: f})
	for index := first; index <= last && err == nil; index++ {
		err = copyEntry(source, index, w)
	}
	if err == nil && sealed {
		err = w.seal()
	} else if err == nil {
		err = errors.Join(w.flush(), f.Sync())
	}
	if err != nil {
		f.release()
		return nil, err
	}
	w.publish()
	seg.file, err = s.files.rename(f, seg.Name)
	return seg, err
}

func copyEntry(source *borrower, index uint64, w *frameWriter) error {
	head, err := source.head(index)
	if err != nil {
		return err
	}
	w.add(frame.Frame{Kind: frame.Head, Index: index, Payload: head})
	for part := range parts(Ref{Index: index, Size: headDataSize(head)}) {
		data, err := source.span(part)
		if err != nil {
			return err
		}
		w.addData(place{index, part.Offset}, data)
	}
	return w.err
}
