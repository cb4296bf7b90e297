package cluster

import (
	"slices"
	"sync"
	"time"
)

// logClock tells log time on the leader. It runs on the monotonic clock, and
// consults wall clocks only to bridge the gap since the last leader's last entry.
type logClock struct {
	mu     sync.Mutex
	since  time.Time
	base   int64 // Log time at since.
	anchor int64 // The majority's wall time at since.
}

// resume continues from the last entry. walls are readings, taken now, of the
// clocks of at least a majority of the voters.
func (c *logClock) resume(last stamp, walls []int64, majority int) {
	reached, notPassed := agreedWall(walls, majority)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.since, c.base, c.anchor = time.Now(), last.time, notPassed
	if last.anchor != 0 {
		c.base += max(0, reached-last.anchor)
	}
}

// adjust follows the wall clocks as they drift or jump. Log time does not.
func (c *logClock) adjust(walls []int64, majority int) {
	_, notPassed := agreedWall(walls, majority)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.anchor = notPassed - time.Since(c.since).Milliseconds()
}

// agreedWall returns the latest time that a majority's clocks have reached, and
// the earliest that a majority's have not passed. Measuring from the second to
// the first, no minority can lengthen a gap.
func agreedWall(walls []int64, majority int) (reached, notPassed int64) {
	slices.Sort(walls)
	majority = min(majority, len(walls))
	return walls[len(walls)-majority], walls[majority-1]
}

func (c *logClock) stamp(wall int64) stamp {
	c.mu.Lock()
	defer c.mu.Unlock()
	elapsed := time.Since(c.since).Milliseconds()
	return stamp{time: c.base + elapsed, wall: wall, anchor: c.anchor + elapsed}
}

// Now returns log time in milliseconds. Only on the leader does it advance
// between entries.
func (g *Group) Now() int64 {
	last := g.applier.lastStamp().time
	if g.tenure.Load() == nil {
		return last
	}
	return max(last, g.clock.stamp(0).time)
}

// voterWalls reads the clock of each voter that has answered in this term.
func (g *Group) voterWalls(term uint64) (walls []int64, majority int) {
	voters := g.voters()
	walls = []int64{g.tuning.wall()}
	for _, id := range voters {
		if p := g.transport.Progress(id); p.Term == term {
			walls = append(walls, p.Wall+time.Since(p.Heard).Milliseconds())
		}
	}
	return walls, len(voters)/2 + 1
}
