package fsm

import (
	"crypto/sha256"
	"iter"

	"warren/fsm/backlog"
	"warren/fsm/codec"
	"warren/proto/commandpb"
)

// Digest stands for a part of the state. Replicas that have applied the same entries have equal ones.
type Digest [sha256.Size]byte

// Excerpt is the cluster's totals and a stretch of the rest of the state, as a snapshot would
// encode them. Any goroutine may use it while the machine goes on.
type Excerpt struct {
	coder *codec.Coder
}

// Excerpt takes time in proportion to the room that it is given, whatever the size of the state.
// Like Snapshot, it needs the machine to itself.
func (m *Machine) Excerpt(part *commandpb.Compare) Excerpt {
	coder := codec.NewWindow(part.GetFrom(), int(part.GetRoom()))
	(&stateCoder{Coder: coder, m: m, refs: new(backlog.Refs)}).machine()
	return Excerpt{coder}
}

// Next returns where the following excerpt starts, which is empty if this one reached the end.
func (e Excerpt) Next() []uint64 { return e.coder.Next() }

// Digest encodes the excerpt's messages and bindings, and hashes it all.
func (e Excerpt) Digest() (Digest, error) {
	hash := sha256.New()
	err := e.coder.Flush(hash)
	return Digest(hash.Sum(nil)), err
}

// compare leaves the work to the node, which knows whether anybody is there to compare with.
func (m *Machine) compare(part *commandpb.Compare) {
	if m.features.Digests {
		m.emit(Effect{Kind: Notice, Detail: part})
	}
}

func (c *stateCoder) queuesOf(v *vhost) iter.Seq[*queue] {
	if c.Windowed() {
		return codec.Within(c.Coder, &v.queues)
	}
	return fetchedAhead(v.queues.Values())
}

// unchanging is marshalled for a value that is replaced and never changed, which lets the work
// wait until the machine has gone on.
func unchanging[T any](c *stateCoder, v *T, marshal func(T) ([]byte, error), unmarshal func([]byte) (T, error)) {
	if c.Reading() {
		marshalled(c, v, marshal, unmarshal)
		return
	}
	value := *v
	c.BytesLater(func() ([]byte, error) { return marshal(value) })
}
