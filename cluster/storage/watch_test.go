package storage

import (
	"errors"
	"testing"
	"time"

	"warren/cluster/storage/disk"
	"warren/cluster/storage/disk/disktest"
)

func TestAnOperationThatHangsIsNotHiddenByOthers(t *testing.T) {
	for _, c := range []struct {
		kind  disk.Op
		file  string
		after time.Duration
	}{
		{disk.Sync, "0000000001.log", stuckAfter},
		{disk.Write, votesName, stuckAfter},
		{disk.Read, "0000000002.pack", stuckAfter},
		{disk.Sync, "0000000003.snap", backgroundStuckAfter},
		{disk.Scan, "0000000001.log", backgroundStuckAfter},
	} {
		s, err := openBare(disktest.New(), 1<<20)
		must(t, err)
		_, _ = s.watch.Begin(c.kind, c.file)
		for age := watchTick; age <= s.options.StallTimeout; age += watchTick {
			must(t, s.Probe())
			s.checkStall()
			if got := s.Condition(); (got.Stuck == age) != (age >= c.after) {
				t.Fatalf("%+v after %v: %+v", c, age, got)
			}
		}
		if s.checkStall(); !errors.Is(s.stopped(), ErrStalled) {
			t.Fatalf("%+v: the store has error %v", c, s.stopped())
		}
		wantError(t, s.stopped(), "has not answered for 30s: a "+string(c.kind)+" of "+c.file+" hangs")
	}
}

func TestWatchingAllocatesNothingAndEndsWithTheWork(t *testing.T) {
	s := newStore(t.TempDir(), Options{})
	f, err := disk.Observe(s.options.FS, &s.watch).Create("0000000001.log")
	must(t, err)
	b := make([]byte, 10)
	allocations := testing.AllocsPerRun(10, func() {
		_, _ = f.WriteAt(b, 0)
		_, _ = f.ReadAt(b, 0)
	})
	if must(t, f.Close()); allocations > 0 || s.checkStall() {
		t.Errorf("%v allocations, and these are under way: %v", allocations, s.watch.pending)
	}
}

func TestOnlyARunOfSlowSyncsMakesASlowLog(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		pattern []time.Duration
		times   int
		idle    time.Duration
		want    time.Duration
	}{
		"one long sync":           {[]time.Duration{ms, 20_000 * ms}, 1, 0, 0},
		"a slow one now and then": {[]time.Duration{ms, ms, ms, ms, ms, 400 * ms}, 50, 0, 0},
		"a middling disk":         {[]time.Duration{90 * ms}, 100, 0, 0},
		"a short run":             {[]time.Duration{200 * ms}, 4, 0, 0},
		"a second of them":        {[]time.Duration{200 * ms}, 5, 0, 200 * ms},
		"every other one":         {[]time.Duration{ms, 400 * ms}, 5, 0, 400 * ms},
		"some time ago":           {[]time.Duration{200 * ms}, 50, 3000 * ms, 0},
	} {
		var d drag
		now := time.Now()
		for range c.times {
			for _, took := range c.pattern {
				now = now.Add(took)
				d.note(took, now)
			}
		}
		if got := d.slow(now.Add(c.idle)); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
