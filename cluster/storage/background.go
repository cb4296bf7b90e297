package storage

import (
	"log/slog"
	"time"

	"warren/cluster/wake"
)

const (
	// idleSeconds is how long the store must go unused before it gives back its caches
	// and spare files.
	idleSeconds = 5
	// retryAfter is how long reclaiming rests after a failure.
	retryAfter = 10 * time.Second
)

// start runs the workers, which Close stops and waits for.
func (s *Store) start() {
	s.running.Store(true)
	s.work(nil, time.Second, s.housekeeper())
	s.work(s.watch.begun, 0, s.watchdog)
	s.work(nil, min(s.options.ScrubEvery, scrubLook), s.newScrubber().pass)
	var progress reclaimer
	// The timer retries after a failure, such as a full disk.
	s.work(s.wantReclaim, retryAfter, func() {
		s.report(s.dropArrivalIf(s.overtaken))
		s.report(s.reclaim(&progress))
		s.report(s.sweep())
		s.report(s.keepReserve())
	})
	s.wantReclaim.Raise()
}

// work calls step whenever the signal is raised, and at every interval unless that is zero.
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

// rest waits, and reports whether the store is still open.
func (s *Store) rest(d time.Duration) bool {
	select {
	case <-s.closing:
		return false
	case <-time.After(d):
		return true
	}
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
