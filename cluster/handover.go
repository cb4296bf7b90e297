package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

var errNoSuccessor = errors.New("no other voter is fit to take over as leader")

// HandOver passes leadership to another voter, if this node has it and is not the
// only one. The node stays a member, and its proposals go to the new leader.
func (g *Group) HandOver(ctx context.Context) error {
	for g.raft.State() == raft.Leader && len(g.voters()) > 1 {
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
	for deadline := time.Now().Add(raftTimeout); g.raft.State() == raft.Leader; time.Sleep(time.Millisecond) {
		heirs := slices.DeleteFunc(g.members(), func(m Member) bool { return !m.Voter || m.ID == g.id || !g.mesh.Link(m.ID).Up() })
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
