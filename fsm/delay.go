package fsm

import (
	"strconv"

	"warren/amqpwire"
	"warren/fsm/backlog"
	"warren/fsm/death"
)

const delayHeader = "x-delay"

// requestedDelay returns the x-delay header in milliseconds, or 0. Like the plugin, it also
// takes a float or a string of digits.
func requestedDelay(headers amqpwire.RawTable) int64 {
	value, ok := headers.Get(delayHeader)
	if !ok {
		return 0
	}
	if n, ok := value.Int(); ok {
		return n
	}
	var delay float64
	switch v := value.Decode().(type) {
	case string:
		n, _ := strconv.ParseInt(v, 10, 64)
		return n
	case float32:
		delay = float64(v)
	case float64:
		delay = v
	}
	if delay > 0 { // Processors disagree on the integer for a NaN or a float out of range.
		return int64(min(delay, 1<<62))
	}
	return 0
}

// delay keeps a message in a delayed exchange, which routes it when it is due.
func (m *Machine) delay(x *exchange, e *envelope) {
	due := m.now + e.delay()
	message := e.message()
	m.keep(x.vhost, &message.Slot)
	x.delayed.Add(message, due)
	m.reckonDelayed(x)
	m.schedule(x, due)
}

func (m *Machine) reckonDelayed(x *exchange) {
	charge(&m.account.messages, &x.charged, x.delayed.Memory())
}

func (x *exchange) wake(m *Machine) {
	defer m.reckonDelayed(x)
	for x.delayed.NextDue() <= m.now && m.effort.moves > 0 && m.effort.steps > 0 {
		if m.backlog() > m.moveRoom() && x.hasWaitlist() { // Not even another list would fit.
			m.poll(x, 0, 0)
			return
		}
		message := x.delayed.PopFirst()
		if message.Marks |= backlog.Delayed; !m.routeDue(x, &message) {
			return
		}
		h, wait := holdup{source: x.name, exchangeID: x.id, targetID: m.router.firstID()}, errUnfinished
		if x.vhost.findWaitlist(h) == nil {
			wait = m.release(x, message, h)
		}
		if wait != nil {
			m.waitlist(x.vhost, h, message, wait)
		}
		m.effort.moves -= readCost(message.Ref) + len(m.router.queues)
	}
	m.schedule(x, x.delayed.NextDue())
}

func (x *exchange) hasWaitlist() bool {
	for range x.vhost.waitlistsOf(x.name, x.id) {
		return true
	}
	return false
}

func (t *targets) firstID() uint64 {
	if len(t.queues) == 0 {
		return 0
	}
	return t.queues[0].id
}

// routeDue reports false if storage has failed.
func (m *Machine) routeDue(x *exchange, message *backlog.Message) bool {
	if !m.reopen(&m.envelope, message) {
		return false
	}
	m.route(x, &m.envelope)
	return true
}

func (m *Machine) releaseListed(x *exchange, message backlog.Message, from holdup) (wait error) {
	if !m.routeDue(x, &message) {
		return errUnfinished
	}
	m.effort.letters -= len(m.router.queues)
	return m.release(x, message, from)
}

// release gives a due message to what the router has found, or returns why it must wait.
func (m *Machine) release(x *exchange, message backlog.Message, from holdup) (wait error) {
	e := &m.envelope
	if wait = m.admitMove(x.vhost, e); wait != nil {
		return wait
	}
	switch m.discard(x.vhost, &message.Slot); {
	case m.router.count() == 0:
		m.parkUnroutable(x, e)
	case m.isWide():
		m.listFanOut(x.vhost, from, e)
	default:
		m.distribute(e, &m.router.targets, false)
	}
	return nil
}

// parkRefused keeps a message that a full queue has turned away, and whose publisher has long had
// the confirm. It counts as having died there, so that a redrive takes it back.
func (m *Machine) parkRefused(q *queue, e *envelope) {
	if q.mayPark() && !q.deadLettersRefusals() {
		m.parkOrList(q.vhost, e.message(), death.Event{Queue: q.name, Reason: death.MaxLength, Time: m.wall / 1000})
	}
}

// parkUnroutable keeps a due message that matches no binding, under the exchange's name.
func (m *Machine) parkUnroutable(x *exchange, e *envelope) {
	if m.noteUnroutable(x, e.RoutingKey); x.autoDelete {
		m.countExchange(DroppedUnroutable, x)
		return
	}
	m.parkOrList(x.vhost, e.message(), death.Event{Queue: x.name, Reason: death.Unroutable})
}
