package cluster

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

// outsiderLapse is how long a node of another cluster is reported after it last spoke.
const outsiderLapse = 10 * time.Second

// Outsider is a node that holds the secret and is in touch, but belongs to another cluster.
type Outsider struct {
	Name, Addr, ClusterID string
}

// meetings is the latest that this node knows of others.
type meetings struct {
	mu   sync.Mutex
	last map[string]meeting // By ID.
}

type meeting struct {
	name, clusterID string
	at              time.Time
}

func (m *meetings) note(id string, met meeting) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.last == nil {
		m.last = map[string]meeting{}
	}
	if met.at.After(m.last[id].at) {
		m.last[id] = met
	}
}

func (m *meetings) retain(wanted func(id string) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.last, func(id string, _ meeting) bool { return !wanted(id) })
}

func (m *meetings) all() map[string]meeting {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.last)
}

// inClusters returns the names whose latest holders belonged to a cluster.
func (m *meetings) inClusters() []string {
	latest := map[string]meeting{}
	for _, met := range m.all() {
		if met.at.After(latest[met.name].at) {
			latest[met.name] = met
		}
	}
	maps.DeleteFunc(latest, func(_ string, met meeting) bool { return met.clusterID == "" })
	return slices.Sorted(maps.Keys(latest))
}

func (m meeting) outside(clusterID string) bool {
	return clusterID != "" && m.clusterID != "" && m.clusterID != clusterID && time.Since(m.at) < outsiderLapse
}

// heard returns when a member last spoke as one, or the zero time.
func (l *lobby) heard(id string) time.Time {
	own := l.g.clusterID()
	l.met.mu.Lock()
	defer l.met.mu.Unlock()
	if met := l.met.last[id]; met.clusterID == own {
		return met.at
	}
	return time.Time{}
}

// noteMembers keeps what the leader says of them, for a time without one.
func (l *lobby) noteMembers() {
	for _, m := range l.g.judgedMembers(l.g.tenure.Load()) {
		l.met.note(m.ID, meeting{m.Name, l.g.clusterID(), m.Heard})
	}
}

func (l *lobby) outsiders() (outsiders []Outsider) {
	own := l.g.clusterID()
	for id, met := range l.met.all() {
		if met.outside(own) {
			outsiders = append(outsiders, Outsider{met.name, l.g.gossip.Addr(id), met.clusterID})
		}
	}
	slices.SortFunc(outsiders, func(a, b Outsider) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Addr, b.Addr)) })
	return outsiders
}

// shunOutsiders reports them. The leader also drops any that it admitted while it was empty,
// and that another cluster reached first.
func (l *lobby) shunOutsiders() {
	g := l.g
	own := g.clusterID()
	for id, met := range l.met.all() {
		if !met.outside(own) {
			continue
		}
		g.rarely.Log(slog.LevelError, "a node with this secret belongs to another cluster, so clients may be split between the two; "+
			"stop the nodes of the wrong one, and run 'warren cluster rebuild' on each",
			"peer", met.name, "address", g.gossip.Addr(id), "its_cluster", met.clusterID, "this_cluster", own)
		if t := g.tenure.Load(); t != nil {
			t.dismissNewcomer(id)
		}
	}
}
