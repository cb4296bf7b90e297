package storage

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/hashicorp/raft"

	"warren/cluster/storage/disk"
)

const (
	// A small append that grows its file also writes zeros ahead, so that the next ones
	// overwrite and their syncs need no journal commit. For large appends, writing
	// everything twice would cost more than that saves.
	smallAppendBytes = 64 << 10
	zeroAheadBytes   = 256 << 10
)

var zeros [zeroAheadBytes]byte

// Log returns the store as Raft's log. It also implements raft.MonotonicLogStore.
//
// The log always includes the snapshot's index, because Raft looks that entry up to match
// a leader's append. Where an installed snapshot left no such entry, it is a no-op with the
// snapshot's term. Raft never replicates that, as it cannot find the entry before it.
func (s *Store) Log() raft.LogStore { return logStore{s: s} }

type logStore struct {
	s        *Store
	outlines bool
}

func (logStore) IsMonotonic() bool { return true }

func (l logStore) LastIndex() (uint64, error) { return l.s.last.Load(), nil }

func (l logStore) FirstIndex() (uint64, error) {
	s := l.s
	s.mu.RLock()
	defer s.mu.RUnlock()
	if index := s.current.snapshotIndex(); index > 0 {
		return min(s.first, index), nil
	}
	return min(s.first, s.last.Load()), nil
}

func (l logStore) GetLog(index uint64, entry *raft.Log) error {
	s := l.s
	s.mu.RLock()
	first, snap := s.first, s.current.Snapshot
	s.mu.RUnlock()
	switch {
	case index < first && snap != nil && index == snap.Index:
		*entry = raft.Log{Index: index, Term: snap.Term, Type: raft.LogNoop}
		return nil
	case index < first || index > s.last.Load():
		return raft.ErrLogNotFound
	}
	if cached := s.recent.get(index); cached != nil {
		*entry = *cached
		if l.outlines && entry.Type == raft.LogCommand && int64(len(entry.Data)) > s.options.OutlineBytes {
			entry.Data = nil
		}
		return nil
	}
	if l.outlines {
		return s.readOutline(index, entry)
	}
	return s.readEntry(index, entry)
}

func (l logStore) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l logStore) StoreLogs(entries []*raft.Log) error {
	s := l.s
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	if err := s.stopped(); err != nil || len(entries) == 0 {
		return err
	}
	for i, entry := range entries {
		if want := s.last.Load() + 1 + uint64(i); entry.Index != want {
			return fmt.Errorf("cannot append entry %d where entry %d belongs", entry.Index, want)
		}
		if err := checkEntrySize(entry); err != nil {
			return err
		}
	}
	if err := s.fail(s.append(entries)); err != nil {
		return err
	}
	if s.syncer.deferred.Load() {
		return nil
	}
	return s.syncAll()
}

// DeleteRange tells its two uses apart by the snapshot: what that covers is committed, so
// it can only be released, and nothing after it may be released. This is also why a log
// that matches an installed snapshot survives Raft's request to delete all of it.
func (l logStore) DeleteRange(from, through uint64) error {
	s := l.s
	if m := s.manifest(); from <= m.snapshotIndex() {
		s.Release(through)
		return nil
	}
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	switch last := s.last.Load(); {
	case from > last:
		return nil
	case through < last:
		return fmt.Errorf("cannot delete entries %d to %d: no snapshot covers them, and the log goes on to %d",
			from, through, last)
	}
	return s.fail(s.truncate(from))
}

// append writes entries and makes them readable, but does not sync them.
func (s *Store) append(entries []*raft.Log) error {
	for len(entries) > 0 {
		if s.tail == nil || s.tail.end.At >= s.options.SegmentBytes {
			if err := s.roll(); err != nil {
				return err
			}
		}
		n, err := s.writeTail(entries)
		if err != nil {
			return err
		}
		s.recent.add(entries[:n])
		s.mu.Lock()
		s.tail.publish()
		s.last.Store(s.tail.last)
		s.mu.Unlock()
		entries = entries[n:]
	}
	return nil
}

// writeTail writes entries until the open segment is full, and returns how many it took.
func (s *Store) writeTail(entries []*raft.Log) (n int, err error) {
	w := s.tail
	start, length := w.end.At, w.seg.file.length.Load()
	for ; n < len(entries) && w.end.At < s.options.SegmentBytes; n++ {
		w.addEntry(entries[n])
	}
	if err := w.flush(); err != nil {
		return 0, err
	}
	end := w.end.At
	if room := s.options.SegmentBytes - end; room > 0 && end > length && end-start <= smallAppendBytes && !s.economizing.Load() {
		if _, err := w.seg.file.WriteAt(zeros[:min(room, zeroAheadBytes)], end); !disk.IsFull(err) {
			return n, err
		}
	}
	return n, nil
}

// roll seals the open segment, if there is one, and opens the next.
func (s *Store) roll() error {
	if s.tail != nil {
		if err := errors.Join(s.tail.seal(), s.syncAll()); err != nil {
			return err
		}
	}
	f, err := s.files.reuse(s.newFileName(logSuffix))
	if err != nil {
		return err
	}
	defer f.release()
	if err := s.fs.Sync(); err != nil {
		return err
	}
	next := newSegment(f, s.last.Load()+1)
	err = s.commit(func(m *manifest) error {
		if s.tail != nil {
			s.setSealed(s.tail.seg, true)
		}
		m.Segments = append(m.Segments, next)
		return nil
	})
	s.writeTo(next)
	return err
}

func (s *Store) setSealed(seg *segment, sealed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seg.Sealed = sealed
}

func (s *Store) writeTo(seg *segment) {
	s.tail = newFrameWriter(seg, io.NewOffsetWriter(seg.file, seg.Size))
}

// truncate destroys the entries from the given index on. A crash at any step leaves a
// prefix of the old log that reaches at least the entry before it.
func (s *Store) truncate(from uint64) error {
	if err := s.lowerHighWater(from - 1); err != nil {
		return err
	}
	var seg *segment
	err := s.commit(func(m *manifest) error {
		s.mu.RLock()
		seg = findSegment(m.Segments, from)
		s.mu.RUnlock()
		m.Segments = m.Segments[:slices.Index(m.Segments, seg)+1]
		s.setSealed(seg, false)
		return nil
	})
	if err != nil {
		return err
	}
	s.cutMu.Lock()
	defer s.cutMu.Unlock()
	kept := *seg
	if err := kept.scan(from - 1); err != nil || kept.Last != from-1 {
		return s.damage(seg.Name, errors.Join(err, fmt.Errorf("entry %d is unreadable", kept.Last+1)))
	}
	s.mu.Lock()
	seg.Size, seg.Last, seg.marks = kept.Size, kept.Last, kept.marks
	s.mu.Unlock()
	s.moveEnd(from - 1)
	s.writeTo(seg)
	return seg.file.cut(seg.Size)
}

// moveEnd declares that the log, which is all synced, now ends at index, and forgets what
// was cached of the old one. The caller holds appendMu and cutMu.
func (s *Store) moveEnd(index uint64) {
	s.syncer.mu.Lock()
	defer s.syncer.mu.Unlock()
	s.cuts.Add(1)
	s.last.Store(index)
	s.syncer.durable.Store(index)
	s.recent.clear()
	s.windows.clear()
}

// Covers reports whether the store already has the history that ends with the given entry,
// so that installing a snapshot taken there would add nothing.
func (s *Store) Covers(index, term uint64) bool {
	if m := s.manifest(); index <= m.snapshotIndex() {
		return true
	}
	var entry raft.Log
	return s.Outlines().GetLog(index, &entry) == nil && entry.Term == term
}
