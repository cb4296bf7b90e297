package fsm

import (
	"warren/fsm/arguments"
	"warren/fsm/backlog"
	"warren/fsm/death"
	"warren/fsm/sorted"
)

// touch has the queue served before the next command.
func (m *Machine) touch(q *queue) {
	if !q.touched {
		q.touched = true
		m.touched = append(m.touched, q)
	}
}

// serve delivers what a queue's consumers can take, drops what it may not keep, and sets its timer.
func (m *Machine) serve(q *queue) {
	if ch := m.holder(q); ch != nil {
		m.awaitHolder(q, ch)
	} else if !q.deleted {
		m.dispatch(q)
	}
	m.reckon(q)
}

func (m *Machine) dispatch(q *queue) {
	if q.settings.SingleActiveConsumer {
		m.elect(q)
	}
	if m.expire(q) {
		for q.ready.Len() > 0 {
			c := m.nextConsumer(q)
			if c == nil || !m.effort.spend(1) {
				break
			}
			var message backlog.Message
			q.ready.TakeFirst(&message)
			m.deliverTo(c, &message)
		}
	}
	for q.overflows() && m.effort.moves > 0 {
		m.dieInBulk(q, q.ready.PopFirst(), death.MaxLength)
	}
	m.schedule(q, q.nextDue())
}

// expire reports whether it has removed every expired message, for which the effort may not last.
func (m *Machine) expire(q *queue) bool {
	for q.ready.NextExpiry() <= m.now {
		if m.effort.moves <= 0 {
			return false
		}
		m.effort.moves -= searchCost
		m.dieInBulk(q, q.ready.PopExpired(), death.Expired)
	}
	return true
}

func (q *queue) overflows() bool {
	return q.settings.Exceeded(q.ready.Totals.Messages, q.ready.Totals.BodyBytes) &&
		q.settings.Overflow == arguments.DropHead
}

// nextConsumer returns the consumer whose turn it is, or nil. Those whose channel has no room
// step aside only when their turn comes, so a channel's filling up costs nothing per consumer.
func (m *Machine) nextConsumer(q *queue) *consumer {
	for q.line.Len() > 0 {
		c := q.line.First().consumer
		if c.channel.hasRoom(c.autoAck) && (m.deliveriesAreFew() || m.awaitRoomToDeliver(c.channel)) {
			return c
		}
		if !m.effort.spend(2 * searchCost) {
			break
		}
		c.leaveLine()
		m.joinLine(c, c.waitingLine())
	}
	return nil
}

// awaitRoomToDeliver has a channel look again later if there is none.
func (m *Machine) awaitRoomToDeliver(ch *channel) bool {
	ok := m.roomToDeliver(ch)
	if !ok {
		m.poll(ch, 0, 0)
	}
	return ok
}

func (c *consumer) waitingLine() *sorted.List[turn] {
	if c.autoAck {
		return &c.channel.waitingAutoAck
	}
	return &c.channel.waiting
}

// deliverTo gives a message to a consumer, which goes to the end of the line.
func (m *Machine) deliverTo(c *consumer, message *backlog.Message) {
	q := c.queue
	if m.deliver(c.channel, q, c, c.autoAck, message) == nil {
		return
	}
	if c.line == &q.line && q.line.Len() == 1 && c.hasCredit() {
		return
	}
	if c.leaveLine(); c.hasCredit() {
		m.joinLine(c, &q.line)
	}
}

// makeRoom has the channel's waiting consumers looked at before the next command.
func (m *Machine) makeRoom(ch *channel) {
	if !ch.resumed && ch.waiting.Len()+ch.waitingAutoAck.Len() > 0 {
		ch.resumed = true
		m.resumed = append(m.resumed, ch)
	}
}

// resume serves waiting consumers one message each before any queue may take the rest of the
// room, so that a flooded queue starves no other on its channel.
func (m *Machine) resume(ch *channel) {
	ch.resumed = false
	for c := m.nextWaiting(ch); c != nil; c = m.nextWaiting(ch) {
		if !m.effort.spend(searchCost) {
			m.schedule(ch, m.now)
			return
		}
		q := c.queue
		if q.ready.Len() == 0 || m.holder(q) != nil || !m.expire(q) || q.ready.Len() == 0 {
			c.leaveLine()
			m.lineUp(c)
			continue
		}
		message := q.ready.PopFirst()
		m.deliverTo(c, &message)
		m.touch(q)
	}
}

// nextWaiting returns the first waiting consumer that the channel has room for, or nil.
func (m *Machine) nextWaiting(ch *channel) *consumer {
	var next *turn
	if ch.waiting.Len() > 0 && ch.hasRoom(false) && m.awaitRoomToDeliver(ch) {
		next = ch.waiting.First()
	}
	if ch.waitingAutoAck.Len() > 0 && ch.hasRoom(true) && m.awaitRoomToDeliver(ch) && (next == nil || ch.waitingAutoAck.First().Before(*next)) {
		next = ch.waitingAutoAck.First()
	}
	if next == nil {
		return nil
	}
	return next.consumer
}

// deliver sends a message on a channel: to a consumer or, with none, in answer to basic.get. It
// returns nil if it has parked the message instead.
func (m *Machine) deliver(ch *channel, q *queue, c *consumer, autoAck bool, message *backlog.Message) *Effect {
	var bare, parked bool
	if ch.mayNotFit(message) {
		if bare, parked = m.fit(ch, q, message); parked {
			return nil
		}
	}
	ch.lastTag++
	deliveries := &ch.unacked
	if autoAck {
		deliveries = &ch.unwritten
	}
	d := deliveries.Extend()
	d.tag, d.Message, d.queue, d.consumer, d.autoAck = ch.lastTag, *message, q, c, autoAck
	if d.countIn(ch); !autoAck {
		m.startTimeout(ch, d)
	}

	m.out = append(m.out, Effect{})
	e := &m.out[len(m.out)-1]
	e.To, e.Kind = ch.address, Deliver
	e.Delivery.describe(q, message)
	e.Delivery.Tag, e.Delivery.AutoAck, e.Delivery.bare = d.tag, autoAck, bare

	counter := Got
	if c != nil {
		counter, e.Delivery.Consumer = Delivered, c.tag
	}
	if autoAck {
		counter++
	}
	m.count(counter, ch, q)
	if e.Delivery.Redelivered {
		m.count(Redelivered, ch, q)
	}
	return e
}
