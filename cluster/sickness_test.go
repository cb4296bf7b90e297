package cluster

import (
	"context"
	"strings"
	"testing"
	"time"

	"warren/cluster/storage/disk"
)

// ailment delays one kind of operation on the files whose names end in suffix.
type ailment struct {
	op     disk.Op
	suffix string
	delay  time.Duration
	lasts  context.Context
}

const forever = time.Hour

func (n *node) afflict(op disk.Op, suffix string, delay time.Duration) (cure func()) {
	lasts, cure := context.WithCancel(n.rig.t.Context())
	n.ailment.Store(&ailment{op, suffix, delay, lasts})
	return cure
}

func (n *node) suffer(op disk.Op, name string) error {
	if a := n.ailment.Load(); a != nil && a.op == op && strings.HasSuffix(name, a.suffix) {
		pause(a.lasts, a.delay, nil)
	}
	return nil
}

func (n *node) sick() bool { return n.Disk().Sickness != "" }
func (n *node) well() bool { return !n.sick() }

func quickRecovery(r *rig) { r.tuning.convalescence = time.Second }

func TestALeaderWithASickDiskGivesUpTheLead(t *testing.T) {
	t.Parallel()
	for name, a := range map[string]ailment{
		"a sync hangs":       {op: disk.Sync, suffix: ".log", delay: forever},
		"a write hangs":      {op: disk.Write, suffix: ".log", delay: forever},
		"the manifest hangs": {op: disk.Sync, suffix: "manifest.new", delay: forever},
		"a read hangs":       {op: disk.Read, delay: forever},
		"syncs are slow":     {op: disk.Sync, delay: 400 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			r := startRig(t, 3, smallSizes, quickRecovery, func(r *rig) { r.store.CacheBytes = 64 << 10 })
			leader, followers := r.settle()
			leader.write(load{count: 20, size: 10_000})
			cure := leader.afflict(a.op, a.suffix, a.delay)
			stop := followers[0].keepWriting(5000)
			g, old := leader.Group, leader.machine.copy().Kept[0]
			go func() { _, _ = g.Read(old) }() // As for a consumer.

			r.settle(followers...)
			written := stop()
			if status := leader.Status(); status.Leading || status.Leader == leader.id || !leader.logged("giving up the lead")() {
				t.Errorf("the former leader has status %+v", status)
			}
			cure()
			eventually(t, "its disk counts as well", leader.well)
			r.settle()
			r.agree(20 + written)
		})
	}
}

func TestNobodyResignsWhenAllDisksAreEquallySlow(t *testing.T) {
	t.Parallel()
	for delay, count := range map[time.Duration]int{200 * time.Millisecond: 12, 1500 * time.Millisecond: 2} {
		t.Run(delay.String(), func(t *testing.T) {
			r, leader, _ := startIdleRig(t, 3)
			for _, n := range r.nodes {
				defer n.afflict(disk.Sync, "", delay)()
			}
			leader.write(load{count: count, window: 1})
			for _, n := range r.nodes {
				if n.logged("disk is sick")() || n.logged("giving up the lead")() {
					t.Errorf("%s blamed its disk", n.cfg.Name)
				}
			}
		})
	}
}

func TestALoneNodeWithAHungDiskIsSickAndKeepsTheLead(t *testing.T) {
	n := startLone(t, quickRecovery)
	cure := n.afflict(disk.Sync, ".log", forever)
	n.Propose(proposal(lastWriter.Add(1), 0, opKeep, 10))
	eventually(t, "it is sick", n.sick)
	if health := n.Disk(); !n.Status().Leading || health.Forsaken || !strings.Contains(health.Sickness, ".log has hung") {
		t.Errorf("it has status %+v and disk %+v", n.Status(), health)
	}
	cure()
	eventually(t, "it is well", n.well)
	n.rig.agree(1)
}

func TestASickNodeLeadsOnlyWhenTheOthersCannot(t *testing.T) {
	r, leader, followers := startIdleRig(t, 3)
	slow, other := followers[0], followers[1]
	defer slow.afflict(disk.Sync, "", 300*time.Millisecond)()
	stop := leader.keepWriting(10)
	eventually(t, "the slow follower abstains", slow.transport.Barred)
	eventually(t, "the leader knows", func() bool { return leader.ward.holds(slow.id) })
	written := stop()
	wantError(t, leader.transport.Nominate(slow.id, slow.raft.CurrentTerm()), "too sick")
	must(t, leader.HandOver(deadline(t)))
	if next, _ := r.settle(); next != other {
		t.Fatalf("%s has taken over", next.cfg.Name)
	}

	// It alone has the latest entry, and so it must lead.
	leader.stop()
	other.write(load{count: 1})
	other.stop()
	leader.start()
	r.settle()
	r.agree(written + 2)
}

func TestTheLeaderDoesNotSlowDownForASickFollower(t *testing.T) {
	r := startRig(t, 3, func(r *rig) { r.tuning.lagBytes, r.tuning.appendBytes = 16<<10, 16<<10 })
	leader, followers := r.settle()
	slow := followers[0]
	cure := slow.afflict(disk.Sync, "", 300*time.Millisecond)
	stop := leader.keepWriting(10_000)
	eventually(t, "the leader knows", func() bool { return leader.ward.holds(slow.id) })
	written := stop()
	leader.write(load{count: 100, size: 10_000, window: 10})
	must(t, followers[1].catchUp(deadline(t)))
	applied := slow.applier.index.Load()
	eventually(t, "it lags, makes progress, and is not waited for", func() bool {
		p := leader.transport.Progress(slow.id)
		behind := leader.store.LogBytes(p.Applied, leader.applier.index.Load())
		return p.Applied > applied && time.Since(p.Advanced) < time.Second/2 && behind > 256<<10 && leader.excessLag() == 0
	})
	cure()
	r.agree(written + 100)
}
