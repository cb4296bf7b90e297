package replica

import (
	"context"
	"slices"
	"time"

	"warren/cluster"
	"warren/cluster/wake"
	"warren/fsm"
	"warren/fsm/command"
	"warren/proto/commandpb"
)

// lead proposes what the machine cannot find out by itself, whenever this node leads: that
// time has passed, and that a node is gone.
func (r *Replica) lead(ctx context.Context) {
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	due := time.NewTimer(0)
	defer due.Stop()
	var (
		deadlineMoved wake.Signal // Nil on a follower, which need not wake for each entry.
		tickedAfter   uint64      // The entry last applied when a tick was proposed.
	)
	for {
		review := false
		select {
		case <-poll.C:
			review = true
		case <-r.group.Changed():
			review = true
		case <-deadlineMoved:
		case <-due.C:
		case <-ctx.Done():
			return
		}
		status := r.group.Status()
		if !status.Leading {
			deadlineMoved = nil
			continue
		}
		deadlineMoved = r.deadlineMoved
		if review {
			r.reviewEpochs(status.Members)
		}
		deadline, index, ok := r.nextDeadline()
		switch wait := deadline - r.group.Now(); {
		case !ok:
		case wait > 0:
			due.Reset(time.Duration(min(wait, time.Hour.Milliseconds())) * time.Millisecond)
		case index != tickedAfter || review: // One tick at a time, unless it may be lost.
			tickedAfter = index
			r.proposeDuty(&commandpb.Control{Kind: &commandpb.Control_Tick{Tick: &commandpb.Tick{}}})
		}
	}
}

func (r *Replica) nextDeadline() (deadline int64, index uint64, ok bool) {
	r.View(func(m *fsm.Machine) {
		deadline, ok = m.NextDeadline()
		index = r.index
	})
	return deadline, index, ok
}

// reviewEpochs ends the epochs of nodes that are gone.
func (r *Replica) reviewEpochs(members []cluster.Member) {
	var epochs []fsm.EpochInfo
	r.View(func(m *fsm.Machine) { epochs = m.Epochs() })
	for _, epoch := range epochs {
		if !slices.ContainsFunc(members, func(m cluster.Member) bool {
			return m.ID == epoch.NodeID && m.Health == cluster.Alive
		}) {
			r.endEpoch(epoch.Epoch)
		}
	}
}

func (r *Replica) endEpoch(epoch command.Epoch) {
	end := &commandpb.EndEpoch{Epoch: uint64(epoch)}
	r.proposeDuty(&commandpb.Control{Kind: &commandpb.Control_EndEpoch{EndEpoch: end}})
}

func (r *Replica) proposeDuty(control *commandpb.Control) {
	if err := r.propose(r.version.Load(), control); err != nil {
		r.config.Logger.Error("cannot encode a proposal", "error", err)
	}
}
