package fsm

import (
	"cmp"

	"warren/amqpwire"
	"warren/fsm/arguments"
	"warren/fsm/backlog"
	"warren/fsm/death"
)

// outcome is how a delivery ends.
type outcome uint8

const (
	acked    outcome = iota
	rejected         // By a nack or reject without requeue.
	returned         // Requeued by a nack or a recover.
	failed           // Requeued by a reject, or because its channel closed.
	unseen           // It never left the node.
)

// cost is the effort of ending one delivery.
func (o outcome) cost() int {
	if o == acked {
		return 1
	}
	return 1 + searchCost
}

// outstanding is a delivery that is not settled.
type outstanding struct {
	tag uint64
	backlog.Message
	queue     *queue
	consumer  *consumer // Nil after basic.get.
	timeoutAt int64     // Log time, or 0.
	autoAck   bool
}

func (d outstanding) Before(other outstanding) bool { return d.tag < other.tag }

func (d *outstanding) countIn(ch *channel) {
	d.queue.unacked.Add(&d.Slot)
	ch.vhost.account.deliveries += d.memory()
	if d.consumer != nil && !d.autoAck {
		d.consumer.unacked++
		ch.prefetched++
	}
}

func settles(id amqpwire.MethodID) bool {
	return id == amqpwire.BasicAckID || id == amqpwire.BasicNackID || id == amqpwire.BasicRejectID
}

// settlement is an ack, nack or reject.
type settlement struct {
	tag      uint64
	multiple bool
	outcome  outcome
}

func (s settlement) Before(other settlement) bool { return s.tag < other.tag }

// decodeSettlement decodes into structs that it reuses.
func (s *step) decodeSettlement(id amqpwire.MethodID, payload []byte) (settlement, error) {
	switch id {
	case amqpwire.BasicAckID:
		err := amqpwire.DecodeMethod(payload, &s.ack)
		return settlement{s.ack.DeliveryTag, s.ack.Multiple, acked}, err
	case amqpwire.BasicNackID:
		err := amqpwire.DecodeMethod(payload, &s.nack)
		if s.nack.Requeue {
			return settlement{s.nack.DeliveryTag, s.nack.Multiple, returned}, err
		}
		return settlement{s.nack.DeliveryTag, s.nack.Multiple, rejected}, err
	}
	err := amqpwire.DecodeMethod(payload, &s.reject)
	if s.reject.Requeue {
		return settlement{s.reject.DeliveryTag, false, failed}, err
	}
	return settlement{s.reject.DeliveryTag, false, rejected}, err
}

// acknowledge applies an ack, nack or reject, or notes it for the commit.
func (m *Machine) acknowledge(ch *channel, id amqpwire.MethodID, payload []byte) error {
	s, err := m.decodeSettlement(id, payload)
	switch {
	case err != nil:
		return err
	case s.multiple && s.tag == 0:
		s.tag = m.lastKnownTag(ch)
		if d, ok := ch.unackedAfter(ch.uncommitted.through); !ok || d.tag > s.tag {
			return m.settled(ch, true)
		}
	case !ch.holds(s.tag) || ch.uncommitted.covers(s.tag):
		return amqpwire.Errorf(amqpwire.PreconditionFailed, "unknown delivery tag %d", s.tag)
	}
	if ch.mode == transactional {
		ch.uncommitted.add(s)
		return nil
	}
	return m.settled(ch, m.carryOut(ch, s))
}

// lastKnownTag is how far a command that speaks of all deliveries reaches. One that has waited must
// not cover those made since.
func (m *Machine) lastKnownTag(ch *channel) uint64 {
	if m.replayed != nil {
		return ch.heardAt
	}
	return ch.lastTag
}

// holds reports whether a delivery is unacknowledged.
func (ch *channel) holds(tag uint64) bool {
	if ch.unacked.Len() > 0 && ch.unacked.First().tag == tag {
		return true
	}
	_, ok := ch.unacked.Find(outstanding{tag: tag})
	return ok
}

func (ch *channel) unackedAfter(tag uint64) (outstanding, bool) {
	return ch.unacked.Seek(outstanding{tag: tag + 1})
}

// carryOut ends the deliveries of a settlement that acknowledge has checked, and reports whether it
// has finished. The one that it names goes last, so the check holds again if it has not.
func (m *Machine) carryOut(ch *channel, s settlement) bool {
	if s.outcome != acked {
		m.effort.earn(Ref{})
	}
	if !s.multiple && ch.unacked.First().tag != s.tag {
		d, _ := ch.unacked.Remove(outstanding{tag: s.tag})
		m.effort.steps -= searchCost
		m.conclude(ch, &d, s.outcome)
		return true
	}
	for ch.unacked.Len() > 0 && ch.unacked.First().tag <= s.tag {
		if !m.effort.spend(s.outcome.cost()) {
			return false
		}
		m.conclude(ch, ch.unacked.First(), s.outcome)
		ch.unacked.DropFirst()
	}
	return true
}

