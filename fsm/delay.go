package fsm

import (
	"strconv"

	"warren/amqpwire"
	"warren/fsm/arguments"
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
	m.liveBytes += int64(e.ref.Size)
	x.delayed.Add(e.message(), due)
	m.schedule(x, due)
}

func (x *exchange) wake(m *Machine) {
	e := &m.envelope
	for x.delayed.NextDue() <= m.now && m.budget.moves > 0 {
		message := x.delayed.PopFirst()
		m.liveBytes -= int64(message.Ref.Size)
		if message.Marks |= backlog.Delayed; !m.reopen(e, &message) {
			return
		}
		if m.route(x, e) {
			m.distribute(e, false)
		} else {
			m.parkUnroutable(x, e)
		}
		m.budget.moves -= readCost(message.Ref) + len(m.router.queues)
	}
	m.schedule(x, x.delayed.NextDue())
}

// parkRefused keeps a due message that a full queue has turned away, since its publisher has
// long had the confirm. It counts as having died there, so that a redrive takes it back.
func (m *Machine) parkRefused(q *queue, e *envelope) {
	if q.mayPark() && !q.deadLettersRefusals() {
		event := death.Event{Queue: q.name, Reason: death.MaxLength, Time: m.wall / 1000}
		refused := *e
		refused.history, refused.ttl = m.historyAfter(e.history, event), arguments.None
		m.park(q.vhost, &refused, event)
	}
}

// parkUnroutable keeps a due message that matches no binding, under the exchange's name.
func (m *Machine) parkUnroutable(x *exchange, e *envelope) {
	if m.noteUnroutable(x, e.RoutingKey); x.autoDelete {
		m.countExchange(DroppedUnroutable, x)
		return
	}
	m.park(x.vhost, e, death.Event{Queue: x.name, Reason: "unroutable"})
}
