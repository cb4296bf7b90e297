package cluster

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"warren/proto/clusterpb"
)

// considerFounding picks as founders the lowest IDs among the empty nodes that
// expect the same number. The first of them founds the cluster, once all name
// the same list, which none does while it has reason to doubt that there is no cluster yet.
func (l *lobby) considerFounding(peers []string, welcomes map[string]*clusterpb.Welcome) (obstacle string) {
	g := l.g
	founders, obstacle := l.pickFounders(welcomes)
	if obstacle == "" {
		obstacle = l.doubt(peers, welcomes)
	}
	if obstacle != "" {
		l.setFounders(nil)
		return obstacle
	}
	l.setFounders(founders)
	disagrees := func(id string) bool { return !slices.Equal(welcomes[id].Founders, founders) }
	if founders[0] != g.id || slices.ContainsFunc(founders[1:], disagrees) {
		return "the founders do not all see each other yet, or another's log says what it waits for"
	}
	members := []Member{{ID: g.id, Name: g.name}}
	for _, id := range founders[1:] {
		members = append(members, Member{ID: id, Name: welcomes[id].Name})
	}
	return l.found(members)
}

func (l *lobby) pickFounders(welcomes map[string]*clusterpb.Welcome) (founders []string, obstacle string) {
	if l.expect == 0 {
		return nil, "no cluster was found to join; to found one, set --bootstrap-expect"
	}
	founders = []string{l.g.id}
	for id, w := range welcomes {
		if expect := int(w.Expect); expect == l.expect {
			founders = append(founders, id)
		} else if 0 < expect && expect < l.expect { // Or each number might found a cluster of its own.
			return nil, fmt.Sprintf("%s has --bootstrap-expect %d, and the lowest number founds the cluster", w.Name, expect)
		}
	}
	if len(founders) < l.expect {
		return nil, fmt.Sprintf("found %d of the %d nodes that --bootstrap-expect asks for", len(founders), l.expect)
	}
	slices.Sort(founders)
	return founders[:l.expect], ""
}

// doubt returns a reason to think that a cluster might exist, although no peer has named one.
func (l *lobby) doubt(peers []string, welcomes map[string]*clusterpb.Welcome) string {
	g := l.g
	if names := l.met.inClusters(); len(names) > 0 {
		return fmt.Sprintf("a cluster was seen at %s; if it is gone for good, restart this node", strings.Join(names, ", "))
	}
	// The list may name a few spare nodes, but not enough for a cluster like this one.
	found, silent := g.gossip.Seeds()
	if len(silent) > 0 && len(silent) >= min(found, l.expect) {
		return fmt.Sprintf("a cluster might exist at %s, where no node with this secret answers; start a node there, or take it out of --join",
			strings.Join(silent, ", "))
	}
	if len(welcomes) < len(peers) || !slices.Equal(peers, g.gossip.Peers()) {
		return "a peer does not answer on its cluster port, and might belong to a cluster"
	}
	if (l.expect == 1 || len(silent) > 0) && time.Since(l.opened) < g.tuning.listenFirst {
		return "a cluster might yet call at this address"
	}
	return ""
}

func (l *lobby) found(members []Member) (obstacle string) {
	g := l.g
	names := map[string]bool{}
	for _, m := range members {
		if names[m.Name] {
			return fmt.Sprintf("two founders are named %q; each node needs a name of its own", m.Name)
		}
		names[m.Name] = true
	}
	if err := g.found(members); err == nil {
		g.logger.Info("founded a cluster", "nodes", len(members))
	} else if !errors.Is(err, raft.ErrCantBootstrap) { // Or a cluster has just found this node.
		g.fail(err)
	}
	return ""
}

// found makes this empty node the first of a new cluster. The other members
// learn of it when they are asked for their votes.
func (g *Group) found(members []Member) error {
	if err := g.writeFounding(members); err != nil {
		return fmt.Errorf("founding the cluster: %w", err)
	}
	_ = g.transport.Nominate(g.id, g.raft.CurrentTerm()) // Failing that, a timer starts the election.
	return nil
}

// writeFounding lets no cluster adopt the node meanwhile. Raft would take the two first entries for the same.
func (g *Group) writeFounding(members []Member) error {
	g.identity.adopting.Lock()
	defer g.identity.adopting.Unlock()
	if g.clusterID() != "" {
		return raft.ErrCantBootstrap
	}
	if err := await(g.ctx, g.raft.BootstrapCluster(votersOnly(members...))); err != nil {
		return err
	}
	return g.store.SetClusterID(rand.Text())
}

func votersOnly(members ...Member) (configuration raft.Configuration) {
	for _, m := range members {
		configuration.Servers = append(configuration.Servers, raft.Server{ID: raft.ServerID(m.ID), Address: label(m.ID, m.Name)})
	}
	return configuration
}

func (l *lobby) setFounders(founders []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.founders = founders
}
