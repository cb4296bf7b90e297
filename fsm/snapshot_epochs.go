package fsm

import (
	"google.golang.org/protobuf/proto"

	"warren/fsm/arguments"
	"warren/fsm/backlog"
	"warren/fsm/codec"
	"warren/fsm/command"
	"warren/fsm/sorted"
	"warren/proto/commandpb"
)

func (c *stateCoder) epoch(e *epoch) {
	c.uints((*uint64)(&e.Epoch), &e.Sequence, &e.Partial)
	c.String(&e.NodeID, &e.NodeName, &e.Alarm)
	if codec.Int(c.Coder, &e.MaxVersion); c.Reading() {
		c.m.epochs.Put(e.Epoch, e)
	}
	codec.Each(c.Coder, codec.Within(c.Coder, &e.connections), func(conn *connection) { c.connection(e, conn) })
	codec.Each(c.Coder, codec.Within(c.Coder, &e.channels), func(ch *channel) { c.channel(e, ch) })
	if c.hasWork() {
		c.epochWork(e)
	}
}

func (c *stateCoder) connection(e *epoch, conn *connection) {
	codec.Int(c.Coder, &conn.address.Handle)
	c.ints(&conn.openedAt)
	if c.Bool(&conn.failed); c.hasWork() {
		c.Bool(&conn.closing)
	}
	marshalled(c, &conn.info,
		func(info *commandpb.Connection) ([]byte, error) { return proto.Marshal(info) },
		func(data []byte) (*commandpb.Connection, error) {
			info := new(commandpb.Connection)
			return info, proto.Unmarshal(data, info)
		})
	if c.Reading() {
		conn.address.Epoch, conn.epoch, conn.vhost = e.Epoch, e, c.m.vhosts.Get(conn.info.GetVhost())
		if !c.found(conn.vhost != nil) {
			return
		}
		c.m.addConnection(conn)
	}
	codec.Each(c.Coder, codec.Within(c.Coder, &conn.exclusive), func(q *queue) {
		if c.queueID(&q); c.Reading() && c.Err() == nil {
			q.owner = conn
			conn.exclusive.Insert(q)
		}
	})
}

// queueID codes a reference to a queue that exists.
func (c *stateCoder) queueID(q **queue) {
	var id uint64
	if !c.Reading() {
		id = (*q).id
	}
	if c.uints(&id); c.Reading() {
		*q = c.queues[id]
		c.found(*q != nil)
	}
}

func (c *stateCoder) channel(e *epoch, ch *channel) {
	var connection command.Handle
	var vhost string
	if ch.connection != nil {
		connection = ch.connection.address.Handle
	}
	if ch.vhost != nil {
		vhost = ch.vhost.name
	}
	codec.Int(c.Coder, &ch.address.Handle)
	codec.Int(c.Coder, &connection)
	c.String(&vhost)
	codec.Int(c.Coder, &ch.number)
	codec.Int(c.Coder, &ch.mode)
	codec.Int(c.Coder, &ch.prefetch)
	codec.Int(c.Coder, &ch.globalPrefetch)
	c.Bool(&ch.failed)
	c.uints(&ch.lastTag, &ch.written)
	c.counters(&ch.counters)
	c.timer(ch)
	if c.Reading() {
		ch.address.Epoch, ch.epoch, ch.vhost = e.Epoch, e, c.m.vhosts.Get(vhost)
		if connection != 0 {
			ch.connection = e.connections.Get(connection)
		}
		if !c.found(ch.vhost != nil && (connection == 0 || ch.connection != nil)) {
			return
		}
		c.m.addChannel(ch)
	}
	codec.Each(c.Coder, codec.Within(c.Coder, &ch.consumers), func(con *consumer) { c.consumer(ch, con) })
	c.deliveries(ch)
	c.uints(&ch.uncommitted.through)
	codec.List(c.Coder, &ch.uncommitted.settlements, func(c *codec.Coder, s, last *settlement) {
		codec.Delta(c, &s.tag, &last.tag)
		c.Bool(&s.multiple)
		codec.Int(c, &s.outcome)
	})
	if c.hasWork() {
		c.channelWork(ch)
	}
}

func (c *stateCoder) consumer(ch *channel, con *consumer) {
	c.uints(&con.id, &con.ticket)
	c.String(&con.tag)
	c.Bool(&con.autoAck, &con.exclusive)
	c.table(&con.args)
	codec.Int(c.Coder, &con.prefetch)
	if c.queueID(&con.queue); c.Err() != nil {
		return
	}
	q := con.queue
	active, waiting := c.Flag(q.active == con), c.Flag(con.line != nil && con.line != &q.line)
	if !c.Reading() {
		return
	}
	con.channel = ch
	con.settings, _ = arguments.ParseConsumer(q.resource(), con.args) // Checked when it started.
	if con.attach(); active {
		q.active = con
	}
	if con.ticket == 0 {
		return
	}
	if con.line = &q.line; waiting {
		con.line = con.waitingLine()
	}
	con.line.Insert(con.turn(con.ticket))
}

// deliverySeries is what coding a delivery knows of the one before.
type deliverySeries struct {
	outstanding
	queueID, consumerID uint64
}

func (c *stateCoder) deliveries(ch *channel) {
	var link func(d *outstanding, queueID, consumerID uint64)
	if c.Reading() {
		link = c.linker(ch)
	}
	code := func(c *codec.Coder, d *outstanding, last *deliverySeries) {
		codec.Delta(c, &d.tag, &last.tag)
		d.Code(c, &last.Message)
		codec.Delta(c, &d.timeoutAt, &last.timeoutAt)
		c.Bool(&d.autoAck)
		var queueID, consumerID uint64 // These never change, so the encoding goroutine may read them.
		if d.queue != nil {
			queueID = d.queue.id
		}
		if d.consumer != nil {
			consumerID = d.consumer.id
		}
		codec.Delta(c, &queueID, &last.queueID)
		if codec.Delta(c, &consumerID, &last.consumerID); link != nil {
			link(d, queueID, consumerID)
		}
	}
	for _, list := range [...]*sorted.List[outstanding]{&ch.unacked, &ch.unwritten} {
		backlog.Note(c.refs, codec.List(c.Coder, list, code), func(d outstanding) Ref { return d.Ref })
	}
	codec.List(c.Coder, &ch.timeouts, func(c *codec.Coder, t, last *ackTimeout) {
		codec.Delta(c, &t.due, &last.due)
		codec.Delta(c, &t.tag, &last.tag)
		codec.Delta(c, &t.allowed, &last.allowed)
	})
}

// linker returns a function that ties a delivery to its queue and consumer, or to stand-ins for
// those that are gone.
func (c *stateCoder) linker(ch *channel) func(d *outstanding, queueID, consumerID uint64) {
	consumers := make(map[uint64]*consumer, ch.consumers.Len())
	for con := range ch.consumers.All() {
		consumers[con.id] = con
	}
	return func(d *outstanding, queueID, consumerID uint64) {
		d.queue = c.queueOrShell(ch.vhost, queueID)
		if d.consumer = consumers[consumerID]; d.consumer == nil && consumerID != 0 {
			d.consumer = &consumer{id: consumerID, channel: ch, queue: d.queue, cancelled: true}
			consumers[consumerID] = d.consumer
		}
		d.countIn(ch)
		if ch.vhost.held.Add(&d.Slot); d.queue.deleted {
			c.m.reckon(d.queue)
		}
	}
}
