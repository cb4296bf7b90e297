package fsm

import (
	"math"

	"warren/amqpwire"
	"warren/fsm/backlog"
	"warren/fsm/command"
	"warren/fsm/death"
)

// headRoom returns the most that properties may take on a connection. They cannot span frames.
func headRoom(conn *connection) int64 {
	if conn == nil || conn.info.GetFrameMax() == 0 {
		return math.MaxInt32
	}
	return int64(conn.info.GetFrameMax()) - amqpwire.ContentHeaderOverhead
}

// countHeadersBytes is the most that x-delivery-count and x-delay add, with a table to hold them.
const countHeadersBytes = 64

// parkOversized parks a message that a channel's frames cannot carry, and reports whether it has.
// Sending it would cost every such consumer its connection, for ever. From a queue that cannot
// park, the node leaves out the headers that the message has gained.
func (m *Machine) parkOversized(ch *channel, q *queue, message *backlog.Message) bool {
	head := int64(message.Ref.Size - message.BodySize)
	if head+countHeadersBytes+message.History.HeaderBytes(head) <= ch.headRoom {
		return false
	}
	if !m.features.ParksOversized || !q.mayPark() || m.propertyBytes(q, message) <= ch.headRoom {
		return false
	}
	m.depart(q, *message, departure{Event: death.Event{Reason: death.Oversized}, parks: true})
	return true
}

func (m *Machine) propertyBytes(q *queue, message *backlog.Message) int64 {
	var d Delivery
	var rendered command.Message
	d.describe(q, message)
	if stored, ok := m.read(message.Head()); ok {
		m.stop(d.Render(stored, &rendered))
	}
	m.effort.steps -= 2*objectCost + len(rendered.Properties)/64
	return int64(len(rendered.Properties))
}
