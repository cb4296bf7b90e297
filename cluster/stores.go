package cluster

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"warren/cluster/storage"
)

// raftLog is the log as Raft sees it.
type raftLog struct {
	raft.LogStore
	g *Group
}

func (raftLog) IsMonotonic() bool { return true }

// StoreLogs lets the leader's sync overlap replication, where Raft would do one
// after the other. The transport or the applier asks for it in Raft's place.
func (l raftLog) StoreLogs(entries []*raft.Log) error {
	l.g.store.DeferSync(l.g.leading.Load() && entries[0].Type != raft.LogConfiguration)
	for _, entry := range entries {
		if entry.Type == raft.LogCommand {
			l.g.applier.backlog.Add(int64(len(entry.Data)))
		}
	}
	err := l.LogStore.StoreLogs(entries)
	if err != nil {
		l.g.fail(err) // Raft would carry on (hashicorp/raft issue 503).
	}
	return err
}

func (l raftLog) GetLog(index uint64, entry *raft.Log) error {
	err := l.LogStore.GetLog(index, entry)
	if err != nil && !errors.Is(err, raft.ErrLogNotFound) {
		l.g.abandon(err)
	}
	return err
}

// raftVotes is the store of term and vote as Raft sees it.
type raftVotes struct {
	raft.StableStore
	g *Group
}

func (v raftVotes) SetUint64(key []byte, value uint64) error {
	if err := v.StableStore.SetUint64(key, value); err != nil {
		v.g.abandon(err)
	}
	return nil
}

// Set is how Raft casts a vote, and it has no other use for it.
func (v raftVotes) Set(key, candidate []byte) error {
	err := v.StableStore.Set(key, candidate)
	v.g.voted.Store(new(time.Now()))
	return err
}

// abandon ends one of Raft's goroutines, which would panic at the error, so that
// the node can exit with a plain message.
func (g *Group) abandon(err error) {
	g.fail(err)
	runtime.Goexit()
}

var (
	termKey      = []byte("CurrentTerm") // Raft does not export it.
	wasMemberKey = []byte("WasMember")
)

// identity is what a data directory remembers of its place in a cluster.
type identity struct {
	store *storage.Store
	// wasMember tells a removed node, which must stay out, from one whose
	// admission was lost with a leader, which must ask again.
	wasMember atomic.Bool
	adopting  sync.Mutex
}

func loadIdentity(store *storage.Store) *identity {
	i := &identity{store: store}
	_, absent := store.Stable().Get(wasMemberKey)
	i.wasMember.Store(absent == nil)
	return i
}

// adopt does nothing if the directory already belongs to a cluster.
func (i *identity) adopt(clusterID string) error {
	i.adopting.Lock()
	defer i.adopting.Unlock()
	if i.store.Identity().ClusterID != "" {
		return nil
	}
	return i.store.SetClusterID(clusterID)
}

func (i *identity) noteMembership() error {
	if i.wasMember.Swap(true) {
		return nil
	}
	return i.store.Stable().Set(wasMemberKey, []byte{1})
}

func (g *Group) clusterID() string { return g.store.Identity().ClusterID }

// undoHalfFounding lets a founder try again that crashed between Raft's storing the first
// term and the first entry. Outside any cluster, it cannot have promised anything.
func (g *Group) undoHalfFounding() error {
	if last, err := g.store.Log().LastIndex(); err != nil || last > 0 || g.clusterID() != "" {
		return err
	}
	return g.store.Stable().SetUint64(termKey, 0)
}
