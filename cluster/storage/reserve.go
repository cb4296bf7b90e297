package storage

import (
	"errors"
	"io/fs"
	"strings"
	"sync"

	"warren/cluster/storage/disk"
)

const reserveName = "reserve"

// reserve is a file that only takes up space, to be given back when the disk is full. It is given
// back a step at a time, or whatever filled the disk would take that too.
type reserve struct {
	fs   disk.FS
	base int64 // The part that does not depend on the state.

	mu        sync.Mutex
	file      disk.File // Nil until there is one.
	size      int64
	peak      int64 // The largest size since the store was opened.
	allocated int64 // Starts at zero, since a copy of the file may have holes.
}

func (r *reserve) open() error {
	f, err := r.fs.Open(reserveName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	r.file = f
	r.size, err = f.Size()
	r.peak = r.size
	return err
}

// keepReserve gives the reserve its size, as far as there is room. Beside the base, that covers
// the next snapshot, and the log that gathers until one is worth taking.
func (s *Store) keepReserve() error {
	want := s.reserve.base + 2*s.Usage().SnapshotBytes
	for s.stopped() == nil {
		if done, err := s.reserve.approach(want); disk.IsFull(err) {
			break
		} else if done || err != nil {
			return err
		}
	}
	return nil
}

// approach takes one step towards the wanted size, so that a write that needs room does not wait long.
func (r *reserve) approach(want int64) (done bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.file == nil {
		if r.file, err = r.fs.Create(reserveName); err != nil {
			return false, err
		}
	}
	if r.size > want {
		return false, r.cut(want)
	}
	if r.allocated == want {
		return true, nil
	}
	end := min(r.allocated+r.base/4, want)
	if err := r.file.Allocate(r.allocated, end-r.allocated); err != nil {
		return false, errors.Join(err, r.cut(r.size)) // It may have taken a part.
	}
	r.allocated, r.size, r.peak = end, max(r.size, end), max(r.peak, end)
	return false, nil
}

func (r *reserve) cut(size int64) error {
	r.size, r.allocated = size, min(r.allocated, size)
	return r.file.Truncate(size)
}

// makeRoom implements disk.MakeRoom.
func (s *Store) makeRoom(name string, size int64) bool {
	if s.files.hasIdle() {
		s.report(s.files.dropIdle())
		return true
	}
	var leave int64
	if strings.HasSuffix(name, snapshotSuffix) || strings.HasSuffix(name, packSuffix) {
		// These may fail without harm, and the log may not. A small one is still let
		// through at the very end, as it is what frees the disk after a purge.
		leave = min(size, s.reserve.base/8)
	}
	return s.reserve.spend(leave)
}

// spend gives back one step, unless that would leave too little. Beyond what the caller asks, it
// always leaves a share with which a node that has had to stop can start again.
func (r *reserve) spend(leave int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	size := max(r.size-r.base/64, leave+min(r.peak, r.base)/4)
	// Some file systems hand out freed blocks only once their release is durable.
	return size < r.size && r.cut(size) == nil && r.file.Sync() == nil
}

func (r *reserve) close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.file == nil {
		return nil
	}
	return r.file.Close()
}
