package storage

import (
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"warren/cluster/wake"
)

const (
	// idleSeconds is how long the store must go unused before it gives back its caches
	// and spare files.
	idleSeconds = 5
	// stallChecks is how many checks in a row must find the disk stuck. Counting checks
	// instead of time keeps a process that was frozen from blaming its disk.
	stallChecks = 10
	// retryAfter is how long reclaiming rests after a failure.
	retryAfter = 10 * time.Second
)

// start runs the workers, which Close stops and waits for.
func (s *Store) start() {
	s.running.Store(true)
	s.work(nil, time.Second, s.housekeeper())
	s.work(nil, s.options.StallTimeout/stallChecks, s.watchdog())
	var progress reclaimer
	// The timer retries after a failure, such as a full disk.
	s.work(s.wantReclaim, retryAfter, func() {
		s.report(s.reclaim(&progress))
		s.report(s.sweep())
		s.report(s.keepReserve())
	})
	s.wantReclaim.Raise()
}

// work calls step whenever the signal is raised, and at every interval.
func (s *Store) work(raised wake.Signal, interval time.Duration, step func()) {
	s.workers.Go(func() {
		tick := time.Tick(interval)
		for {
			select {
			case <-s.closing:
				return
			case <-raised:
			case <-tick:
			}
			if s.stopped() == nil {
				step()
			}
		}
	})
}

func (s *Store) report(err error) {
	if err != nil && s.stopped() == nil {
		slog.Warn("cannot free or reserve disk space", "dir", s.dir, "error", err)
	}
}

func (s *Store) housekeeper() func() {
	var appends, loads idleness
	return func() {
		_ = s.syncer.highWater.flush() // A failure reaches OnFatal.
		if appends.idle(s.last.Load()) {
			s.recent.clear()
			s.report(s.files.dropSpares())
		}
		if loads.idle(s.windows.loads.Load()) {
			s.windows.clear()
		}
	}
}

// idleness watches a counter once a second.
type idleness struct {
	seen    uint64
	seconds int
}

func (i *idleness) idle(counter uint64) bool {
	if counter != i.seen {
		*i = idleness{seen: counter}
	}
	i.seconds++
	return i.seconds > idleSeconds
}

// activity counts the operations that the node cannot go on without.
type activity struct{ begun, ended atomic.Uint64 }

// watched runs such an operation, and stops the store if it fails or stalls.
func (s *Store) watched(operation func() error) error {
	s.disk.begun.Add(1)
	defer s.disk.ended.Add(1)
	return s.fail(operation())
}

func (s *Store) watchdog() func() {
	var endedBefore uint64
	var stuck int
	return func() {
		ended := s.disk.ended.Load()
		if stuck++; ended != endedBefore || ended == s.disk.begun.Load() {
			endedBefore, stuck = ended, 0
		}
		if stuck > stallChecks {
			_ = s.fail(fmt.Errorf("the disk under %s %w for %v", s.dir, ErrStalled, s.options.StallTimeout))
		}
	}
}
