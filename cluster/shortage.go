package cluster

import (
	"context"
	"time"

	"warren/cluster/storage"
)

// shortage is how the compactor goes about its work while the disk is short.
type shortage struct {
	*Group

	// garbage estimates what has died since the snapshot. It is summed step by step, since a
	// body counts as live once for each queue, and a fanout would hide all that died beside it.
	garbage                int64
	snapshotIndex, applied uint64
	live                   int64

	ends [4]uint64 // Of the log at the last few steps, the oldest first.

	ended time.Time // The last snapshot that was taken for space.
	took  time.Duration
}

// worthwhile is the least garbage for which a snapshot is taken or a segment is ended: 1 MiB.
func (s *shortage) worthwhile() int64 { return s.tuning.snapshotBytes / 128 }

// observe is called at every step, short or not.
func (s *shortage) observe(snapshotIndex, applied uint64, live int64) {
	if snapshotIndex != s.snapshotIndex {
		s.garbage, s.snapshotIndex, s.applied, s.live = 0, snapshotIndex, snapshotIndex, s.applier.liveAtSnapshot.Load()
	}
	s.garbage += max(0, s.store.LogBytes(s.applied, applied)-(live-s.live))
	s.applied, s.live = applied, live
	copy(s.ends[:], s.ends[1:])
	s.ends[len(s.ends)-1] = s.raft.LastIndex()
}

// due keeps the cost of snapshots in proportion to what they free, and to a fifth of the time.
func (s *shortage) due(usage storage.Usage) bool {
	gain, rested := s.garbage+s.store.PinnedBytes(), time.Since(s.ended)
	if gain >= max(s.worthwhile(), usage.SnapshotBytes/2) {
		return rested >= max(2*s.tuning.compactEvery, 4*s.took)
	}
	// The state itself may have shrunk, which only a snapshot can show.
	changed := s.applied > usage.SnapshotIndex || gain >= s.worthwhile()
	return changed && gain+usage.SnapshotBytes >= s.worthwhile() && rested >= max(60*s.tuning.compactEvery, 100*s.took)
}

// snapshot takes one whose own entry is in a new segment, so that it pins no old one.
func (s *shortage) snapshot(ctx context.Context) error {
	sealed, err := s.store.Roll(s.worthwhile())
	if err != nil {
		return err
	}
	// Without a leader there is no such entry, but what is not yet in a snapshot can still go.
	if err := s.applyBeyond(ctx, sealed); err != nil && s.applied <= s.snapshotIndex {
		return err
	}
	began := time.Now()
	err = s.takeSnapshot(ctx)
	s.ended, s.took = time.Now(), time.Since(began)
	return err
}

// applyBeyond has the leader add an empty entry, unless there is a later one anyway.
func (s *shortage) applyBeyond(ctx context.Context, index uint64) (err error) {
	ctx, cancel := context.WithTimeout(ctx, raftTimeout)
	defer cancel()
	if s.applier.index.Load() <= index {
		err = s.catchUp(ctx)
	}
	for err == nil && s.raft.AppliedIndex() <= index {
		pause(ctx, time.Millisecond, nil)
		err = ctx.Err()
	}
	return err
}

// needed returns the first entry that is kept for followers: those of the last moments, in case this
// node comes to lead, and what a follower lacks. One that has stalled keeps its claim only while that
// is small, and less than the bodies of the snapshot that it would get instead.
func (s *shortage) needed() uint64 {
	t := s.tuning
	from := max(s.store.TailStart(t.lagBytes), s.ends[0])
	for _, lag := range s.laggards() {
		limit := min(t.keepForStalled/4, s.store.Usage().LiveBytes)
		if lag.idle < stalledAfter && !lag.sick {
			limit = t.keepForLaggard
		}
		if has := max(lag.reached, lag.stored); has >= s.store.TailStart(limit) {
			from = min(from, has)
		}
	}
	return from
}