// recover requeues the deliveries that the open transaction, if any, has not settled.
func (m *Machine) recover(ch *channel) error {
	last := m.lastKnownTag(ch)
	for d, ok := ch.unackedAfter(ch.uncommitted.through); ok && d.tag <= last; d, ok = ch.unackedAfter(d.tag) {
		if !m.effort.spend(returned.cost() + searchCost) {
			return m.settled(ch, false)
		}
		if !ch.uncommitted.covers(d.tag) {
			ch.unacked.Remove(d)
			m.conclude(ch, &d, returned)
		}
		ch.passOver(d.tag)
	}
	ch.passOver(last)
	return m.settled(ch, true)
}

// passOver spares the next recover the deliveries that a transaction has settled, up to a tag.
func (ch *channel) passOver(tag uint64) {
	if ch.mode == transactional {
		ch.uncommitted.through = max(ch.uncommitted.through, tag)
	}
}

func (m *Machine) markWritten(ch *channel, tag uint64) {
	ch.written = max(ch.written, min(tag, ch.lastTag))
	for ch.unwritten.Len() > 0 && ch.unwritten.First().tag <= ch.written {
		m.conclude(ch, ch.unwritten.First(), acked)
		ch.unwritten.DropFirst()
	}
	m.makeRoom(ch)
}

// conclude ends a delivery, which the caller takes off its list.
func (m *Machine) conclude(ch *channel, d *outstanding, o outcome) {
	q := d.queue
	q.unacked.Subtract(&d.Slot)
	m.account.deliveries -= d.memory()
	if d.timeoutAt != 0 {
		ch.timeouts.Remove(ackTimeout{due: d.timeoutAt, tag: d.tag})
	}
	if c := d.consumer; c != nil && !d.autoAck {
		c.unacked--
		ch.prefetched--
		if c.line == nil {
			m.lineUp(c)
		}
		if c.unacked == 0 && q.active == c {
			m.touch(q)
		}
		m.makeRoom(ch)
	}
	if o == acked && !d.autoAck {
		m.count(Acked, ch, q)
	}
	switch {
	case q.deleted:
		m.discard(ch.vhost, &d.Slot)
		m.reckon(q)
	case o == acked:
		m.discard(ch.vhost, &d.Slot)
	case o == rejected:
		m.die(q, d.Message, death.Rejected)
	default:
		m.requeue(q, d.Message, o)
	}
}

// requeue puts a message back in its place, at once or after its retry delay.
func (m *Machine) requeue(q *queue, message backlog.Message, o outcome) {
	s := q.settings
	if o != unseen {
		message.Marks = message.Marks.Returned()
		if s.DeliveryLimit != arguments.None && int64(message.Marks.Returns()) > s.DeliveryLimit {
			m.die(q, message, death.DeliveryLimit)
			return
		}
	}
	m.touch(q)
	// A message takes more memory while it waits. Waiting for that could keep the queue from draining.
	if waits := o == failed && s.Retry.AfterFailure || o == returned && s.Retry.AfterReturn; !waits || m.backlog() > m.moveRoom() {
		q.ready.Add(&message)
		return
	}
	if q.retrying == nil {
		q.retrying = new(backlog.Waiting)
	}
	due := m.now + s.Retry.Delay(message.Marks.Returns())
	q.retrying.Add(message, min(due, cmp.Or(message.Deadline, due)))
}

// ackTimeout is when a delivery that is still unsettled closes its channel.
type ackTimeout struct {
	due     int64
	tag     uint64
	allowed int64 // Milliseconds.
}

func (t ackTimeout) Before(other ackTimeout) bool {
	return t.due < other.due || t.due == other.due && t.tag < other.tag
}

func (m *Machine) startTimeout(ch *channel, d *outstanding) {
	allowed := d.queue.settings.ConsumerTimeout
	if d.consumer != nil && d.consumer.settings.Timeout != arguments.None {
		allowed = d.consumer.settings.Timeout
	}
	if allowed != arguments.None {
		d.timeoutAt = m.now + allowed
		ch.timeouts.Insert(ackTimeout{d.timeoutAt, d.tag, allowed})
		m.schedule(ch, d.timeoutAt)
	}
}

func (ch *channel) wake(m *Machine) {
	if ch.closing {
		m.releaseChannel(ch)
		return
	}
	m.makeRoom(ch)
	m.checkTimeout(ch)
}

// checkTimeout closes a channel whose consumer is overdue. It takes the messages back at once,
// since a client that is stuck may not answer the close either.
func (m *Machine) checkTimeout(ch *channel) {
	if ch.timeouts.Len() == 0 {
		return
	}
	first := ch.timeouts.First()
	if first.due > m.now {
		m.schedule(ch, first.due)
		return
	}
	if !ch.failed {
		m.interrupt(ch, amqpwire.Errorf(amqpwire.PreconditionFailed,
			"delivery acknowledgement on channel %d timed out. Timeout value used: %d ms. "+
				"This timeout value can be configured, see consumers doc guide to learn more", ch.number, first.allowed), 0)
	}
	m.loseChannel(ch)
}
