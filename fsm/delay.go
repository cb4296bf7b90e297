package fsm

import (
	"strconv"

	"warren/amqpwire"
	"warren/fsm/backlog"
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
		if m.router.route(x, e) {
			m.distribute(e, false)
		} else {
			m.noteUnroutable(x, e.RoutingKey)
			m.countExchange(DroppedUnroutable, x)
		}
		m.budget.moves -= readCost(message.Ref) + len(m.router.queues)
	}
	m.schedule(x, x.delayed.NextDue())
}
