package amqp

import (
	"warren/amqpwire"
	"warren/fsm/access"
	"warren/fsm/command"
	"warren/node/allowance"
	"warren/node/buffers"
	"warren/node/intake"
	"warren/node/permit"
	"warren/node/replica"
)

// incoming is the message that a channel is receiving.
type incoming struct {
	awaits  amqpwire.FrameType // Zero between messages.
	method  amqpwire.BasicPublish
	missing int // Bytes of the body.

	// The Publish command as far as it has arrived: in head until room is reserved, then in parcel.
	head   []byte
	parcel replica.Parcel
	room   allowance.Lot

	// The state under which the channel was last allowed to publish to allowedExchange.
	allowedBy       *access.State
	allowedExchange string
}

const (
	// usualHead is the size of the buffer that a connection keeps for its next message.
	usualHead = 512
	// maxHeadBytes is what a connection's unfinished messages may take without reserving room.
	maxHeadBytes = 16 << 10
)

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
	const lengths = 32 // More than a command and a message spend on theirs.
	head := buffers.Grow(c.spareHead, lengths+len(m.Exchange)+len(m.RoutingKey)+len(m.MoreKeys)+len(m.Properties))
	in.head, c.spareHead = command.AppendPublish(head, ch.handle, flags, m, int(size)), nil
	m.Properties, m.MoreKeys = nil, nil // They may be large, or point into the read buffer.
	in.awaits, in.missing = amqpwire.FrameBody, int(size)
	switch c.headBytes += cap(in.head); {
	case size == 0:
		return ch.handleBody(nil)
	case c.headBytes > maxHeadBytes:
		return ch.reserveMessage()
	}
	return nil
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

// handleBody reserves nothing for a body that comes in one piece, as the read buffer has paid for it.
func (ch *channel) handleBody(piece []byte) error {
	in := &ch.incoming
	switch {
	case len(piece) > in.missing:
		return amqpwire.Errorf(amqpwire.FrameError, "content body is %d bytes longer than its header says", len(piece)-in.missing)
	case in.head != nil && len(piece) == in.missing:
		return ch.finishMessage(ch.stage(in.head, piece))
	case in.head != nil:
		if err := ch.reserveMessage(); err != nil {
			return err
		}
	}
	in.parcel.Commands = append(in.parcel.Commands, piece...)
	if in.missing -= len(piece); in.missing > 0 {
		return nil
	}
	ch.conn.heldBytes -= in.room.Size
	parcel, room := in.parcel, in.room
	in.parcel, in.room = replica.Parcel{}, allowance.Lot{}
	defer ch.conn.room.release(&room)
	return ch.finishMessage(ch.stageParcel(parcel, &room))
}

// reserveMessage waits for room for the whole of a message, so that one that is begun can be finished.
func (ch *channel) reserveMessage() (err error) {
	c, in := ch.conn, &ch.incoming
	size := len(in.head) + in.missing
	cost := replica.ParcelCost(size)
	if err := c.hold(cost); err != nil {
		return err
	}
	if in.room, err = c.reserve(c.server.shareFor(size), cost); err != nil {
		c.heldBytes -= cost
		return err
	}
	in.parcel = replica.NewParcel(size)
	in.parcel.Commands = append(in.parcel.Commands, in.head...)
	ch.dropHead()
	return nil
}

// finishMessage follows the staging of a message, and passes on how that went.
func (ch *channel) finishMessage(staged error) error {
	ch.endContent()
	return staged
}

func (ch *channel) dropHead() {
	c, in := ch.conn, &ch.incoming
	c.headBytes -= cap(in.head)
	if c.spareHead == nil && cap(in.head) <= usualHead {
		c.spareHead = in.head[:0]
	} else {
		buffers.Release(in.head)
	}
	in.head = nil
}

func (ch *channel) endContent() {
	c, in := ch.conn, &ch.incoming
	if in.awaits == 0 {
		return
	}
	c.awaited.messages--
	in.awaits = 0
	ch.dropHead()
	if in.room.Size > 0 {
		c.heldBytes -= in.room.Size
		c.room.release(&in.room)
		in.parcel.Discard()
		in.parcel = replica.Parcel{}
	}
}
