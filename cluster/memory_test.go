package cluster

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"warren/cluster/storage"
)

func leastOfMemory(r *rig) { r.tuning, r.store = sizesFor(leastMemory) }

func TestSizesShrinkWithMemoryAndNeverGrow(t *testing.T) {
	for memory, divisor := range map[int64]int{0: 1, 1 << 40: 1, ampleMemory: 1, ampleMemory / 8: 8, 1: 16} {
		got, options := sizesFor(memory)
		want := defaultTuning()
		if got.backlogBytes != want.backlogBytes/int64(divisor) || got.windowBytes != want.windowBytes/divisor || got.tight != (divisor > 1) ||
			got.tight && options.CacheBytes != storage.DefaultCacheBytes/int64(divisor) || got.tight != (options.OutlineBytes > 0) {
			t.Errorf("for %d bytes: %+v, %+v", memory, got, options)
		}
	}
}

func TestATightLeaderTakesOneLargeEntryAtATime(t *testing.T) {
	const each = 3
	r := startRig(t, 3, leastOfMemory)
	leader, _ := r.settle()
	var crowded atomic.Bool
	leader.machine.hook.Store(new(func(e Entry) error {
		if leader.store.LogBytes(e.Index, leader.raft.LastIndex()) > largeProposal {
			crowded.Store(true)
		}
		return nil
	}))
	var writers sync.WaitGroup
	for _, n := range r.nodes {
		writers.Go(func() {
			write(deadline(t), n.Group, n.machine, load{count: each, size: int(r.tuning.backlogBytes), window: each})
		})
	}
	writers.Wait()
	if crowded.Load() {
		t.Error("a large entry was stored before the last one had been applied")
	}
	r.agree(3 * each)
}

func TestAStalledSenderLosesItsTurn(t *testing.T) {
	tenure := startLone(t, leastOfMemory).tenure.Load()
	began := time.Now()
	stalled, next := tenure.awaitTurn(), tenure.awaitTurn()
	if time.Since(began) < turnLasts {
		t.Error("two senders had the turn at once")
	}
	stalled()
	next()
	tenure.awaitTurn()()
}

func TestOutlinesAreFilledInForAReplayAndALaggard(t *testing.T) {
	r := startRig(t, 3, leastOfMemory)
	leader, followers := r.settle()
	followers[0].stop()
	for _, size := range []int{10, 100_000, 10, 600_000} {
		leader.write(load{count: 3, size: size})
	}
	leader.restart()
	followers[0].start()
	r.agree(12)
}
