package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"warren/proto/clusterpb"
)

// Raft's own timers are set long, so that load never trips them, and serve only
// as a last resort. Elections normally start here: a voter that finds the leader
// dead or silent polls the others, which does the work of a pre-vote. If a
// majority has no leader, the lowest ID among them nominates the longest log.
const (
	raftTimeout = 2 * time.Second
	// leaderSilence is several missed heartbeats, which come every 200 to 400 ms.
	leaderSilence = time.Second
	// pollTimeout is also the last chance for a slow leader to speak up.
	pollTimeout = 300 * time.Millisecond
	// stragglerWait is how long a poll about a death goes on once it has a majority.
	stragglerWait = 20 * time.Millisecond
	// unreadWait lets a witness that has itself stood still read the heartbeats that await it.
	unreadWait = 50 * time.Millisecond
	// electionTime is how long an election is at first left undisturbed.
	electionTime = 300 * time.Millisecond
)

// graveyard remembers when members were proved dead. A proof lapses when the member
// answers, or gossip finds a new process of it. An open port is not enough, as a
// wiped node may have taken it.
type graveyard struct {
	mu     sync.Mutex
	proved map[string]time.Time
}

func (y *graveyard) bury(id string, at time.Time) {
	y.mu.Lock()
	defer y.mu.Unlock()
	if y.proved == nil {
		y.proved = map[string]time.Time{}
	}
	y.proved[id] = at
}

func (y *graveyard) forget(lapsed func(id string, proved time.Time) bool) {
	y.mu.Lock()
	defer y.mu.Unlock()
	maps.DeleteFunc(y.proved, lapsed)
}

func (y *graveyard) holds(id string, lastHeard time.Time) bool {
	y.mu.Lock()
	defer y.mu.Unlock()
	return y.proved[id].After(lastHeard)
}

// watch looks into broken links and missing leaders: at once, then ever less often.
func (g *Group) watch() {
	retry, patience := time.Millisecond, electionTime
	for g.ctx.Err() == nil {
		news := g.news.next()
		down := g.downMembers()
		wait := min(retry, pollTimeout)
		switch {
		case g.raft.State() == raft.Leader:
			patience = electionTime
			if !g.proveDeaths(down) {
				wait = leaderSilence
			}
		case !slices.Contains(down, g.lastLeader()) && g.led():
			patience, wait = electionTime, leaderSilence-time.Since(g.transport.LeaderHeard())
		case g.seekLeader():
			ctx, cancel := context.WithTimeout(g.ctx, patience)
			_ = g.news.until(ctx, func() bool { return g.leader() != "" })
			cancel()
			patience = min(2*patience, 4*raftTimeout)
		}
		if retry = min(2*retry, time.Second); pause(g.ctx, wait, news) {
			retry = time.Millisecond
		}
	}
}

// downMembers returns those to which there is no connection.
func (g *Group) downMembers() (down []string) {
	for _, m := range g.members() {
		if m.ID != g.id && !g.mesh.Link(m.ID).Up() {
			down = append(down, m.ID)
		}
	}
	return down
}

func (g *Group) led() bool {
	return time.Since(g.transport.LeaderHeard()) < leaderSilence && !g.vacant()
}

// proveDeaths reports whether any of the members is still in doubt.
func (g *Group) proveDeaths(down []string) (doubtful bool) {
	for _, id := range down {
		if g.graveyard.holds(id, g.transport.Progress(id).Heard) {
			continue
		}
		if g.refusing(g.ctx, id) {
			g.poll(id)
		}
		doubtful = true
	}
	return doubtful
}

func (g *Group) refusing(ctx context.Context, id string) bool {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	return id != "" && id != g.id && g.mesh.Link(id).Refusing(ctx)
}

// seekLeader reports whether it has started an election.
func (g *Group) seekLeader() bool {
	if !slices.Contains(g.voters(), g.id) || g.transport.Barred() {
		return false
	}
	suspect := g.lastLeader()
	if !g.refusing(g.ctx, suspect) {
		if suspect = ""; g.led() {
			return false
		}
	}
	witnesses, majority := g.poll(suspect)
	if slices.ContainsFunc(witnesses, func(w witness) bool { return w.Leading }) {
		return false
	}
	witnesses = slices.DeleteFunc(witnesses, func(w witness) bool { return !w.Leaderless })
	slices.SortFunc(witnesses, func(a, b witness) int { return cmp.Compare(a.id, b.id) })
	if len(witnesses) < majority || witnesses[0].id != g.id {
		return false
	}
	best := slices.MaxFunc(witnesses, func(a, b witness) int {
		return cmp.Or(cmp.Compare(a.LastTerm, b.LastTerm), cmp.Compare(a.LastIndex, b.LastIndex), cmp.Compare(a.Term, b.Term))
	})
	return g.transport.Nominate(best.id, best.Term) == nil
}

type witness struct {
	id string
	*clusterpb.Testimony
}

// poll gathers the voters' testimony, and records the suspect's death if that proves it.
func (g *Group) poll(suspect string) (witnesses []witness, majority int) {
	began, voters := time.Now(), g.voters()
	majority = len(voters)/2 + 1
	voters = slices.DeleteFunc(voters, func(id string) bool { return id == suspect })
	ctx, cancel := context.WithTimeout(g.ctx, pollTimeout)
	defer cancel()
	answers := make(chan witness, len(voters))
	for _, id := range voters {
		go func() { answers <- witness{id, g.testimonyOf(ctx, id, suspect)} }()
	}
	refusals := 0
	for range voters {
		w := <-answers
		if w.Testimony == nil {
			continue
		}
		witnesses = append(witnesses, w)
		if !w.Refusing {
			continue
		}
		if refusals++; refusals == majority {
			g.graveyard.bury(suspect, began)
			g.publishStatus()
			time.AfterFunc(stragglerWait, cancel)
		}
	}
	return witnesses, majority
}

// testimonyOf returns nil if the voter does not answer.
func (g *Group) testimonyOf(ctx context.Context, id, suspect string) (testimony *clusterpb.Testimony) {
	inquiry := &clusterpb.Inquiry{Suspect: suspect}
	if id == g.id {
		testimony, _ = peerServer{g: g}.Testify(ctx, inquiry)
	} else {
		testimony, _ = clusterpb.NewPeerClient(g.mesh.Link(id).Control).Testify(ctx, inquiry)
	}
	return testimony
}

func (s peerServer) Testify(ctx context.Context, inquiry *clusterpb.Inquiry) (_ *clusterpb.Testimony, err error) {
	g := s.g
	t := &clusterpb.Testimony{Refusing: g.refusing(ctx, inquiry.Suspect), Term: g.raft.CurrentTerm()}
	leaderless := func() bool {
		orphaned := !g.led() || t.Refusing && inquiry.Suspect == g.lastLeader()
		voted := *g.voted.Load()
		electing := time.Since(voted) < electionTime && voted.After(g.transport.LeaderHeard())
		return orphaned && !electing && g.raft.State() != raft.Leader && !g.transport.Barred()
	}
	if leaderless() {
		if !t.Refusing {
			pause(ctx, unreadWait, nil)
		}
		if t.LastIndex, t.LastTerm, err = g.transport.LastEntry(ctx); err != nil {
			return nil, err
		}
		// That may have waited for a vote to be synced, whose election a second would undo.
		t.Leaderless = leaderless()
	}
	t.Leading = g.leads()
	return t, nil
}
