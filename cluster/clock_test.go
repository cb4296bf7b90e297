package cluster

import (
	"sync/atomic"
	"testing"
	"time"
)

const (
	hour = int64(time.Hour / time.Millisecond)
	year = 365 * 24 * hour
)

func TestDowntimeIsWhatAMajorityAgreesOn(t *testing.T) {
	const then = 50 * year
	for name, c := range map[string]struct {
		walls    []int64
		majority int
		want     int64
	}{
		"all agree":               {[]int64{then + hour, then + hour, then + hour}, 2, hour},
		"one far ahead":           {[]int64{then + year, then + hour, then + hour}, 2, hour},
		"one far behind":          {[]int64{0, then + hour, then + hour}, 2, hour},
		"one ahead, one unheard":  {[]int64{then + year, then + hour}, 2, hour},
		"all gone back":           {[]int64{1, 1, 1}, 2, 0},
		"two of five far ahead":   {[]int64{then + year, then + year, then + hour}, 3, hour},
		"a lone node's own clock": {[]int64{then + hour}, 1, hour},
	} {
		var clock logClock
		clock.resume(stamp{time: 7, anchor: then}, c.walls, c.majority)
		if got := clock.base - 7; got != c.want {
			t.Errorf("%s: a downtime of %d ms, want %d", name, got, c.want)
		}
	}
}

func TestOneJumpingClockDoesNotMoveLogTime(t *testing.T) {
	r := startRig(t, 3)
	var last int64
	for _, jump := range []int64{year, -year, year, -year} {
		leader, followers := r.settle()
		leader.skew.Store(jump)
		followers[0].skew.Store(0)
		followers[1].skew.Store(0)
		var wall atomic.Int64
		leader.machine.hook.Store(new(func(e Entry) error { wall.Store(e.Wall); return nil }))
		eventually(t, "log time advances", func() bool { return leader.Now() > last+2*leaderTick.Milliseconds() })
		leader.write(load{count: 1})
		leader.machine.hook.Store(nil)
		now := leader.machine.copy().Time
		if off := wall.Load() - time.Now().UnixMilli() - jump; now <= last || now > hour || off < -hour || off > hour {
			t.Fatalf("log time went from %d to %d, with the wall time %d ms off the leader's", last, now, off)
		}
		last = now
		leader.skew.Store(0)
		must(t, leader.HandOver(deadline(t)))
	}
}

func TestLogTimeCountsTheDowntimeOfAWholeCluster(t *testing.T) {
	r := startRig(t, 3)
	r.nodes[0].write(load{count: 1})
	r.agree(1)
	must(t, r.nodes[0].takeSnapshot(deadline(t)))
	for _, n := range r.nodes {
		n.stop()
		n.skew.Store(5 * hour)
	}
	r.nodes[1].skew.Store(year)
	for _, n := range r.nodes {
		n.start()
	}
	if leader, _ := r.settle(); leader.Now() < 5*hour-1000 || leader.Now() > 6*hour {
		t.Errorf("log time is %d ms after five hours", leader.Now())
	}
}
