package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

// holdSyncs makes the node's disk hang until release is called.
func (n *node) holdSyncs() (release func()) {
	held, release := context.WithCancel(n.rig.t.Context())
	n.beforeSync.Store(new(func() error { <-held.Done(); return nil }))
	return release
}

// proposeAndWatch proposes on the leader, and checks that no node applies it even
// after the given ones have synced it and two more heartbeats have come and gone.
func (r *rig) proposeAndWatch(leader *node, synced ...*node) {
	r.t.Helper()
	writer, index := lastWriter.Add(1), leader.raft.LastIndex()+1
	leader.Propose(proposal(writer, 0, opKeep, 10))
	for _, n := range synced {
		eventually(r.t, n.cfg.Name+" has synced the entry", func() bool { return n.store.Durable() >= index })
	}
	for range 2 {
		since := time.Now()
		eventually(r.t, "a heartbeat has passed", func() bool { return leader.Status().LeaderContact.After(since) })
	}
	for _, n := range r.nodes {
		if n.machine.next(writer) != 0 {
			r.t.Errorf("%s applied an entry that a majority has not synced", n.cfg.Name)
		}
	}
}

func startIdleRig(t *testing.T, size int) (r *rig, leader *node, followers []*node) {
	r = startRig(t, size)
	leader, followers = r.settle()
	leader.write(load{count: 1})
	r.agree(1)
	return r, leader, followers
}

func TestFollowersLearnOfCommitsWithoutALaterAppend(t *testing.T) {
	for _, size := range []int{2, 3, 5} {
		t.Run(fmt.Sprint(size, " nodes"), func(t *testing.T) {
			r := startRig(t, size, func(r *rig) { r.tuning.idleAppend = time.Hour })
			for _, n := range r.nodes {
				n.write(load{count: 30})
			}
			r.agree(30 * size)
		})
	}
}

func TestLeaderReplicatesDuringItsSyncButCountsItOnlyAfter(t *testing.T) {
	r, leader, followers := startIdleRig(t, 3)
	releases := []func(){leader.holdSyncs(), followers[1].holdSyncs()}
	r.proposeAndWatch(leader, followers[0])
	releases[0]()
	eventually(t, "two copies commit it", func() bool { return len(followers[0].machine.copy().Kept) == 2 })
	releases[1]()
	r.agree(2)
}

func TestLeadersCopyAloneCommitsNothing(t *testing.T) {
	r, leader, followers := startIdleRig(t, 3)
	releases := []func(){followers[0].holdSyncs(), followers[1].holdSyncs()}
	r.proposeAndWatch(leader, leader)
	releases[0]()
	releases[1]()
	r.agree(2)
}

func TestTwoCopiesOfFourCommitNothing(t *testing.T) {
	r, _, _ := startIdleRig(t, 3)
	r.add().start() // The shortcut for three voters must end here.
	leader, followers := r.settle()
	r.agree(1)
	releases := []func(){followers[1].holdSyncs(), followers[2].holdSyncs()}
	r.proposeAndWatch(leader, leader, followers[0])
	releases[0]()
	releases[1]()
	r.agree(2)
}

func TestLoneNodeAppliesOnlyWhatItHasSynced(t *testing.T) {
	n := startLone(t)
	n.write(load{count: 1})
	release := n.holdSyncs()
	n.Propose(proposal(lastWriter.Add(1), 0, opKeep, 10))
	eventually(t, "the entry is committed and waits", func() bool {
		return n.raft.AppliedIndex() > n.store.Durable() && n.applier.busy.Load()
	})
	if kept := len(n.machine.copy().Kept); kept != 1 {
		t.Errorf("%d proposals are applied, but one is synced", kept)
	}
	release()
	n.rig.agree(2)
}

func TestLeaderWithAFailingDiskStops(t *testing.T) {
	r, leader, followers := startIdleRig(t, 3)
	broken := errors.New("the disk is on fire")
	leader.beforeSync.Store(new(func() error { return broken }))
	stop := followers[0].keepWriting(10)
	if err := failure(leader); !errors.Is(err, broken) {
		t.Fatalf("failed with %v", err)
	}
	leader.stop()
	r.agree(1 + stop())
}

// Each failure that Raft sees doubles its wait before the next try, up to ten seconds.
func TestRaftSeesNoFailuresWhileAFollowerIsDown(t *testing.T) {
	r, leader, followers := startIdleRig(t, 3)
	var failures atomic.Int32
	leader.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		if _, failed := o.Data.(raft.FailedHeartbeatObservation); failed {
			failures.Add(1)
		}
		return false
	}))
	followers[0].stop()
	leader.write(load{count: 100, pace: 15 * time.Millisecond})
	followers[0].start()
	r.agree(101)
	if n := failures.Load(); n > 0 {
		t.Errorf("Raft saw %d failures", n)
	}
}
