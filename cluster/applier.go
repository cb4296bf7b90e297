package cluster

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"warren/cluster/storage"
)

// backlogBytes bounds the entries that are in the log and not yet applied, while
// it is the Machine that holds them up. At the bound, new ones wait.
const backlogBytes = 32 << 20

// applier is the Machine as Raft sees it.
type applier struct {
	g       *Group
	machine Machine

	index          atomic.Uint64 // Of the last command or configuration.
	backlog        atomic.Int64
	busy           atomic.Bool
	liveAtSnapshot atomic.Int64

	mu   sync.Mutex
	last stamp
}

var _ raft.ConfigurationStore = (*applier)(nil)

func (a *applier) lastStamp() stamp {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.last
}

func (a *applier) setLastStamp(s stamp) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.last = s
}

func (a *applier) awaitRoom() {
	for a.backlog.Load() > backlogBytes && a.busy.Load() && a.g.ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
}

// step applies one entry. Once the group has stopped, it applies no more.
func (a *applier) step(index uint64, apply func() error) {
	g := a.g
	if g.ctx.Err() != nil {
		return
	}
	a.busy.Store(true)
	defer a.busy.Store(false)
	err := g.store.WaitDurable(index) // A lone voter commits before its sync ends.
	if err == nil {
		g.transport.Committed(index)
		err = apply()
	}
	if err != nil {
		g.fail(fmt.Errorf("applying log entry %d: %w", index, err))
		return
	}
	a.index.Store(index)
}

func (a *applier) Apply(log *raft.Log) any {
	a.step(log.Index, func() error {
		s, cuts, err := decodeStamp(log.Extensions, len(log.Data))
		if err != nil {
			return err
		}
		s.time = max(s.time, a.lastStamp().time) // An entry can slip into the next term.
		a.setLastStamp(s)
		return a.machine.Apply(Entry{Index: log.Index, Time: s.time, Wall: s.wall, Data: log.Data, cuts: cuts})
	})
	// Replayed entries were never counted, and truncated ones are never applied.
	if left := a.backlog.Add(-int64(len(log.Data))); left < 0 || log.Index >= a.g.store.Durable() && left > backlogBytes {
		a.backlog.Store(0)
	}
	return nil
}

func (a *applier) StoreConfiguration(index uint64, configuration raft.Configuration) {
	a.step(index, func() error {
		if slices.ContainsFunc(configuration.Servers, func(s raft.Server) bool { return string(s.ID) == a.g.id }) {
			return a.g.identity.noteMembership()
		}
		return nil
	})
	a.g.news.ring()
}

// snapshotHeader precedes the Machine's own bytes in a snapshot.
type snapshotHeader struct {
	Index uint64
	Stamp [stampSize]byte
}

type snapshot struct {
	a      *applier
	header snapshotHeader
	state  Snapshot
	live   int64
}

func (a *applier) Snapshot() (raft.FSMSnapshot, error) {
	if err := a.g.ctx.Err(); err != nil {
		return nil, err // Entries may have been skipped.
	}
	header := snapshotHeader{a.index.Load(), [stampSize]byte(a.lastStamp().encode(nil))}
	return snapshot{a, header, a.machine.Snapshot(), a.machine.LiveBytes()}, nil
}

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	err := storage.WriteSnapshot(sink, func(w io.Writer) error {
		if err := binary.Write(w, binary.BigEndian, s.header); err != nil {
			return err
		}
		return s.state.Encode(w)
	}, s.state.Refs())
	if err == nil {
		s.a.liveAtSnapshot.Store(s.live)
	}
	return err
}

func (snapshot) Release() {}

func (a *applier) Restore(stream io.ReadCloser) error {
	err := a.restore(stream)
	if err != nil {
		a.g.fail(fmt.Errorf("loading the snapshot: %w", err))
	}
	return err
}

func (a *applier) restore(stream io.Reader) error {
	state, err := storage.ReadState(stream)
	if err != nil {
		return err
	}
	var header snapshotHeader
	if err := binary.Read(state, binary.BigEndian, &header); err != nil {
		return err
	}
	last, _, err := decodeStamp(header.Stamp[:], 0)
	if err != nil {
		return err
	}
	if err := a.machine.Restore(state); err != nil {
		return err
	}
	a.setLastStamp(last)
	a.index.Store(header.Index)
	a.backlog.Store(0)
	a.liveAtSnapshot.Store(a.machine.LiveBytes())
	return nil
}
