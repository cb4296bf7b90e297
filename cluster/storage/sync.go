package storage

import (
	"math"
	"sync"
	"sync/atomic"

	"warren/cluster/storage/disk"
	"warren/cluster/storage/frame"
)

// syncer lets one goroutine at a time sync the log, for all who wait.
type syncer struct {
	deferred  atomic.Bool
	durable   atomic.Uint64
	highWater highWater

	mu       sync.Mutex
	busy     bool
	finished sync.Cond
}

// DeferSync chooses whether StoreLogs returns as soon as its entries are readable, and leaves
// their sync to WaitDurable. That lets a leader replicate during its own sync. The
// caller must then apply, announce and acknowledge nothing beyond Durable, and that includes
// entries that were stored before it was switched off.
func (s *Store) DeferSync(on bool) { s.syncer.deferred.Store(on) }

// Durable returns the highest index that would survive a power loss.
func (s *Store) Durable() uint64 { return s.syncer.durable.Load() }

// WaitDurable returns once the log is durable up to index, or up to its present end if that
// is lower. It fails only if the store has stopped.
func (s *Store) WaitDurable(index uint64) error {
	y := &s.syncer
	if index = min(index, s.last.Load()); y.durable.Load() >= index {
		return s.stopped()
	}
	y.mu.Lock()
	defer y.mu.Unlock()
	for s.stopped() == nil && y.durable.Load() < min(index, s.last.Load()) {
		if y.busy {
			y.finished.Wait()
			continue
		}
		y.busy = true
		y.mu.Unlock()
		last, err := s.syncTail()
		y.mu.Lock()
		if s.fail(err) == nil {
			y.durable.Store(last)
		}
		y.busy = false
		y.finished.Broadcast()
	}
	return s.stopped()
}

// syncAll makes the whole log durable. If the caller holds appendMu, no sync is running
// afterwards, and none starts.
func (s *Store) syncAll() error { return s.WaitDurable(math.MaxUint64) }

func (s *Store) syncTail() (last uint64, err error) {
	s.mu.RLock()
	tail := s.current.Segments[len(s.current.Segments)-1]
	last = tail.Last
	s.mu.RUnlock()
	if err := tail.file.Sync(); err != nil {
		return 0, err
	}
	return last, s.syncer.highWater.set(last)
}

// lowerHighWater prepares for the log to shrink to index. The caller holds appendMu.
func (s *Store) lowerHighWater(index uint64) error {
	if err := s.syncAll(); err != nil {
		return err
	}
	mark := &s.syncer.highWater
	if err := mark.set(min(index, s.last.Load())); err != nil {
		return err
	}
	return mark.file.Sync()
}

const highWaterName = "highwater"

// highWater records how far the log is known to have been synced. It is what tells a torn
// last write, which is harmless, from the loss of entries that were acknowledged.
// It is one frame, overwritten in place and well within a sector.
type highWater struct {
	file  disk.File
	dirty atomic.Bool

	mu     sync.Mutex
	buffer []byte // The frame as it was last written.
}

func (h *highWater) set(index uint64) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	var start frame.Position
	h.buffer = start.Append(h.buffer[:0], frame.Frame{Kind: frame.Head, Index: index})
	return h.write()
}

// rewrite writes the mark as it is.
func (h *highWater) rewrite() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.write()
}

func (h *highWater) write() error {
	_, err := h.file.WriteAt(h.buffer, 0)
	h.dirty.Store(true)
	return err
}

func (h *highWater) read() (uint64, error) {
	f, err := frame.NewReader(readerFrom(h.file, 0), frame.Position{}).Next()
	return f.Index, err
}

func (h *highWater) flush() error {
	if !h.dirty.Swap(false) {
		return nil
	}
	return h.file.Sync()
}

func (h *highWater) close() error {
	if h.file == nil {
		return nil
	}
	return h.file.Close()
}
