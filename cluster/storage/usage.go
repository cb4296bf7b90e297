package storage

import "sort"

// Usage is what a store takes on disk, and why.
type Usage struct {
	DiskBytes     int64  // All segments and snapshots, including spare and unfinished ones. Not the reserve.
	LiveBytes     int64  // What the latest snapshot refers to.
	SnapshotBytes int64  // The latest snapshot's own file.
	SnapshotIndex uint64 // Zero if there is no snapshot.
}

// Usage returns the present usage, without touching the disk.
func (s *Store) Usage() Usage {
	u := Usage{DiskBytes: s.files.bytes()}
	if snap := s.manifest().Snapshot; snap != nil {
		u.LiveBytes, u.SnapshotBytes, u.SnapshotIndex = snap.LiveBytes, snap.FileBytes, snap.Index
	}
	return u
}

// LogBytes returns the stored size of the entries after one index and up to another, give or
// take 64 KiB. Released entries count for nothing.
func (s *Store) LogBytes(after, through uint64) int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return max(0, s.bytesAfter(after)-s.bytesAfter(through))
}

func (s *Store) bytesAfter(index uint64) (total int64) {
	index = max(index, s.first-1)
	segments := s.current.Segments
	for i := len(segments) - 1; i >= 0 && segments[i].Last > index; i-- {
		total += segments[i].Size - segments[i].seek(place{index: index + 1})
	}
	return total
}

// TailStart returns the lowest index from which the log takes no more than the given bytes.
func (s *Store) TailStart(bytes int64) uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	held := max(s.last.Load()+1, s.first) - s.first
	return s.first + uint64(sort.Search(int(held), func(i int) bool {
		return s.bytesAfter(s.first+uint64(i)-1) <= bytes
	}))
}

// Release hides the entries up to an index from Raft, so that all but their live spans can be
// reclaimed. It never hides the snapshot's own entry or a later one. Entries whose files are
// still whole may be back after a restart.
func (s *Store) Release(through uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if index := s.current.snapshotIndex(); index > 0 && min(through, index-1) >= s.first {
		s.first = min(through, index-1) + 1
		s.wantReclaim.Raise()
	}
}
