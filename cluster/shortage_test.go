package cluster

import (
	"sync/atomic"
	"testing"
	"time"

	"warren/cluster/storage"
)

// startShort starts nodes with the real sizes, whose disks are short while the flag is set.
func startShort(t *testing.T, size int) (*rig, *atomic.Bool) {
	r, short := newRig(t, size, func(r *rig) { r.tuning.compactEvery = 10 * time.Millisecond }), new(atomic.Bool)
	for _, n := range r.nodes {
		n.cfg.ShortOfDisk = short.Load
		n.start()
	}
	r.settle()
	return r, short
}

func (r *rig) awaitEmptyDisks() {
	r.t.Helper()
	for _, n := range r.running() {
		eventually(r.t, n.cfg.Name+" has freed its disk", func() bool { return n.store.Usage().DiskBytes < 1<<20 })
	}
}

func TestAShortDiskIsFreedEvenWithAFollowerDown(t *testing.T) {
	r, short := startShort(t, 3)
	leader, followers := r.settle()
	short.Store(true)
	leader.write(load{count: 20, size: 100_000, window: 4})
	followers[0].stop()
	leader.write(load{count: 20, size: 100_000, window: 4})
	leader.write(load{count: 1, op: opDrain})
	r.awaitEmptyDisks()
	followers[0].start()
	followers[0].write(load{count: 1})
	r.agree(1)
}

func TestGarbageBehindASnapshotIsFreedOnceTheDiskIsShort(t *testing.T) {
	r, short := startShort(t, 1)
	n := r.nodes[0]
	n.write(load{count: 30, size: 100_000, op: opPass})
	must(t, n.takeSnapshot(deadline(t)))
	n.restart()
	short.Store(true)
	r.awaitEmptyDisks()
}

func TestWhenAShortDiskIsWorthASnapshot(t *testing.T) {
	const mib = 1 << 20
	g := startLone(t).Group
	for name, c := range map[string]struct {
		garbage, state int64
		applied        uint64
		took, rested   time.Duration
		want           bool
	}{
		"garbage":                      {2 * mib, 0, 1, 0, time.Minute, true},
		"too little of it":             {mib / 2, 100, 1, 0, time.Hour, false},
		"too little for a large state": {20 * mib, 50 * mib, 1, time.Second, time.Minute, false},
		"enough for a large state":     {30 * mib, 50 * mib, 1, time.Second, time.Minute, true},
		"too soon after a slow one":    {30 * mib, 50 * mib, 1, time.Minute, time.Minute, false},
		"a state that may have shrunk": {0, 50 * mib, 1, time.Second, time.Hour, true},
		"a state that has not changed": {0, 50 * mib, 0, time.Second, time.Hour, false},
	} {
		s := shortage{Group: g, garbage: c.garbage, applied: c.applied, took: c.took, ended: time.Now().Add(-c.rested)}
		if got := s.due(storage.Usage{SnapshotBytes: c.state}); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestOnlyWhatDiesCountsAsGarbage(t *testing.T) {
	const count, size = 20, 100_000
	n := startLone(t)
	n.write(load{count: count, size: size})
	s, applied := shortage{Group: n.Group}, n.raft.LastIndex()
	if s.observe(0, applied, 1000*count*size); s.garbage != 0 {
		t.Errorf("%d bytes of garbage from a fanout", s.garbage)
	}
	if s.observe(0, applied, 999*count*size); s.garbage != count*size {
		t.Errorf("%d bytes of garbage after a purge", s.garbage)
	}
}
