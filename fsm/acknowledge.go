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

// outstanding is a delivery that is not settled.
type outstanding struct {
	tag uint64
	backlog.Message
	queue     *queue
	consumer  *consumer // Nil after basic.get.
	timeoutAt int64     // Log time, or 0.
	autoAck   bool
	outcome   outcome // What an open transaction holds for it.
}

func (d outstanding) Before(other outstanding) bool { return d.tag < other.tag }

func (d *outstanding) countIn(ch *channel) {
	d.queue.unacked.Add(&d.Slot)
	if d.consumer != nil && !d.autoAck {
		d.consumer.unacked++
		ch.prefetched++
	}
}

func settles(id amqpwire.MethodID) bool {
	return id == amqpwire.BasicAckID || id == amqpwire.BasicNackID || id == amqpwire.BasicRejectID
}

// decodeSettlement decodes an ack, nack or reject into structs that it reuses.
func (s *step) decodeSettlement(id amqpwire.MethodID, payload []byte) (tag uint64, multiple bool, o outcome, err error) {
	switch id {
	case amqpwire.BasicAckID:
		err = amqpwire.DecodeMethod(payload, &s.ack)
		return s.ack.DeliveryTag, s.ack.Multiple, acked, err
	case amqpwire.BasicNackID:
		if err = amqpwire.DecodeMethod(payload, &s.nack); s.nack.Requeue {
			return s.nack.DeliveryTag, s.nack.Multiple, returned, err
		}
		return s.nack.DeliveryTag, s.nack.Multiple, rejected, err
	}
	if err = amqpwire.DecodeMethod(payload, &s.reject); s.reject.Requeue {
		return s.reject.DeliveryTag, false, failed, err
	}
	return s.reject.DeliveryTag, false, rejected, err
}

// acknowledge applies an ack, nack or reject.
func (m *Machine) acknowledge(ch *channel, id amqpwire.MethodID, payload []byte) error {
	tag, multiple, o, err := m.decodeSettlement(id, payload)
	if err != nil {
		return err
	}
	if o != acked {
		m.budget.earn(Ref{})
	}
	switch {
	case multiple && tag == 0:
		tag = ch.lastTag
	case ch.unacked.Len() > 0 && ch.unacked.First().tag == tag:
	case multiple:
		if _, ok := ch.unacked.Find(outstanding{tag: tag}); !ok {
			return unknownTag(tag)
		}
	default:
		d, ok := ch.unacked.Remove(outstanding{tag: tag})
		if !ok {
			return unknownTag(tag)
		}
		m.decide(ch, &d, o)
		return nil
	}
	for ch.unacked.Len() > 0 && ch.unacked.First().tag <= tag {
		m.decide(ch, ch.unacked.First(), o)
		ch.unacked.DropFirst()
	}
	return nil
}

func unknownTag(tag uint64) error {
	return amqpwire.Errorf(amqpwire.PreconditionFailed, "unknown delivery tag %d", tag)
}

// decide settles a delivery, now or at the commit.
func (m *Machine) decide(ch *channel, d *outstanding, o outcome) {
	if ch.mode != transactional {
		m.conclude(ch, d, o)
		return
	}
	held := *d
	held.outcome = o
	ch.uncommitted.Insert(held)
}

func (m *Machine) recover(ch *channel) {
	for ch.unacked.Len() > 0 {
		m.conclude(ch, ch.unacked.First(), returned)
		ch.unacked.DropFirst()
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
	case o == acked || q.deleted:
		m.liveBytes -= int64(d.Ref.Size)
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
	if waits := o == failed && s.Retry.AfterFailure || o == returned && s.Retry.AfterReturn; !waits {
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

// wake closes a channel whose consumer is overdue. It takes the messages back at once, since a
// client that is stuck may not answer the close either.
func (ch *channel) wake(m *Machine) {
	if ch.timeouts.Len() == 0 {
		return
	}
	first := ch.timeouts.First()
	if first.due > m.now {
		m.schedule(ch, first.due)
		return
	}
	if !ch.failed {
		m.failChannel(ch, amqpwire.Errorf(amqpwire.PreconditionFailed,
			"delivery acknowledgement on channel %d timed out. Timeout value used: %d ms. "+
				"This timeout value can be configured, see consumers doc guide to learn more", ch.number, first.allowed), 0)
	}
	m.loseChannel(ch)
}
