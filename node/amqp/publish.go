package amqp

import (
	"warren/amqpwire"
	"warren/fsm/access"
	"warren/fsm/command"
	"warren/node/buffers"
	"warren/node/intake"
	"warren/node/permit"
)

// incoming is the message that a channel is receiving.
type incoming struct {
	awaits  amqpwire.FrameType // Zero between messages.
	method  amqpwire.BasicPublish
	command []byte // The Publish command, as far as it has arrived.
	missing int    // Bytes of the body.
	held    int    // What counts towards the connection's heldBytes.

	// The state under which the channel was last allowed to publish to allowedExchange.
	allowedBy       *access.State
	allowedExchange string
}

// maxKeptHead is the largest buffer that a channel keeps for its next message.
const maxKeptHead = 1 << 10

func (ch *channel) beginPublish(payload []byte) error {
	c, in := ch.conn, &ch.incoming
	if err := amqpwire.DecodeMethod(payload, &in.method); err != nil {
		return err
	}
	if in.method.Immediate {
		return amqpwire.Errorf(amqpwire.NotImplemented, "immediate=true")
	}
	if err := c.awaitNoAlarm(); err != nil {
		return err
	}
	in.awaits = amqpwire.FrameHeader
	c.published, c.awaited.progressed = true, true
	c.awaited.messages++
	return nil
}

func (ch *channel) handleContent(frame amqpwire.Frame) error {
	ch.conn.awaited.progressed = true
	switch awaits := ch.incoming.awaits; {
	case frame.Type == awaits && awaits == amqpwire.FrameHeader:
		return ch.handleHeader(frame.Payload)
	case frame.Type == awaits:
		return ch.handleBody(frame.Payload)
	case awaits == amqpwire.FrameHeader:
		return amqpwire.Errorf(amqpwire.UnexpectedFrame,
			"expected content header for class 60, got non content header frame instead")
	}
	return amqpwire.Errorf(amqpwire.UnexpectedFrame, "expected content body, got non content body frame instead")
}

func (ch *channel) handleHeader(payload []byte) error {
	c, in := ch.conn, &ch.incoming
	size, rawProperties, err := amqpwire.ParseContentHeader(payload)
	if err != nil {
		return err
	}
	if err := intake.CheckSize(size, c.server.MaxMessageSize); err != nil {
		return err
	}
	m := &c.publishing
	*m = command.Message{
		Exchange:   append(m.Exchange[:0], in.method.Exchange...),
		RoutingKey: append(m.RoutingKey[:0], in.method.RoutingKey...),
		Properties: rawProperties,
	}
	if err := ch.checkMessage(m); err != nil {
		return err
	}
	var flags command.Flags
	if in.method.Mandatory {
		flags = command.Mandatory
	}
	in.command = command.AppendPublish(in.command[:0], ch.handle, flags, m, int(size))
	m.Properties = nil // It points into the read buffer.
	in.awaits, in.missing = amqpwire.FrameBody, int(size)
	return ch.handleBody(nil)
}

func (ch *channel) checkMessage(m *command.Message) error {
	c := ch.conn
	state := c.server.Replica.Access()
	properties, err := intake.Check(m, c.client.user, func() bool { return state.HasTag(c.client.user, access.Impersonator) })
	if err != nil {
		return err
	}
	if err := ch.checkPermission(state, m.MoreKeys); err != nil {
		return err
	}
	return ch.addressReplies(m, &properties)
}

func (ch *channel) checkPermission(state *access.State, moreKeys command.Keys) error {
	who, in := &ch.conn.client, &ch.incoming
	exchange := in.method.Exchange
	if in.allowedBy == state && in.allowedExchange == exchange {
		return nil
	}
	if err := permit.Publish(state, who.user, who.vhost, exchange, in.method.RoutingKey); err != nil {
		return err
	}
	if !state.HasTopicRules(who.user, who.vhost, exchange) {
		in.allowedBy, in.allowedExchange = state, exchange
		return nil
	}
	for key := range moreKeys.All() {
		if err := permit.Publish(state, who.user, who.vhost, exchange, string(key)); err != nil {
			return err
		}
	}
	return nil
}

// handleBody keeps only what has arrived, never what the header has promised.
func (ch *channel) handleBody(piece []byte) error {
	in := &ch.incoming
	switch in.missing -= len(piece); {
	case in.missing < 0:
		return amqpwire.Errorf(amqpwire.FrameError, "content body is %d bytes longer than its header says", -in.missing)
	case in.missing > 0:
		more := len(in.command) + len(piece) - in.held
		if err := ch.conn.hold(more); err != nil {
			return err
		}
		in.held += more
		in.command = append(buffers.Grow(in.command, len(piece)), piece...)
		return nil
	}
	ch.conn.heldBytes, in.held = ch.conn.heldBytes-in.held, 0
	err := ch.stage(in.command, piece)
	ch.endContent()
	return err
}

func (ch *channel) endContent() {
	c, in := ch.conn, &ch.incoming
	if in.awaits == 0 {
		return
	}
	c.awaited.messages--
	c.heldBytes -= in.held
	in.awaits, in.held = 0, 0
	if cap(in.command) > maxKeptHead {
		buffers.Release(in.command)
		in.command = nil
	}
}
