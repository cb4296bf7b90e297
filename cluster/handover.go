package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"warren/proto/clusterpb"
)

var errNoSuccessor = errors.New("no other voter is fit to take over as leader")

// HandOver passes leadership to another voter, if this node has it and is not the
// only one. The node stays a member, and its proposals go to the new leader.
func (g *Group) HandOver(ctx context.Context) error {
	for g.leads() && len(g.voters()) > 1 {
		err := within(ctx, g.transferLeadership)
		if errors.Is(err, errNoSuccessor) || ctx.Err() != nil || g.ctx.Err() != nil {
			return err
		}
		if err == nil {
			ctx, cancel := context.WithTimeout(ctx, raftTimeout)
			defer cancel()
			return g.news.until(ctx, func() bool { return g.leader() != "" })
		}
		pause(ctx, 20*time.Millisecond, nil)
	}
	return nil
}

// transferLeadership ends the tenure and lets none begin until it is done, as Raft
// discards proposals during a transfer.
func (g *Group) transferLeadership() error {
	t, err := g.awaitTenure(g.ctx)
	if err != nil {
		return err
	}
	g.steering.Lock()
	defer g.steering.Unlock()
	t.end()
	// A transfer to a peer that lags can block writes (hashicorp/raft issue 696).
	// With proposals stopped, a healthy one catches up in a moment.
	for deadline := time.Now().Add(raftTimeout); g.leads(); time.Sleep(time.Millisecond) {
		heirs := slices.DeleteFunc(g.members(), func(m Member) bool { return !m.Voter || m.ID == g.id || !g.mesh.Link(m.ID).Up() || g.ward.holds(m.ID) })
		if len(heirs) == 0 || time.Now().After(deadline) {
			return errNoSuccessor
		}
		for _, m := range heirs {
			if p := g.transport.Progress(m.ID); p.Term == t.term && p.Match == g.raft.LastIndex() && time.Since(p.Heard) < leaderSilence {
				return await(g.ctx, g.raft.LeadershipTransferToServer(raft.ServerID(m.ID), m.label))
			}
		}
	}
	return nil
}

// vacant reports whether the leader of the present term, this node or another, has resigned.
func (g *Group) vacant() bool { return g.transport.Vacant(g.raft.CurrentTerm()) }

func (g *Group) leads() bool { return g.raft.State() == raft.Leader && !g.vacant() }

// resign gives up the lead, if this node has it, and leaves the others to hold an election. Unlike
// a transfer, that needs nothing of this node's disk.
func (g *Group) resign(reason string) {
	term := g.raft.CurrentTerm()
	if !g.leads() || g.raft.CurrentTerm() != term {
		return
	}
	g.logger.Warn("giving up the lead", "reason", reason)
	g.transport.Vacate(term)
	g.news.ring()
	for _, m := range g.members() {
		if m.ID != g.id {
			go g.announceResignation(m.ID, term)
		}
	}
}

// announceResignation only saves time: a member that misses it soon finds the leader silent.
func (g *Group) announceResignation(to string, term uint64) {
	ctx, cancel := context.WithTimeout(g.ctx, leaderSilence)
	defer cancel()
	_, _ = clusterpb.NewDisksClient(g.mesh.Link(to).Control).Resign(ctx, &clusterpb.Resignation{Term: term})
}

func (s diskServer) Resign(_ context.Context, resignation *clusterpb.Resignation) (*clusterpb.Resignation, error) {
	s.g.transport.Vacate(resignation.Term)
	s.g.news.ring()
	return resignation, nil
}
