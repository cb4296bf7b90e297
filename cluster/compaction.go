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

// compact takes snapshots and releases the log behind them, both by bytes.
func (g *Group) compact() {
	began := time.Now()
	for g.ctx.Err() == nil {
		// At random, or nodes that started together would all stand still for their snapshots at once.
		pause(g.ctx, g.tuning.compactEvery/2+rand.N(g.tuning.compactEvery), nil)
		usage, applied, live := g.store.Usage(), g.applier.index.Load(), g.applier.machine.LiveBytes()
		written := g.store.LogBytes(usage.SnapshotIndex, applied) + entryOverhead*int64(applied-min(applied, usage.SnapshotIndex))
		died := max(0, g.applier.liveAtSnapshot.Load()-live)
		// What has died counts too, or draining a queue would free nothing. The
		// size of the last snapshot keeps their cost in proportion to the work.
		if written+died >= max(g.tuning.snapshotBytes, 2*usage.SnapshotBytes) {
			runtime.GC() // A collection that ran during the Machine's pause would double it.
			g.snapshotOrWait()
			began = time.Time{}
		}
		// Just after a start, a leader has yet to learn what its followers need.
		if time.Since(began) > stalledAfter {
			g.releaseLog()
		}
	}
}

// snapshotOrWait puts up with a failure or two: Raft takes no snapshot in the middle
// of a hand-over or a change of membership. One that lasts, as on a full disk, it reports.
func (g *Group) snapshotOrWait() {
	for failures := 1; g.ctx.Err() == nil; failures++ {
		err := g.takeSnapshot(g.ctx)
		if err == nil {
			return
		}
		if failures > 3 {
			g.rarely.Log(slog.LevelWarn, "cannot take a snapshot, so no disk space is freed", "error", err)
		}
		pause(g.ctx, time.Duration(min(failures, 20))*g.tuning.compactEvery, nil)
		g.releaseLog()
	}
}

func (g *Group) takeSnapshot(ctx context.Context) error {
	if err := await(ctx, g.raft.Snapshot()); !errors.Is(err, raft.ErrNothingNewToSnapshot) {
		return err
	}
	return nil
}

func (g *Group) releaseLog() {
	t := g.tuning
	from := g.store.TailStart(t.lagBytes) // Any node may soon lead, with followers this far behind.
	for _, lag := range g.laggards() {
		limit := t.keepForStalled
		if lag.idle < stalledAfter {
			limit = t.keepForLaggard
		}
		from = min(from, max(lag.reached, g.store.TailStart(limit)))
	}
	if from > 1 {
		g.store.Release(from - 1)
	}
}
