package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc"

	"warren/cluster/mesh"
	"warren/proto/clusterpb"
)

const (
	helloTimeout = time.Second
	// complainAfter is how long a node waits for a cluster before it says so.
	complainAfter = 3 * time.Second

	rivalFound = "a peer belongs to another cluster, and two that hold data cannot be merged"
)

// ErrRemoved is the failure of a node that is no longer a member.
var ErrRemoved = errors.New("this node was removed from the cluster; to join again, start it on an empty data directory")

// lobby is the part of a node that looks for its place in a cluster.
type lobby struct {
	clusterpb.UnimplementedLobbyServer
	g      *Group
	expect int
	sought chan struct{} // Closed once every seed has been tried.

	mu       sync.Mutex
	founders []string // Whom this node would found a cluster with.
}

// settled reports whether the node is a member under its name, and has a leader.
func (l *lobby) settled() bool {
	g := l.g
	self, _ := memberByID(g.members(), g.id)
	return g.raft.State() == raft.Leader || self.Name == g.name && g.led()
}

// seek keeps gossip in touch: eagerly while anyone is missing, and otherwise rarely.
func (l *lobby) seek() {
	g := l.g
	g.gossip.Seek(g.ctx, nil)
	close(l.sought)
	last := time.Now()
	for wait := 25 * time.Millisecond; g.ctx.Err() == nil; wait = min(2*wait, time.Second) {
		pause(g.ctx, wait, nil)
		var members []string
		if len(g.downMembers()) > 0 || !l.settled() {
			// Also those in reach: they may know where the missing are, or not know where this node is.
			for _, m := range g.members() {
				members = append(members, m.ID)
			}
		} else if time.Since(last) < 10*time.Second {
			continue
		}
		ctx, cancel := context.WithTimeout(g.ctx, 2*time.Second)
		g.gossip.Seek(ctx, members)
		cancel()
		last = time.Now()
	}
}

// run greets all peers for as long as the node is not settled.
func (l *lobby) run() {
	g := l.g
	settledAt, wait := time.Now(), time.Millisecond
	for g.ctx.Err() == nil {
		news, peers, members := g.news.next(), g.gossip.Peers(), g.members()
		g.mesh.Retain(func(id string) bool {
			_, member := memberByID(members, id)
			return member || slices.Contains(peers, id) || id == g.lastLeader()
		})
		if l.settled() {
			settledAt = time.Now()
			l.logProgress()
			l.warnOfRivals(peers, members)
		} else if obstacle := l.greetAll(peers); obstacle != "" && time.Since(settledAt) > complainAfter {
			g.rarely.Log(slog.LevelWarn, "waiting for the cluster", "reason", obstacle, "peers", len(peers))
		}
		g.standAsCaretaker()
		if wait = min(2*wait, time.Second); pause(g.ctx, wait, news) {
			wait = 10 * time.Millisecond
		}
	}
}

// warnOfRivals reports peers that gossip with this cluster but have their own.
func (l *lobby) warnOfRivals(peers []string, members []Member) {
	outsiders := slices.DeleteFunc(peers, func(id string) bool { _, member := memberByID(members, id); return member })
	for _, w := range l.greet(outsiders) {
		if w.ClusterId != "" && w.ClusterId != l.g.clusterID() {
			l.g.rarely.Log(slog.LevelWarn, rivalFound, "peer", w.Name)
		}
	}
}

func (l *lobby) logProgress() {
	if self, _ := memberByID(l.g.judgedMembers(nil), l.g.id); !self.Voter {
		l.g.progress.Log(slog.LevelInfo, "catching up with the cluster", "applied", l.g.applier.index.Load(), "behind", self.Lag)
	}
}

// greetAll acts on the peers' welcomes, and says what the node is waiting for.
func (l *lobby) greetAll(peers []string) (obstacle string) {
	g := l.g
	welcomes, own := l.greet(peers), g.clusterID()
	if !g.led() { // Otherwise it is admitted, and the configuration is on its way.
		obstacle = "no majority of the voters can be reached"
	}
	for _, w := range welcomes {
		switch {
		case w.Removed:
			g.fail(ErrRemoved)
		case w.Refusal != "":
			return w.Refusal
		case own != "" && w.ClusterId != "" && w.ClusterId != own:
			obstacle = rivalFound
		case own == "" && w.ClusterId != "":
			obstacle = "the cluster has no leader to admit this node"
		}
	}
	if own != "" || slices.ContainsFunc(peers, func(id string) bool { return welcomes[id].GetClusterId() != "" }) {
		l.setFounders(nil)
		return obstacle
	}
	return l.considerFounding(peers, welcomes)
}

