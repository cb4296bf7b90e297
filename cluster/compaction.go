package cluster

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// entryOverhead is what an entry counts for beyond its bytes, since a flood of
	// tiny ones is slow to replay.
	entryOverhead = 256
	// stalledAfter is how long a laggard may go without progress, as while it
	// restores a snapshot, before the leader stops keeping the log for it.
	stalledAfter = 30 * time.Second
)

// compactor takes snapshots and releases the log behind them, both by bytes.
type compactor struct {
	*Group
	began    time.Time // Zero once it has taken a snapshot.
	failures int       // In a row.
	retry    time.Time
	shortage shortage
}

func (g *Group) compact() {
	c := compactor{Group: g, began: time.Now(), shortage: shortage{Group: g, ended: time.Now()}}
	for g.ctx.Err() == nil {
		// At random, or nodes that started together would all stand still for their snapshots at once.
		pause(g.ctx, g.tuning.compactEvery/2+rand.N(g.tuning.compactEvery), nil)
		c.step()
	}
}

func (c *compactor) step() {
	short := c.shortOfDisk()
	if c.store.Economize(short) != nil {
		return // The store has stopped, and has said why.
	}
	usage, applied, live := c.store.Usage(), c.applier.index.Load(), c.applier.machine.LiveBytes()
	c.shortage.observe(usage.SnapshotIndex, applied, live)
	written := c.store.LogBytes(usage.SnapshotIndex, applied) + entryOverhead*int64(applied-min(applied, usage.SnapshotIndex))
	died := max(0, c.applier.liveAtSnapshot.Load()-live)
	switch {
	case time.Now().Before(c.retry):
	case short && c.shortage.due(usage):
		c.attempt(c.shortage.snapshot)
	// What has died counts too, or draining a queue would free nothing. The
	// size of the last snapshot keeps their cost in proportion to the work.
	case written+died >= max(c.tuning.snapshotBytes, 2*usage.SnapshotBytes):
		c.attempt(c.takeSnapshot)
	}
	switch {
	case short:
		c.releaseBefore(c.shortage.needed())
	case time.Since(c.began) > stalledAfter: // Just after a start, a leader has yet to learn what its followers need.
		c.releaseBefore(c.needed())
	}
}

// attempt puts up with a failure or two: Raft takes no snapshot in the middle of a
// hand-over or a change of membership. One that lasts, as on a full disk, it reports.
func (c *compactor) attempt(snapshot func(context.Context) error) {
	runtime.GC() // A collection that ran during the Machine's pause would double it.
	c.began = time.Time{}
	err := snapshot(c.ctx)
	if err == nil {
		c.failures = 0
		return
	}
	if c.failures++; c.failures > 3 {
		c.rarely.Log(slog.LevelWarn, "cannot take a snapshot, so no disk space is freed", "error", err)
	}
	c.retry = time.Now().Add(time.Duration(min(c.failures, 20)) * c.tuning.compactEvery)
}

func (g *Group) takeSnapshot(ctx context.Context) error {
	if err := await(ctx, g.raft.Snapshot()); !errors.Is(err, raft.ErrNothingNewToSnapshot) {
		return err
	}
	return nil
}

// needed returns the first entry that is kept for followers.
func (c *compactor) needed() uint64 {
	t := c.tuning
	from := c.store.TailStart(t.lagBytes) // Any node may soon lead, with followers this far behind.
	for _, lag := range c.laggards() {
		limit := t.keepForStalled
		if lag.idle < stalledAfter {
			limit = t.keepForLaggard
		}
		from = min(from, max(lag.reached, c.store.TailStart(limit)))
	}
	return from
}

func (c *compactor) releaseBefore(index uint64) {
	if index > 1 {
		c.store.Release(index - 1)
	}
}
