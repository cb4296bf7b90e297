package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"warren/cmd/internal/bench"
)

// settleTime is the rest before memory is read.
const settleTime = 2 * time.Second

// A trial is one row on one cluster.
type trial struct {
	*settings
	*cluster
	queueType string
	discarded bool // The nodes are thrown away afterwards, so nothing need be deleted.

	leaderNode int // Of the first queue.
	values     values
	cleanups   []func() error
}

func (t *trial) measure(ctx context.Context, r row) (values, error) {
	if t.processes == nil && r.weighs() {
		return nil, errNeedsScript
	}
	if len(t.urls) < r.nodes() {
		return nil, fmt.Errorf("%w, or %d URLs", errNeedsScript, r.nodes())
	}
	ctx, cancel := context.WithTimeoutCause(ctx, t.limit, fmt.Errorf("not done after %s", t.limit))
	defer cancel()
	t.values = values{}
	err := r.measure(ctx, t)
	for _, cleanup := range t.cleanups {
		err = errors.Join(err, cleanup())
	}
	return t.values, err
}

func (t *trial) scaled(count int) int {
	if count == 0 {
		return 0
	}
	return max(int(float64(count)*t.scale), 1)
}

// declare makes a workload's queues for the length of the trial, and finds the first one's leader.
func (t *trial) declare(ctx context.Context, changes ...func(*workload)) (*bench.Topology, error) {
	w := bench.DefaultWorkload()
	w.QueueType, w.Warmup, w.Duration = t.queueType, t.warmup, t.duration
	for _, change := range changes {
		change(&w)
	}
	w.Backlog, w.Bindings = t.scaled(w.Backlog), t.scaled(w.Bindings)
	topology, err := bench.Declare(ctx, t.urls, w)
	if err != nil {
		return nil, err
	}
	if !t.discarded {
		t.cleanups = append(t.cleanups, func() error { return topology.Remove(ctx) })
	}
	if len(t.urls) > 1 {
		t.leaderNode, err = t.leader(ctx, topology.Queue(0))
	}
	return topology, err
}

// A placement returns the URLs that clients connect to.
type placement func(context.Context, *trial) ([]string, error)

func onLeader(_ context.Context, t *trial) ([]string, error) {
	return []string{t.urls[t.leaderNode]}, nil
}

func onFollower(_ context.Context, t *trial) ([]string, error) {
	return []string{t.urls[(t.leaderNode+1)%len(t.urls)]}, nil
}

func overAllNodes(_ context.Context, t *trial) ([]string, error) {
	return slices.Concat(t.urls[t.leaderNode:], t.urls[:t.leaderNode]), nil
}

// load measures the default workload with some changes.
func load(place placement, changes ...func(*workload)) measurement {
	return loadWith(nil, place, changes...)
}

// loadWith is load with an event after the warm-up, or between filling and draining.
func loadWith(midway measurement, place placement, changes ...func(*workload)) measurement {
	return func(ctx context.Context, t *trial) error {
		if midway != nil && t.processes == nil {
			return errNeedsScript
		}
		topology, err := t.declare(ctx, changes...)
		if err != nil {
			return err
		}
		urls, err := place(ctx, t)
		if err != nil {
			return err
		}
		options := bench.Options{PublisherURLs: urls, ConsumerURLs: urls}
		if midway != nil {
			options.Midway = func() error { return midway(ctx, t) }
		}
		result, err := topology.Run(ctx, options)
		if err != nil {
			return err
		}
		t.record(result)
		return result.Faults()
	}
}

func (t *trial) record(r *bench.Result) {
	t.values[rate.name], t.values[pause.name] = r.ConsumeRate, r.LongestPause
	t.values[fill.name], t.values[drain.name] = r.PublishRate, r.ConsumeRate
	if r.Delivery != nil {
		t.values[median.name], t.values[p99.name] = r.Delivery.Median, r.Delivery.P99
	}
}

// rateOf returns how fast a count rises after the warm-up.
func (t *trial) rateOf(ctx context.Context, count *atomic.Int64) float64 {
	wait := func(d time.Duration) {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	wait(t.warmup)
	start, before := time.Now(), count.Load()
	wait(t.duration)
	return float64(count.Load()-before) / max(time.Since(start), time.Millisecond).Seconds()
}

// weigh records the nodes' memory, once they have settled.
func weigh(_ context.Context, t *trial) error {
	time.Sleep(settleTime)
	var total int64
	for _, pid := range t.pids {
		bytes, err := anonymousMemory(pid)
		if err != nil {
			return err
		}
		total += bytes
	}
	t.values[resident.name] = float64(total) / (1 << 20)
	return nil
}

func killLeader(ctx context.Context, t *trial) error { return t.kill(ctx, t.leaderNode) }

func freezeLeader(_ context.Context, t *trial) error { return freeze(t.pids[t.leaderNode]) }

func evictPageCache(ctx context.Context, t *trial) error {
	dirs, err := t.dataDirs(ctx)
	for _, dir := range dirs {
		err = errors.Join(err, evict(dir))
	}
	return err
}
