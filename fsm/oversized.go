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

func (ch *channel) mayNotFit(message *backlog.Message) bool {
	return message.History != nil || int64(message.Ref.Size-message.BodySize)+countHeadersBytes > ch.headRoom
}

// fit returns how a message can go out on a channel, or parks one that its frames cannot carry.
// Sending that would cost every such consumer its connection, for ever. A queue that cannot park
// sends it bare, without the headers that it has gained.
func (m *Machine) fit(ch *channel, q *queue, message *backlog.Message) (bare, parked bool) {
	head := int64(message.Ref.Size - message.BodySize)
	if head+countHeadersBytes+message.History.HeaderBytes(head) <= ch.headRoom {
		return false, false
	}
	if !m.features.ParksOversized || m.propertyBytes(q, message) <= ch.headRoom {
		return false, false
	}
	if !q.mayPark() {
		return true, false
	}
	m.depart(q, *message, departure{Event: death.Event{Reason: death.Oversized}, parks: true})
	return false, true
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
