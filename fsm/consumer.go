package fsm

import (
	"cmp"

	"warren/amqpwire"
	"warren/fsm/arguments"
	"warren/fsm/sorted"
)

type consumer struct {
	id        uint64
	tag       string
	channel   *channel
	queue     *queue
	autoAck   bool
	exclusive bool
	args      amqpwire.Table
	settings  arguments.Consumer

	prefetch  uint16
	unacked   int
	cancelled bool // Its channel may still hold its messages.

	// A consumer with credit stands in its queue's line, or in its channel's while that has no room.
	line   *sorted.List[turn]
	ticket uint64
}

// turn is a consumer's place in a list: by priority, then by ticket.
type turn struct {
	priority int64
	ticket   uint64
	consumer *consumer
}

func (t turn) Before(other turn) bool {
	return t.priority > other.priority || t.priority == other.priority && t.ticket < other.ticket
}

func (c *consumer) key() string { return c.tag }

func (c *consumer) turn(ticket uint64) turn { return turn{c.settings.Priority, ticket, c} }

func (m *Machine) consume(ch *channel, r *amqpwire.BasicConsume, replies bool) error {
	if ch.consumers.Get(r.ConsumerTag) != nil || r.ConsumerTag == "" {
		return amqpwire.Errorf(amqpwire.NotAllowed, "attempt to reuse consumer tag '%s'", r.ConsumerTag)
	}
	settings, err := arguments.ParseConsumer(ch.vhost.queueResource(r.Queue), r.Arguments)
	c := &consumer{
		tag: r.ConsumerTag, channel: ch, autoAck: r.NoAck, exclusive: r.Exclusive,
		args: nilIfEmpty(r.Arguments), settings: settings, prefetch: ch.prefetch,
	}
	if err := cmp.Or(m.admitConsumer(c, replies), err); err != nil {
		return err
	}
	var q *queue
	if replies {
		q, err = m.createReplyQueue(ch, r)
	} else {
		q, err = ch.requireQueue(r.Queue)
	}
	if err != nil {
		return err
	}
	if err := m.checkRead(ch, q); err != nil && m.replayed != nil { // Its node checked that before it had to wait.
		return err
	}
	if q.consumers.Len() > 0 && (r.Exclusive || q.consumers.First().consumer.exclusive) {
		if other := q.consumers.First().consumer.channel; other.closing || other.connection.isGoing() {
			return errHeld
		}
		return q.errInExclusiveUse()
	}
	if r.Exclusive && q.settings.SingleActiveConsumer {
		return q.errInExclusiveUse()
	}
	c.id, c.queue = m.nextSerial(), q
	c.attach()
	m.lineUp(c)
	m.touch(q)
	return nil
}

func (q *queue) errInExclusiveUse() error {
	return amqpwire.Errorf(amqpwire.AccessRefused, "%s in exclusive use", q.resource())
}

// admitConsumer favours a channel's first consumer, so that queues can drain.
func (m *Machine) admitConsumer(c *consumer, replies bool) error {
	memory, room := c.memory(), m.roomToDeclare
	if replies {
		memory += queueMemory
	}
	if c.channel.consumers.Len() == 0 {
		room = m.roomToDrain
	}
	return cmp.Or(checkArgumentSize(c.args), consumerLimit.check(c.channel.vhost.consumers), room(memory))
}

func (m *Machine) createReplyQueue(ch *channel, r *amqpwire.BasicConsume) (*queue, error) {
	switch {
	case !r.NoAck:
		return nil, amqpwire.Errorf(amqpwire.PreconditionFailed, "reply consumer cannot acknowledge")
	case ch.replyConsumer != nil || ch.vhost.replyQueues.Get(r.Queue) != nil:
		return nil, amqpwire.Errorf(amqpwire.PreconditionFailed, "reply consumer already set")
	}
	spec := queueSpec{name: r.Queue, kind: arguments.Classic, autoDelete: true}
	return m.startQueue(ch.vhost, &queue{queueSpec: spec, hidden: true}), nil
}

func (c *consumer) attach() {
	c.channel.vhost.consumers++
	c.channel.vhost.account.clients += c.memory()
	c.channel.consumers.Put(c.tag, c)
	c.queue.consumers.Insert(c.turn(c.id))
	if c.queue.hidden {
		c.channel.replyConsumer = c
	}
}

// cancel ends a consumer, and an auto-delete queue with its last.
func (m *Machine) cancel(c *consumer) {
	m.detach(c)
	if q := c.queue; q.autoDelete && !q.deleted && q.consumers.Len() == 0 {
		m.deleteQueue(q)
	}
}

func (m *Machine) detach(c *consumer) {
	q, ch := c.queue, c.channel
	c.cancelled = true
	c.leaveLine()
	ch.vhost.consumers--
	ch.consumers.Delete(c.tag)
	q.consumers.Remove(c.turn(c.id))
	m.account.clients -= c.memory()
	c.tag, c.args = "", nil // Its deliveries keep the rest.
	if ch.replyConsumer == c {
		ch.replyConsumer = nil
	}
	if q.active == c {
		q.active = nil
	}
	q.lastUsed = m.now
	m.touch(q)
}

func (c *consumer) hasCredit() bool {
	return c.autoAck || c.prefetch == 0 || c.unacked < int(c.prefetch)
}

// lineUp puts a consumer at the end of its queue's line, if it is in none and may take a message.
func (m *Machine) lineUp(c *consumer) {
	q := c.queue
	if c.line != nil || c.cancelled || c.channel.failed || !c.hasCredit() {
		return
	}
	if q.settings.SingleActiveConsumer && (q.active != c || q.outranked()) {
		return
	}
	m.joinLine(c, &q.line)
	if q.ready.Len() > 0 {
		m.touch(q)
	}
}

func (m *Machine) joinLine(c *consumer, line *sorted.List[turn]) {
	c.line, c.ticket = line, m.nextSerial()
	line.Insert(c.turn(c.ticket))
}

func (c *consumer) leaveLine() {
	switch {
	case c.line == nil:
	case c.line.First().consumer == c:
		c.line.DropFirst()
	default:
		c.line.Remove(c.turn(c.ticket))
	}
	c.line, c.ticket = nil, 0
}

// outranked reports whether a consumer of higher priority waits for the active one's place.
func (q *queue) outranked() bool { return q.consumers.First().priority > q.active.settings.Priority }

// elect keeps one consumer active. One that is outranked gets no more, and hands over when it
// has settled what it holds, so that two never work at once.
func (m *Machine) elect(q *queue) {
	if q.active != nil && q.outranked() {
		if q.active.leaveLine(); q.active.unacked == 0 {
			q.active = nil
		}
	}
	if q.active == nil && q.consumers.Len() > 0 {
		q.active = q.consumers.First().consumer
	}
	if q.active != nil {
		m.lineUp(q.active)
	}
}
