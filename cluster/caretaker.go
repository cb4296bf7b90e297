package cluster

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// A change of members that a lost leader left half done can leave the longest log with a node that
// is a voter to the others, but not by that log. It denies them its vote, and Raft never has it stand.
// So it stands as a caretaker (Ongaro's thesis, 4.2.2): it needs a majority of the voters that its log
// names, as any candidate does, and does not count itself. Once they have its log, it gives up the lead.

func (g *Group) votes() bool { return slices.Contains(g.voters(), g.id) }

// standAsCaretaker starts an election if this node has no vote, and may be what holds one up.
func (g *Group) standAsCaretaker() {
	if g.votes() || g.led() || time.Since(g.transport.Canvassed()) > 2*raftTimeout {
		return
	}
	index, term, err := g.transport.LastEntry(g.ctx)
	if err != nil {
		return
	}
	witnesses, majority := g.poll("")
	needless := func(w witness) bool {
		return w.Leading || cmp.Or(cmp.Compare(w.LastTerm, term), cmp.Compare(w.LastIndex, index)) >= 0
	}
	if slices.ContainsFunc(witnesses, needless) {
		return
	}
	witnesses = slices.DeleteFunc(witnesses, func(w witness) bool { return !w.Leaderless })
	if len(witnesses) < majority || g.transport.Stand(g.ctx, g.raft.CurrentTerm()) != nil {
		return
	}
	g.logger.Info("standing for election without a vote, to pass on entries that no voter has")
	ctx, cancel := context.WithTimeout(g.ctx, raftTimeout)
	defer cancel()
	_ = g.news.until(ctx, func() bool { return g.leader() != "" })
}

// passOnLead ends a caretaker's tenure. If no voter takes over, the next tenure tries again.
func (t *tenure) passOnLead() {
	defer t.end()
	ctx, cancel := context.WithTimeout(t.g.ctx, 2*raftTimeout)
	defer cancel()
	_ = t.g.HandOver(ctx)
}
