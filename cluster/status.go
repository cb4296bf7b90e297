package cluster

import (
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"warren/cluster/wake"
	"warren/proto/clusterpb"
)

// silentAfter is how long a member may leave the leader without an answer.
const silentAfter = 3 * time.Second

// Health is the leader's judgement of a member or, while there is no leader, this node's.
type Health uint8

const (
	// Alive is also what a new leader assumes for the first few seconds.
	Alive Health = iota
	// Silent members have not answered for a few seconds.
	Silent
	// Dead members have broken their streams, and a majority finds their port refusing.
	Dead
)

func (h Health) String() string {
	switch h {
	case Alive:
		return "alive"
	case Silent:
		return "silent"
	default:
		return "dead"
	}
}

// Member is one node of the cluster.
type Member struct {
	ID, Name string
	Addr     string // Empty if not known, and on a lone node.
	Voter    bool
	Lag      uint64 // Entries that the leader has applied and the member has not.
	Health   Health
	Heard    time.Time // When it was last known to be alive. Zero if not since this node started.

	label raft.ServerAddress
}

// Status is one node's view of the cluster.
type Status struct {
	ClusterID string // Empty until the node has founded or joined one.
	Leader    string // An ID, or empty.
	// Leading means that this node leads and has applied all earlier leaders' entries.
	Leading bool
	Voter   bool
	// LeaderContact is the last proof of a leader with a majority.
	LeaderContact time.Time
	Applied       uint64
	Elections     uint64 // Raft's term.
	DiskBytes     int64
	Members       []Member // Sorted by name.
	Outsiders     []Outsider
}

// Led reports whether a leader with a majority has been heard from in the last few seconds.
func (s Status) Led() bool { return time.Since(s.LeaderContact) < silentAfter }

// Changed is ready when leadership, membership or a member's health has changed.
func (g *Group) Changed() <-chan struct{} { return g.published.changed }

// Status returns the node's view of the cluster, without waiting for anything.
func (g *Group) Status() Status {
	s := Status{ClusterID: g.clusterID(), DiskBytes: g.store.Usage().DiskBytes}
	if !g.started.Load() {
		return s
	}
	t := g.tenure.Load()
	s.Leader, s.Leading = g.leader(), t != nil
	s.Applied, s.Elections = g.applier.index.Load(), g.raft.CurrentTerm()
	s.Members, s.LeaderContact = g.judgedMembers(t), g.leaderContact()
	for i, m := range s.Members {
		s.Voter = s.Voter || m.Voter && m.ID == g.id
		if g.gossip != nil {
			s.Members[i].Addr = g.gossip.Addr(m.ID)
		}
	}
	if g.lobby != nil {
		s.Outsiders = g.lobby.outsiders()
	}
	return s
}

func memberByID(members []Member, id string) (Member, bool) {
	if i := slices.IndexFunc(members, func(m Member) bool { return m.ID == id }); i >= 0 {
		return members[i], true
	}
	return Member{}, false
}

func (g *Group) voters() (ids []string) {
	for _, m := range g.members() {
		if m.Voter {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

func (g *Group) leader() string {
	_, id := g.raft.LeaderWithID()
	if g.vacant() {
		return ""
	}
	return string(id)
}

// judgedMembers adds health and lag: as judged in a tenure or, if t is nil, as the leader last said.
// With no word from a leader, health is this node's own judgement.
func (g *Group) judgedMembers(t *tenure) []Member {
	members := g.members()
	for i := range members {
		m := &members[i]
		if t == nil {
			g.judgeByHearsay(m)
		} else if m.ID != g.id {
			m.Health, m.Lag = t.judge(m.ID)
			m.Heard = g.transport.Progress(m.ID).Heard
		}
		if m.ID == g.id {
			m.Health, m.Heard = Alive, time.Now()
		}
	}
	return members
}

func (g *Group) judgeByHearsay(m *Member) {
	if g.lobby == nil {
		return
	}
	m.Heard = latest(g.transport.Progress(m.ID).Heard, g.lobby.heard(m.ID))
	told := g.transport.LeaderHeard()
	if roster := g.roster.Load(); roster != nil {
		if i := slices.IndexFunc(*roster, func(s *clusterpb.Standing) bool { return s.Id == m.ID }); i >= 0 {
			if m.Health, m.Lag = Health((*roster)[i].Health), (*roster)[i].Lag; m.Health == Alive {
				m.Heard = latest(m.Heard, told)
			}
		}
	}
	switch {
	case g.led():
	case m.Health == Dead && !m.Heard.After(told), g.graveyard.holds(m.ID, m.Heard):
		m.Health = Dead
	case time.Since(latest(m.Heard, g.lobby.opened)) > silentAfter:
		m.Health = Silent
	default:
		m.Health = Alive
	}
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

func (t *tenure) judge(id string) (health Health, lag uint64) {
	p, applied := t.g.transport.Progress(id), t.g.applier.index.Load()
	lag = applied - min(applied, p.Applied)
	awake := t.awake.Load()
	switch {
	case t.g.graveyard.holds(id, p.Heard):
		return Dead, lag
	case awake.until.Sub(latest(p.Heard, p.Met, awake.from)) > silentAfter:
		return Silent, lag
	}
	return Alive, lag
}

func (g *Group) leaderContact() time.Time {
	heard := g.transport.LeaderHeard()
	var answers []time.Time
	voters := g.voters()
	for _, id := range voters {
		if id == g.id {
			answers = append(answers, time.Now())
		} else {
			answers = append(answers, g.transport.Progress(id).Heard)
		}
	}
	if len(voters) == 0 {
		return heard
	}
	// These answers stay as they are when the node stops leading.
	slices.SortFunc(answers, func(a, b time.Time) int { return b.Compare(a) })
	if followed := answers[len(voters)/2]; followed.After(heard) {
		return followed
	}
	return heard
}

// publication is the status as the application was last told of it.
type publication struct {
	changed wake.Signal

	mu     sync.Mutex
	status Status
}

// report tells the application and the log of each change.
func (g *Group) report() {
	for g.ctx.Err() == nil {
		news := g.news.next()
		g.publishStatus()
		pause(g.ctx, time.Second, news)
	}
}

func (g *Group) publishStatus() {
	g.published.mu.Lock()
	defer g.published.mu.Unlock()
	was, now := g.published.status, g.Status()
	same := func(a, b Member) bool { a.Lag, a.Heard = b.Lag, b.Heard; return a == b }
	if was.Leader == now.Leader && was.Leading == now.Leading && was.Elections == now.Elections && slices.EqualFunc(was.Members, now.Members, same) {
		return
	}
	g.published.status = now
	g.published.changed.Raise()
	if g.mesh != nil {
		g.logChanges(was, now)
	}
}

func (g *Group) logChanges(was, now Status) {
	_, knownBefore := memberByID(was.Members, now.Leader)
	if leader, known := memberByID(now.Members, now.Leader); known && (was.Leader != now.Leader || !knownBefore) {
		g.logger.Info("the cluster has a leader", "leader", leader.Name, "term", now.Elections)
	}
	if now.Voter && !was.Voter && len(was.Members) > 0 {
		g.logger.Info("this node has caught up and now votes")
	}
	if !now.Leading {
		return
	}
	for _, m := range now.Members {
		before, _ := memberByID(was.Members, m.ID)
		if m.Health == Alive && before.Health != Alive && was.Leading {
			g.logger.Info("a member is back", "member", m.Name)
		} else if m.Health != Alive && before.Health != m.Health {
			g.logger.Warn("a member is down", "member", m.Name, "health", m.Health.String())
		}
	}
}