func (l *lobby) greet(peers []string) map[string]*clusterpb.Welcome {
	g := l.g
	ctx, cancel := context.WithTimeout(g.ctx, helloTimeout)
	defer cancel()
	greeting := &clusterpb.Greeting{Name: g.name, ClusterId: g.clusterID(), WasMember: g.identity.wasMember.Load()}
	welcomes := map[string]*clusterpb.Welcome{}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for _, id := range peers {
		wg.Go(func() {
			if w, err := clusterpb.NewLobbyClient(g.mesh.Link(id).Control).Hello(ctx, greeting, grpc.WaitForReady(true)); err == nil {
				mu.Lock()
				defer mu.Unlock()
				welcomes[id] = w
			}
		})
	}
	wg.Wait()
	return welcomes
}

// considerFounding picks as founders the lowest IDs among the empty nodes that
// expect the same number. The first of them founds the cluster, once all name
// the same list and every node in sight has said that it knows no cluster.
func (l *lobby) considerFounding(peers []string, welcomes map[string]*clusterpb.Welcome) (obstacle string) {
	g := l.g
	if l.expect == 0 {
		return "no cluster was found to join; to found one, set --bootstrap-expect"
	}
	founders := []string{g.id}
	for id, w := range welcomes {
		if int(w.Expect) == l.expect {
			founders = append(founders, id)
		}
	}
	if len(founders) < l.expect {
		l.setFounders(nil)
		return fmt.Sprintf("found %d of the %d nodes that --bootstrap-expect asks for", len(founders), l.expect)
	}
	if len(welcomes) < len(peers) || !isClosed(l.sought) {
		l.setFounders(nil)
		return "a peer does not answer on its cluster port, and might belong to a cluster"
	}
	slices.Sort(founders)
	founders = founders[:l.expect]
	l.setFounders(founders)
	disagrees := func(id string) bool { return !slices.Equal(welcomes[id].Founders, founders) }
	if founders[0] != g.id || slices.ContainsFunc(founders[1:], disagrees) || !slices.Equal(peers, g.gossip.Peers()) {
		return "the founders do not all see each other yet"
	}
	members := []Member{{ID: g.id, Name: g.name}}
	for _, id := range founders[1:] {
		members = append(members, Member{ID: id, Name: welcomes[id].Name})
	}
	return l.found(members)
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
	if err := await(g.ctx, g.raft.BootstrapCluster(votersOnly(members...))); err != nil {
		return fmt.Errorf("founding the cluster: %w", err)
	}
	if err := g.identity.adopt(rand.Text()); err != nil {
		return err
	}
	_ = g.transport.Nominate(g.id, g.raft.CurrentTerm()) // Failing that, a timer starts the election.
	return nil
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

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

// Hello tells a node what this one knows. The leader also admits it, if it is new.
func (l *lobby) Hello(ctx context.Context, greeting *clusterpb.Greeting) (*clusterpb.Welcome, error) {
	g, caller := l.g, mesh.Caller(ctx)
	l.mu.Lock()
	welcome := &clusterpb.Welcome{Name: g.name, ClusterId: g.clusterID(), Expect: uint32(l.expect), Founders: l.founders}
	l.mu.Unlock()
	t := g.tenure.Load()
	if t == nil || greeting.ClusterId != "" && greeting.ClusterId != welcome.ClusterId {
		return welcome, nil
	}
	isMember := func() bool { _, is := memberByID(g.members(), caller); return is }
	if greeting.WasMember && !isMember() {
		// The barrier proves that the configuration is committed and is the latest.
		welcome.Removed = await(ctx, g.raft.Barrier(0)) == nil && !isMember() && t.ctx.Err() == nil
	} else if err := t.admit(caller, greeting.Name); err != nil && !errors.Is(err, errNotLeading) {
		welcome.Refusal = err.Error()
	}
	return welcome, nil
}
