package fsm

import (
	"fmt"
	"io"
	"iter"
	"math/bits"

	"warren/amqpwire"
	"warren/fsm/access"
	"warren/fsm/backlog"
	"warren/fsm/codec"
	"warren/fsm/command"
	"warren/fsm/feature"
)

// Snapshot is the state at one moment, with references to messages but not their bodies. Any
// goroutine may use it while the machine goes on.
type Snapshot struct {
	coder *codec.Coder
	refs  backlog.Refs
}

// Snapshot takes time in proportion to the queues and channels, but shares messages and bindings.
func (m *Machine) Snapshot() *Snapshot {
	const queueBytes = 96 // Enough for most, as growing the buffer would double the pause.
	size := 0
	for v := range m.vhosts.All() {
		size += v.queues.Len() * queueBytes
	}
	s := &Snapshot{coder: codec.NewWriter(max(size, m.snapshotSize+m.snapshotSize/8))}
	(&stateCoder{Coder: s.coder, m: m, refs: &s.refs}).machine()
	m.snapshotSize = s.coder.Size()
	return s
}

// Encode writes the snapshot. Equal states give equal bytes.
func (s *Snapshot) Encode(w io.Writer) error { return s.coder.Flush(w) }

// Refs yields the messages that the snapshot needs, in no order and once per queue that has them.
func (s *Snapshot) Refs() iter.Seq[Ref] { return s.refs.All() }

// Restore reads what Snapshot.Encode wrote. It may read past the end of it.
func Restore(r io.Reader, bodies Bodies) (*Machine, error) {
	c := &stateCoder{Coder: codec.NewReader(r), m: New(bodies), refs: new(backlog.Refs), queues: make(map[uint64]*queue)}
	if c.machine(); c.Err() != nil {
		return nil, fmt.Errorf("restore a snapshot: %w", c.Err())
	}
	return c.m, nil
}

// stateCoder writes or reads the state. It leaves out what can be derived, and reading links each
// object in as the commands do. Writing must not change anything. Digests are of what it
// writes, so a collection that can grow goes through codec.Within or codec.List.
type stateCoder struct {
	*codec.Coder
	m      *Machine
	refs   *backlog.Refs
	queues map[uint64]*queue // Those read so far, by ID.

	lastArgs sharedArgs
}

func (c *stateCoder) machine() {
	m := c.m
	format, version := m.features.Version, m.features.Version
	codec.Int(c.Coder, &format)
	if codec.Int(c.Coder, &version); max(format, version) > feature.Latest {
		c.Fail(command.ErrNewerFormat)
		return
	}
	if c.Reading() {
		m.features = feature.Of(version)
	}
	c.uints(&m.openings, &m.serial)
	c.ints(&m.now, &m.wall, &m.liveBytes)
	c.counters(&m.counters)
	unchanging(c, &m.access, (*access.State).Marshal, access.Unmarshal)
	codec.Slice(c.Coder, &m.unroutable, func(u *Unroutable) {
		c.String(&u.VHost, &u.Exchange, &u.Key)
		c.uints(&u.Count)
		c.ints(&u.Last)
	})
	codec.Each(c.Coder, codec.Within(c.Coder, &m.vhosts), c.vhost)
	codec.Each(c.Coder, codec.Within(c.Coder, &m.epochs), c.epoch)
	codec.Each(c.Coder, codec.Within(c.Coder, &m.redrives), c.redrive)
	backlog.Note(c.refs, codec.List(c.Coder, &m.dying, codeDeadLetter), func(d deadLetter) Ref { return d.Ref })
	if c.hasWork() {
		c.budget()
		c.desk()
	}
	if c.Reading() && c.Err() == nil {
		m.reckonRestored()
	}
}

func (c *stateCoder) redrive(r *redrive) {
	c.uints(&r.id)
	c.address(&r.requester)
	c.uints(&r.sourceID, &r.limit, &r.cursor, &r.lastArrival, &r.Moved, &r.NoTarget, &r.Forbidden, &r.Full)
	c.String(&r.vhost, &r.source, &r.target, &r.user)
	c.timer(r)
	if c.Reading() {
		c.m.redrives.Put(r.id, r)
	}
}

func codeDeadLetter(c *codec.Coder, d, last *deadLetter) {
	d.Code(c, &last.Message)
	if c.Flag(d.departure != nil && last.departure != nil && *d.departure == *last.departure) {
		d.departure = last.departure
		return
	}
	if c.Reading() {
		d.departure = new(departure)
	}
	c.String(&d.vhost, &d.Queue, (*string)(&d.Reason))
	codec.Int(c, &d.Time)
	d.Onward.Code(c)
	c.Bool(&d.parks, &d.atLeastOnce)
	last.departure = d.departure
}

func (c *stateCoder) timer(s sleeper) {
	w := s.alarm()
	c.ints(&w.due)
	if c.uints(&w.serial); c.Reading() && w.serial != 0 {
		c.m.timers.Insert(timer{*w, s})
	}
}

// counters codes which are not zero, and then those. So a later version can add one.
func (c *stateCoder) counters(counters *Counters) {
	var used uint64
	for i, n := range counters {
		used |= min(n, 1) << i
	}
	if c.uints(&used); !c.found(used < 1<<counterKinds) {
		return
	}
	for ; used != 0; used &= used - 1 {
		c.uints(&counters[bits.TrailingZeros64(used)])
	}
}

func (c *stateCoder) table(t *amqpwire.Table) {
	if !c.Flag(len(*t) > 0) {
		return
	}
	marshalled(c, t,
		func(t amqpwire.Table) ([]byte, error) { return amqpwire.AppendTable(nil, t), nil },
		func(data []byte) (amqpwire.Table, error) { return amqpwire.RawTable(data).Decode() })
}

// marshalled codes a value that has an encoding of its own.
func marshalled[T any](c *stateCoder, v *T, marshal func(T) ([]byte, error), unmarshal func([]byte) (T, error)) {
	if !c.Reading() {
		data, err := marshal(*v)
		c.Fail(err)
		c.Bytes(data)
		return
	}
	read, err := unmarshal(c.Bytes(nil))
	if c.Fail(err); err == nil {
		*v = read
	}
}

func (c *stateCoder) ints(values ...*int64) {
	for _, v := range values {
		codec.Int(c.Coder, v)
	}
}

func (c *stateCoder) uints(values ...*uint64) {
	for _, v := range values {
		codec.Int(c.Coder, v)
	}
}

// found reports whether what was read refers to something that exists.
func (c *stateCoder) found(ok bool) bool {
	if !ok {
		c.Fail(codec.ErrCorrupt)
	}
	return c.Err() == nil
}
