package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"warren/cluster/transport"
	"warren/proto/clusterpb"
)

// promoteWithin is how soon a newcomer must apply what the leader had at the
// start of a round, to count as caught up.
const promoteWithin = 2 * time.Second

// ErrNoSuchMember is returned by Remove for a name that no member has.
var ErrNoSuchMember = errors.New("the cluster has no member of that name")

// round is one lap of a newcomer's chase after the leader.
type round struct {
	goal  uint64
	began time.Time
}

// pairUp lets followers commit early if the leader and any one of them are a majority.
func (t *tenure) pairUp() {
	if voters := t.g.voters(); len(voters) <= 3 && t.g.votes() {
		t.g.transport.SetPairing(&transport.Pairing{Term: t.term, From: t.first, Voters: voters})
	} else {
		t.g.transport.SetPairing(nil)
	}
}

// reconfigure commits one change of membership. The caller holds g.steering.
func (t *tenure) reconfigure(change func() raft.IndexFuture) error {
	if t.ctx.Err() != nil {
		return errNotLeading
	}
	t.g.transport.SetPairing(nil)
	if await(t.ctx, change()) != nil {
		t.end() // The outcome is unknown until another tenure has begun.
		return errNotLeading
	}
	t.pairUp()
	return nil
}

// admit makes a node a member without a vote, or records its new name.
func (t *tenure) admit(id, name string) error {
	g := t.g
	g.steering.Lock()
	defer g.steering.Unlock()
	members := g.judgedMembers(t)
	self, known := memberByID(members, id)
	if known && self.Name == name {
		return nil
	}
	for _, m := range members {
		if m.Name == name && (known || m.Health == Alive) {
			return fmt.Errorf("another member is named %q; each node needs a name of its own", name)
		}
	}
	if known {
		if await(t.ctx, g.raft.ApplyLog(raft.Log{Data: []byte(label(id, name)), Extensions: renameMark}, 0)) != nil {
			return errNotLeading
		}
		return nil
	}
	g.logger.Info("a node is joining", "member", name)
	return t.reconfigure(func() raft.IndexFuture { return g.raft.AddNonvoter(raft.ServerID(id), label(id, name), 0, 0) })
}

func (t *tenure) reviewMembers() {
	g := t.g
	if !g.votes() {
		t.passOnLead()
		return
	}
	if err := t.admit(g.id, g.name); err != nil && !errors.Is(err, errNotLeading) {
		g.logger.Warn("this node keeps its former name", "reason", err)
	}
	for t.ctx.Err() == nil {
		news, wait := g.news.next(), time.Hour
		for _, m := range g.members() {
			if m.Voter {
				continue
			}
			if wait = min(wait, leaderTick); g.mesh.Link(m.ID).Up() {
				wait = 20 * time.Millisecond
			}
			if t.caughtUp(m.ID) && t.promote(m) == nil {
				g.logger.Info("a member has caught up and now votes", "member", m.Name)
			}
		}
		pause(t.ctx, wait, news)
	}
}

func (t *tenure) caughtUp(id string) bool {
	p := t.g.transport.Progress(id)
	r, chasing := t.rounds[id]
	reached := chasing && p.Term == t.term && p.Match >= t.first && p.Applied >= r.goal && p.Heard.After(r.began)
	if reached || !chasing {
		t.rounds[id] = round{goal: t.g.applier.index.Load(), began: time.Now()}
	}
	return reached && time.Since(r.began) < promoteWithin
}

// promote gives a newcomer the vote, in place of any earlier member of its name.
func (t *tenure) promote(newcomer Member) error {
	g := t.g
	g.steering.Lock()
	defer g.steering.Unlock()
	members := g.judgedMembers(t)
	if _, still := memberByID(members, newcomer.ID); !still {
		return ErrNoSuchMember
	}
	for _, m := range members {
		if m.Name != newcomer.Name || m.ID == newcomer.ID {
			continue
		}
		if m.Health == Alive {
			return errors.New("the member that it would replace is alive")
		}
		if err := t.expel(m); err != nil {
			return err
		}
	}
	return t.reconfigure(func() raft.IndexFuture {
		return g.raft.AddVoter(raft.ServerID(newcomer.ID), newcomer.label, 0, 0)
	})
}

func (t *tenure) expel(m Member) error {
	return t.reconfigure(func() raft.IndexFuture { return t.g.raft.RemoveServer(raft.ServerID(m.ID), 0, 0) })
}

// dismissNewcomer takes a node out of the cluster if it is a member that has no vote yet.
func (t *tenure) dismissNewcomer(id string) {
	g := t.g
	g.steering.Lock()
	defer g.steering.Unlock()
	if m, known := memberByID(g.members(), id); known && !m.Voter && t.expel(m) == nil {
		g.logger.Warn("a node that was joining has joined another cluster instead", "member", m.Name)
	}
}

// Remove takes the named node out of the cluster. If it is running, it fails
// with ErrRemoved. Any node may be asked.
func (g *Group) Remove(ctx context.Context, name string) error {
	if !slices.ContainsFunc(g.members(), func(m Member) bool { return m.Name == name }) {
		return fmt.Errorf("%w: %q", ErrNoSuchMember, name)
	}
	return g.whileLed(ctx, func(ctx context.Context) error {
		_, err := askLeader(ctx, g, &clusterpb.Removal{Name: name}, peerServer.Remove, clusterpb.PeerClient.Remove)
		return err
	})
}

// Remove succeeds if the name is gone already, as the caller may be retrying.
func (s peerServer) Remove(ctx context.Context, req *clusterpb.Removal) (*clusterpb.Empty, error) {
	g := s.g
	t, err := g.awaitTenure(ctx)
	if err != nil {
		return nil, err
	}
	if err := t.remove(req.Name); !errors.Is(err, errRemovingSelf) {
		return &clusterpb.Empty{}, err
	}
	if err := g.HandOver(ctx); err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	return nil, errNotLeading // The caller asks the new leader.
}

var errRemovingSelf = errors.New("the leader must hand over before it is removed")

func (t *tenure) remove(name string) error {
	g := t.g
	g.steering.Lock()
	defer g.steering.Unlock()
	var leaving []Member
	var voters, alive int
	for _, m := range g.judgedMembers(t) {
		if m.Name == name {
			leaving = append(leaving, m)
		} else if m.Voter {
			if voters++; m.Health == Alive {
				alive++
			}
		}
	}
	if len(leaving) > 0 && alive <= voters/2 {
		return status.Errorf(codes.FailedPrecondition, "removing %q would leave no majority: %d of the other %d voters are up", name, alive, voters)
	}
	if _, self := memberByID(leaving, g.id); self {
		return errRemovingSelf
	}
	for _, m := range leaving {
		if err := t.expel(m); err != nil {
			return err
		}
		g.logger.Info("removed a member", "member", name)
	}
	return nil
}
