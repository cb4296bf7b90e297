package cluster

import (
	"bytes"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// applier is the Machine as Raft sees it.
type applier struct {
	g       *Group
	machine Machine

	index          atomic.Uint64 // Of the last command or configuration.
	backlog        atomic.Int64
	consumed       atomic.Int64 // The bytes of all proposals applied since the start.
	busy           atomic.Bool
	liveAtSnapshot atomic.Int64
	names          renames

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
	for a.backlog.Load() > a.g.tuning.backlogBytes && a.busy.Load() && a.g.ctx.Err() == nil {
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
	data := log.Data
	a.step(log.Index, func() (err error) {
		if data == nil { // Raft has only its outline.
			if data, err = a.g.store.Data(log.Index); err != nil {
				return err
			}
		}
		return a.applyCommand(log, data)
	})
	// Replayed entries were never counted, and truncated ones are never applied.
	if left := a.backlog.Add(-int64(len(data))); left < 0 || a.isLast(log.Index) && left > a.g.tuning.backlogBytes {
		a.backlog.Store(0)
	}
	return nil
}

func (a *applier) applyCommand(log *raft.Log, data []byte) error {
	if bytes.Equal(log.Extensions, renameMark) {
		a.names.rename(data)
		a.g.news.ring()
		return nil
	}
	s, cuts, err := decodeStamp(log.Extensions, len(data))
	if err != nil {
		return err
	}
	s.time = max(s.time, a.lastStamp().time) // An entry can slip into the next term.
	a.setLastStamp(s)
	defer a.consumed.Add(int64(len(data)))
	return a.machine.Apply(Entry{Index: log.Index, Time: s.time, Wall: s.wall, Data: data, cuts: cuts})
}

func (a *applier) isLast(index uint64) bool {
	last, err := a.g.store.Log().LastIndex()
	return err == nil && index >= last
}

func (a *applier) StoreConfiguration(index uint64, configuration raft.Configuration) {
	a.step(index, func() error {
		a.names.keepOnly(configuration)
		if configured(configuration, a.g.id) {
			return a.g.identity.noteMembership()
		}
		return nil
	})
	a.g.news.ring()
}
