package cluster

import (
	"context"
	"errors"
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
)

// ErrRemoved is the failure of a node that is no longer a member.
var ErrRemoved = errors.New("this node was removed from the cluster; to join again, start it on an empty data directory")

// lobby is the part of a node that looks for its place in a cluster.
type lobby struct {
	clusterpb.UnimplementedLobbyServer
	g      *Group
	expect int
	opened time.Time
	met    meetings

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
	news := g.news.next()
	g.gossip.Seek(g.ctx, nil)
	last := time.Now()
	for wait := 25 * time.Millisecond; g.ctx.Err() == nil; wait = min(2*wait, time.Second) {
		if g.clusterID() != "" {
			news = nil // Only a founder is in a hurry to try its seeds again.
		}
		pause(g.ctx, wait, news)
		news = g.news.next()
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
		wanted := func(id string) bool {
			_, member := memberByID(members, id)
			return member || slices.Contains(peers, id) || id == g.lastLeader()
		}
		g.mesh.Retain(wanted)
		if g.clusterID() != "" { // Until it has a cluster, a node forgets none that it has seen.
			l.met.retain(wanted)
		}
		if l.settled() {
			settledAt = time.Now()
			l.logProgress()
			l.noteMembers()
			l.greet(l.strangers(peers))
		} else if obstacle := l.greetAll(peers); obstacle != "" && time.Since(settledAt) > complainAfter {
			g.rarely.Log(slog.LevelWarn, "waiting for the cluster", "reason", obstacle, "peers", len(peers))
		}
		l.shunOutsiders()
		g.standAsCaretaker()
		if wait = min(2*wait, time.Second); pause(g.ctx, wait, news) {
			wait = 10 * time.Millisecond
		}
	}
}

// strangers returns the peers that are not known to be in this cluster.
func (l *lobby) strangers(peers []string) []string {
	members := l.g.judgedMembers(l.g.tenure.Load())
	return slices.DeleteFunc(peers, func(id string) bool {
		m, _ := memberByID(members, id)
		return m.Voter && m.Health == Alive
	})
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
			obstacle = "a peer belongs to another cluster, and two that hold data cannot be merged"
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
				l.met.note(id, meeting{w.Name, w.ClusterId, time.Now()})
				mu.Lock()
				defer mu.Unlock()
				welcomes[id] = w
			}
		})
	}
	wg.Wait()
	return welcomes
}

// Hello tells a node what this one knows. The leader also admits it, if it is new.
func (l *lobby) Hello(ctx context.Context, greeting *clusterpb.Greeting) (*clusterpb.Welcome, error) {
	g, caller := l.g, mesh.Caller(ctx)
	l.met.note(caller, meeting{greeting.Name, greeting.ClusterId, time.Now()})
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
