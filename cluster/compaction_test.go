package cluster

import (
	"context"
	"errors"
	"math"
	"testing"
	"time"
)

func (n *node) firstIndex() uint64 {
	first, err := n.store.Log().FirstIndex()
	must(n.rig.t, err)
	return first
}

func TestFollowerFarBehindCatchesUpBySnapshotUnderLoad(t *testing.T) {
	r := startRig(t, 3, smallSizes)
	leader, followers := r.settle()
	behind := followers[0]
	reached := behind.raft.LastIndex()
	behind.stop()
	stop := followers[1].keepWriting(20_000)
	eventually(t, "the leader has let go of what it lacks", func() bool { return leader.firstIndex() > reached+10 })
	behind.start()
	behind.write(load{count: 5})
	r.agree(5 + stop())
	if behind.machine.restores.Load() == 0 || !behind.logged("receiving a snapshot")() {
		t.Error("it installed no snapshot, or did not say so")
	}
	behind.restart()
	r.agree(5)
}

// hashicorp/raft issue 697: the deposed leader's log is longer than the snapshot it gets.
func TestSnapshotReplacesALongerStaleLog(t *testing.T) {
	r := startRig(t, 3, smallSizes, withCables)
	old, followers := r.settle()
	old.write(load{count: 1})
	const stale = 150 // Few enough to be stored before the leader steps down.
	tenure := old.tenure.Load()
	r.cables.Cut(old.cfg.BindAddr, followers[0].cfg.BindAddr, followers[1].cfg.BindAddr)
	forked := old.raft.LastIndex()
	for range stale {
		must(t, tenure.submit([][]byte{proposal(1<<41, 0, opKeep, 1)}))
	}
	eventually(t, "the stale entries are stored", func() bool { return old.raft.LastIndex() >= forked+stale })
	old.stop()

	next, _ := r.settle()
	next.write(load{count: 1})
	next.restart() // Or its first append, still waiting to be sent, would cut the stale entries off.
	next, _ = r.settle()
	next.write(load{count: 30, size: 50_000})
	eventually(t, "the leader has let go of the fork", func() bool { return next.firstIndex() > forked+5 })
	if covered := next.store.Usage().SnapshotIndex; covered >= forked+stale {
		t.Fatalf("the snapshot, at %d, is past the stale log", covered)
	}
	r.cables.Heal()
	old.start()
	old.write(load{count: 5})
	r.agree(37)
	if old.machine.restores.Load() == 0 || old.machine.next(1<<41) != 0 {
		t.Error("it installed no snapshot, or applied a stale entry")
	}
}

func TestDrainingFreesTheDiskWithoutFurtherWrites(t *testing.T) {
	n := startLone(t, smallSizes)
	n.write(load{count: 200, size: 50_000, window: 4})
	must(t, n.takeSnapshot(deadline(t)))
	first, full := n.machine.copy().Kept[0], n.Status().DiskBytes
	n.write(load{count: 1, op: opDrain})
	eventually(t, "the bodies are gone", func() bool {
		_, err := n.Read(first)
		return errors.Is(err, ErrReclaimed) && n.Status().DiskBytes < full/2
	})
}

func TestIdleClusterWritesNothing(t *testing.T) {
	r := startRig(t, 3, smallSizes)
	leader, followers := r.settle()
	leader.write(load{count: 1})
	r.agree(1)
	last, since := leader.raft.LastIndex(), time.Now()
	eventually(t, "some heartbeats have passed", func() bool { return followers[0].Status().LeaderContact.Sub(since) > time.Second })
	if got := leader.raft.LastIndex(); got != last || leader.store.Usage().SnapshotIndex != 0 {
		t.Errorf("the log went from %d to %d; %+v", last, got, leader.store.Usage())
	}
}

func TestLeaderSlowsForALaggardButNotForTheDead(t *testing.T) {
	r := startRig(t, 3, smallSizes)
	leader, followers := r.settle()
	slow := followers[0]
	slow.machine.hook.Store(new(func(Entry) error { time.Sleep(20 * time.Millisecond); return nil }))
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan int)
	go func() {
		done <- write(ctx, leader.Group, leader.machine, load{count: math.MaxInt, size: 70_000, op: opPass, pace: 5 * time.Millisecond})
	}()
	defer func() { cancel(); <-done }()
	eventually(t, "the leader brakes", func() bool { return leader.tenure.Load().brake.perMiB.Load() > 0 })
	eventually(t, "the other follower hears of the lag", func() bool { return followers[1].view(slow).Lag > 0 })
	if needed := slow.raft.LastIndex(); leader.firstIndex() > needed {
		t.Errorf("the leader let go of entry %d, which a follower still needs", needed)
	}

	reached := slow.raft.LastIndex()
	slow.stop()
	eventually(t, "the leader stops braking and keeping the log", func() bool {
		return leader.tenure.Load().brake.perMiB.Load() == 0 && leader.firstIndex() > reached+10
	})
}

func TestBrakeTightensOnlyWhileTheLagDoesNotShrink(t *testing.T) {
	var b brake
	for range 30 {
		b.adjust(1000, 10)
	}
	if got := time.Duration(b.perMiB.Load()); got != maxDrag {
		t.Errorf("against a steady lag the delay is %v, want %v", got, maxDrag)
	}
	if b.adjust(900, 10); b.perMiB.Load() == 0 || time.Duration(b.perMiB.Load()) >= maxDrag {
		t.Errorf("against a shrinking lag the delay is %d", b.perMiB.Load())
	}
	if b.adjust(0, 10); b.perMiB.Load() != 0 {
		t.Errorf("with no lag the delay is %d", b.perMiB.Load())
	}
}

func TestUnappliedEntriesAreBoundedInBytes(t *testing.T) {
	const backlogBytes = 1 << 20
	n := startLone(t, func(r *rig) { r.tuning.backlogBytes = backlogBytes })
	stuck, release := context.WithCancel(t.Context())
	defer release()
	step := make(chan struct{})
	n.machine.hook.Store(new(func(Entry) error {
		select {
		case <-step:
		case <-stuck.Done():
		}
		return nil
	}))
	const size, count = backlogBytes / 8, 30
	body := proposal(1<<42, 0, opPass, size)
	before := n.raft.LastIndex()
	<-n.Doubt() // Until then proposals are dropped.
	n.Propose(body)
	eventually(t, "the machine is stuck", func() bool { return n.applier.busy.Load() })
	for range count - 1 {
		n.Propose(body)
	}
	eventually(t, "the backlog is at its bound", func() bool { return n.applier.backlog.Load() > backlogBytes })
	step <- struct{}{} // That must make room for one entry, and no more.
	for end := time.Now().Add(time.Second); time.Now().Before(end); time.Sleep(time.Millisecond) {
		if taken := n.raft.LastIndex() - before; taken > backlogBytes/size+5 {
			t.Fatalf("%d entries of %d bytes wait to be applied", taken, size)
		}
	}
	release()
	eventually(t, "the rest follow", func() bool { return n.Status().Applied == before+count })
}
