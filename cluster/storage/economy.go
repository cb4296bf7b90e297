package storage

// Economize chooses whether the store gives up speed for space: it then keeps no spare segments,
// writes no zeros ahead, and rewrites a sparse one without waiting for more.
func (s *Store) Economize(on bool) error {
	if s.economizing.Swap(on) || !on {
		return nil
	}
	s.wantReclaim.Raise()
	return s.changeTail(func(tail *segment) error { return tail.file.cut(tail.Size) }) // It may have been a spare.
}

// Roll seals the open segment if it has at least so many bytes. It returns the last entry that is not
// in the open one: a snapshot must lie beyond that for all sealed segments to be reclaimed.
func (s *Store) Roll(atLeast int64) (sealed uint64, err error) {
	err = s.changeTail(func(tail *segment) error {
		if sealed = tail.First - 1; tail.Size < max(atLeast, 1) {
			return nil
		}
		sealed = tail.Last
		return s.roll()
	})
	return sealed, err
}

// changeTail does nothing if no segment is open.
func (s *Store) changeTail(change func(*segment) error) error {
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	if err := s.stopped(); err != nil || s.tail == nil {
		return err
	}
	return s.fail(change(s.tail.seg))
}

// PinnedBytes returns how much of a segment the snapshot covers, but cannot be reclaimed because the
// snapshot's own entry is in it.
func (s *Store) PinnedBytes() int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	index := s.current.snapshotIndex()
	seg := findSegment(s.current.Segments, index)
	if seg == nil || seg.isPack() {
		return 0
	}
	return seg.seek(place{index: index + 1})
}
