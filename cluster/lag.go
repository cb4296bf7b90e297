package cluster

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// maxDrag is the most that a laggard delays each MiB, which leaves 25 MiB a second.
const maxDrag = 40 * time.Millisecond

// laggard is a follower's distance from the leader.
type laggard struct {
	reached    uint64        // It needs no entry before this one.
	stored     uint64        // It has the log up to here, though it may not have applied it.
	installing bool          // It has yet to get there, by a snapshot.
	idle       time.Duration // Since it last made progress.
	sick       bool          // Its disk is, and nobody is held up for it.
}

// laggards returns nothing unless this node leads.
func (g *Group) laggards() (all []laggard) {
	if g.raft.State() != raft.Leader {
		return nil
	}
	for _, m := range g.members() {
		if m.ID != g.id {
			p := g.transport.Progress(m.ID)
			lag := laggard{max(p.Applied, p.Snapshot), p.Match, p.Applied < p.Snapshot, time.Since(p.Advanced), g.ward.holds(m.ID)}
			if time.Since(p.Heard) > silentAfter {
				lag.idle = stalledAfter
			}
			all = append(all, lag)
		}
	}
	return all
}

// excessLag returns by how many bytes the slowest follower that is making progress
// is too far behind. During a snapshot its lag can only grow, and more is allowed.
func (g *Group) excessLag() (excess int64) {
	for _, lag := range g.laggards() {
		allowed := g.tuning.lagBytes
		if lag.installing {
			allowed = g.tuning.keepForLaggard / 4
		}
		if lag.idle < time.Second && !lag.sick {
			excess = max(excess, g.store.LogBytes(lag.reached, g.applier.index.Load())-allowed)
		}
	}
	return excess
}

// brake delays proposals just enough for a laggard to gain on the leader. The delay
// is per byte, so it hardly touches small proposals such as acknowledgements.
type brake struct {
	perMiB atomic.Int64
	excess int64 // At the last adjustment.

	holding sync.Mutex // Senders queue for it, or each would get the whole rate.
}

// adjust tightens the brake unless the excess has fallen by gain since the last call.
func (b *brake) adjust(excess, gain int64) {
	drag := time.Duration(b.perMiB.Load())
	switch {
	case excess == 0:
		drag = 0
	case excess <= b.excess-gain:
		drag -= drag / 4
	default:
		drag = min(drag+drag/2+time.Millisecond, maxDrag)
	}
	b.excess = excess
	b.perMiB.Store(int64(drag))
}

func (b *brake) hold(ctx context.Context, size int) {
	if delay := time.Duration(b.perMiB.Load() * int64(size) >> 20); delay > 100*time.Microsecond {
		b.holding.Lock()
		defer b.holding.Unlock()
		pause(ctx, delay, nil)
	}
}
