package cluster

import (
	"context"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"warren/cluster/storage"
)

// history is what became of a change of members before the nodes stopped. Nodes go by their number.
type history struct {
	t     *testing.T
	nodes []*node
	ids   []string
	last  raft.Log
}

// stopWithEqualLogs ends a cluster whose history a test then goes on to write.
func stopWithEqualLogs(t *testing.T, r *rig) *history {
	h := &history{t: t, nodes: r.nodes}
	r.nodes[0].write(load{count: 5})
	r.agree(5)
	for _, n := range r.nodes {
		h.ids = append(h.ids, n.id)
	}
	eventually(t, "all logs end alike", func() bool {
		leader, followers := r.settle()
		h.last = raft.Log{Index: leader.raft.LastIndex(), Term: leader.raft.CurrentTerm()}
		return !slices.ContainsFunc(followers, func(n *node) bool { return n.raft.LastIndex() != h.last.Index })
	})
	for _, n := range r.nodes {
		n.cancel(nil) // All at once, or the rest would elect a leader.
	}
	for _, n := range r.nodes {
		n.stop()
	}
	return h
}

// members is an entry that gives each node a role: v votes, n does not, and - is no member.
func (h *history) members(roles string) raft.Log {
	var c raft.Configuration
	for i, role := range roles {
		if suffrage, is := map[rune]raft.ServerSuffrage{'v': raft.Voter, 'n': raft.Nonvoter}[role]; is {
			c.Servers = append(c.Servers, raft.Server{Suffrage: suffrage, ID: raft.ServerID(h.ids[i]), Address: label(h.ids[i], h.nodes[i].cfg.Name)})
		}
	}
	return raft.Log{Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(c)}
}

// reach appends an entry to the logs of some nodes, as from the leader of so many terms later.
func (h *history) reach(entry raft.Log, later uint64, nodes ...int) {
	for _, i := range nodes {
		must(h.t, withStore(h.nodes[i].cfg.DataDir, func(store *storage.Store) error {
			last, err := store.Log().LastIndex()
			must(h.t, err)
			entry.Index, entry.Term = last+1, h.last.Term+later
			must(h.t, store.Stable().SetUint64(termKey, entry.Term))
			return store.Log().StoreLog(&entry)
		}))
	}
}

// In each case node 0 is lost, and those that are left are a majority both before and after the change.
func TestLosingTheLeaderAmidAChangeOfMembers(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		before, after string
		reached       []int
		also          func(*history)
	}{
		"a removal reaches only the removed":     {before: "vvvv", after: "vvv-", reached: []int{3}},
		"a removal reaches only another":         {before: "vvvv", after: "vvv-", reached: []int{1}},
		"an admission reaches only the admitted": {before: "vvv-", after: "vvvn", reached: []int{3}},
		"a promotion reaches only the promoted":  {before: "vvvn", after: "vvvv", reached: []int{3}},
		"a promotion reaches only another":       {before: "vvvn", after: "vvvv", reached: []int{1}},
		"a replacement reaches only the new one": {before: "vvn", after: "vvv", reached: []int{2}},
		"the next leader reaches only the one whose promotion it missed": {
			before: "vvvn", after: "vvvv", reached: []int{1},
			also: func(h *history) { h.reach(raft.Log{Type: raft.LogNoop}, 1, 3) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := startRig(t, len(c.before))
			h := stopWithEqualLogs(t, r)
			h.reach(h.members(c.before), 0, []int{0, 1, 2, 3}[:len(c.before)]...)
			h.reach(h.members(c.after), 0, c.reached...)
			if c.also != nil {
				c.also(h)
			}
			for _, n := range r.nodes[1:] {
				n.start()
			}
			n := r.nodes[1]
			n.write(load{count: 1})
			eventually(t, "a voter leads", func() bool { return slices.Contains(n.voters(), n.leader()) })
			if kept := len(n.machine.copy().Kept); kept != 6 {
				t.Errorf("%d proposals are kept, want 6", kept)
			}
		})
	}
}

// Were the removed node to hear of it first, it would need the lost leader's vote, and deny the third its own.
func TestLosingTheLeaderAmidARemovalFromThree(t *testing.T) {
	r := startRig(t, 3, withCables)
	leader, followers := r.settle()
	staying, leaving := followers[0], followers[1]
	staying.write(load{count: 1})
	r.cables.Cut(leader.cfg.BindAddr, staying.cfg.BindAddr)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func(g *Group) { _ = g.Remove(ctx, leaving.cfg.Name) }(leader.Group)
	eventually(t, "the leader has tried, and stepped down", func() bool {
		return len(leader.members()) == 2 && leader.raft.State() != raft.Leader
	})
	leader.stop()
	staying.write(load{count: 1})
}
