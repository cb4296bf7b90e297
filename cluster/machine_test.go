package cluster

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/gob"
	"io"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A test proposal is a writer's ID, its sequence number, an operation, and a body.
const (
	opKeep  byte = iota // Keep a reference to the proposal.
	opPass              // Count it only.
	opDrain             // Drop all references.

	proposalHeader = 17
)

func proposal(writer, seq uint64, op byte, size int) []byte {
	b := bytes.Repeat([]byte{byte(writer + seq)}, proposalHeader+size)
	binary.BigEndian.PutUint64(b, writer)
	binary.BigEndian.PutUint64(b[8:], seq)
	b[16] = op
	return b
}

// tally is the state of a test machine. Like the broker's, it takes only each
// writer's next proposal, and keeps references in place of bodies.
type tally struct {
	Next map[uint64]uint64
	Kept []Ref
	Time int64
}

func (s tally) Encode(w io.Writer) error { return gob.NewEncoder(w).Encode(s) }
func (s tally) Refs() iter.Seq[Ref]      { return slices.Values(s.Kept) }

type machine struct {
	applied  bell
	live     atomic.Int64
	restores atomic.Int32
	hook     atomic.Pointer[func(Entry) error] // Runs before each entry.

	mu    sync.Mutex
	state tally
}

func newMachine() *machine { return &machine{state: tally{Next: map[uint64]uint64{}}} }

func (m *machine) Apply(e Entry) error {
	if hook := m.hook.Load(); hook != nil {
		if err := (*hook)(e); err != nil {
			return err
		}
	}
	defer m.applied.ring()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state.Time = e.Time
	for offset, p := range e.Proposals() {
		writer, seq := binary.BigEndian.Uint64(p), binary.BigEndian.Uint64(p[8:])
		if m.state.Next[writer] != seq {
			continue
		}
		m.state.Next[writer]++
		switch p[16] {
		case opKeep:
			m.state.Kept = append(m.state.Kept, Ref{Index: e.Index, Offset: offset, Size: uint32(len(p))})
			m.live.Add(int64(len(p)))
		case opDrain:
			m.state.Kept = nil
			m.live.Store(0)
		}
	}
	return nil
}

func (m *machine) copy() tally {
	m.mu.Lock()
	defer m.mu.Unlock()
	return tally{maps.Clone(m.state.Next), slices.Clone(m.state.Kept), m.state.Time}
}

func (m *machine) next(writer uint64) uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state.Next[writer]
}

func (m *machine) Snapshot() Snapshot { return m.copy() }
func (m *machine) LiveBytes() int64   { return m.live.Load() }

func (m *machine) Restore(r io.Reader) error {
	state := tally{Next: map[uint64]uint64{}}
	if err := gob.NewDecoder(r).Decode(&state); err != nil {
		return err
	}
	defer m.applied.ring()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state = state
	m.live.Store(0)
	for _, ref := range state.Kept {
		m.live.Add(int64(ref.Size))
	}
	m.restores.Add(1)
	return nil
}

var lastWriter atomic.Uint64

// load describes what one writer proposes.
type load struct {
	count, size, window int
	op                  byte
	pace                time.Duration
}

// write proposes through g until m has applied it all or ctx ends, and returns how
// many it applied. It resends only after doubt, so a silent loss makes it hang.
// A node has room for one writer at a time.
func write(ctx context.Context, g *Group, m *machine, l load) int {
	writer := lastWriter.Add(1)
	for sent := 0; ; {
		progress := m.applied.next()
		done := int(m.next(writer))
		if done == l.count {
			return done
		}
		for sent = max(sent, done); sent < min(l.count, done+max(l.window, 1)); sent++ {
			time.Sleep(l.pace)
			g.Propose(proposal(writer, uint64(sent), l.op, l.size))
		}
		select {
		case <-progress:
		case <-g.Doubt():
			sent = 0
		case <-ctx.Done():
			return done
		}
	}
}
