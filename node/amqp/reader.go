package amqp

import (
	"cmp"
	"errors"
	"time"

	"warren/amqpwire"
	"warren/fsm/command"
	"warren/node/buffers"
	"warren/proto/commandpb"
)

// nextFrame returns the next frame. Commands gather for as long as frames are at hand, and are
// submitted together before the socket is read again, or once they would fill a batch.
func (c *connection) nextFrame() (amqpwire.Frame, error) {
	if c.published && len(c.commands) > c.source.BatchBytes() {
		if err := c.pause(); err != nil {
			return amqpwire.Frame{}, err
		}
	}
	for {
		frame, ok, err := c.inlet.next()
		if ok || err != nil {
			return frame, err
		}
		if err := c.pause(); err != nil {
			return frame, err
		}
		if err := cmp.Or(c.fitReadBuffer(), c.awaited.check(), c.readUntil(c.readDeadline())); err != nil {
			return frame, err
		}
		if err := c.read(); err != nil {
			return frame, cmp.Or(c.awaited.check(), err)
		}
	}
}

// pause submits what has gathered, and waits until there is room for more.
func (c *connection) pause() error {
	c.submit()
	return c.awaitRoom()
}

// readFrame is nextFrame for the handshake and the farewell, which set their own deadlines.
func (c *connection) readFrame() (amqpwire.Frame, error) {
	for {
		frame, ok, err := c.inlet.next()
		if ok || err != nil {
			return frame, err
		}
		if err := c.fitReadBuffer(); err != nil {
			return frame, err
		}
		if err := c.read(); err != nil {
			return frame, err
		}
	}
}

func (c *connection) read() error {
	c.room.beginWait()
	n, err := c.inlet.read(c.socket)
	c.room.endWait(n)
	return err
}

// readDeadline allows two missed heartbeats, counted from now so that no time is held against a
// client while the node does not read.
func (c *connection) readDeadline() time.Time {
	deadline := c.awaited.deadline()
	if c.client.heartbeat > 0 {
		if silent := time.Now().Add(2 * c.client.heartbeat); deadline.IsZero() || silent.Before(deadline) {
			return silent
		}
	}
	return deadline
}

func (c *connection) add(cmd command.Command) {
	c.commands = cmd.Append(buffers.Grow(c.commands, cmd.MaxSize()))
}

func (c *connection) submit() {
	c.source.Relay(c.commands)
	c.commands = nil
}

func (c *connection) handleFrame(frame amqpwire.Frame) error {
	if frame.Type == amqpwire.FrameHeartbeat {
		if frame.Channel != 0 {
			return amqpwire.Errorf(amqpwire.UnexpectedFrame, "heartbeat frame on channel %d", frame.Channel)
		}
		return nil
	}
	var id amqpwire.MethodID
	if frame.Type == amqpwire.FrameMethod {
		var err error
		if id, err = amqpwire.PeekMethod(frame.Payload); err != nil {
			return err
		}
		if err := c.awaitResume(); err != nil {
			return err
		}
	}
	ch := c.channels[frame.Channel]
	cause := id
	if ch != nil && ch.incoming.awaits != 0 {
		cause = amqpwire.BasicPublishID
	}
	var err error
	switch {
	case frame.Channel == 0:
		err = c.handleOnRoot(frame)
	case ch == nil:
		err = c.openChannel(frame, id)
	default:
		err = ch.handleFrame(frame, id)
	}
	if err == nil {
		return nil
	}
	return c.blame(ch, cause, err)
}

// blame fails the channel for a soft error, and otherwise returns what closes the connection.
func (c *connection) blame(ch *channel, cause amqpwire.MethodID, err error) error {
	e, ok := errors.AsType[*amqpwire.Error](err)
	switch {
	case !ok || c.ctx.Err() != nil:
		return err
	case ch == nil || e.Code.ClosesConnection():
		return closeError{e, cause}
	}
	return ch.fail(e, cause)
}

func (c *connection) handleOnRoot(frame amqpwire.Frame) error {
	if frame.Type != amqpwire.FrameMethod {
		return amqpwire.Errorf(amqpwire.UnexpectedFrame, "content frame on channel 0")
	}
	method, err := amqpwire.ParseMethod(frame.Payload)
	if err != nil {
		return err
	}
	switch method.(type) {
	case *amqpwire.ConnectionClose:
		return errClosedByClient
	case *amqpwire.ConnectionUpdateSecret:
		return amqpwire.Errorf(amqpwire.NotAllowed, "a password cannot be updated on an open connection")
	case *amqpwire.ConnectionBlocked, *amqpwire.ConnectionUnblocked:
		return nil
	}
	return amqpwire.Errorf(amqpwire.ChannelError, "unexpected method in connection state running")
}

func (c *connection) openChannel(frame amqpwire.Frame, id amqpwire.MethodID) (err error) {
	switch {
	case id == amqpwire.ChannelCloseOkID:
		return nil // Both sides closed the channel at once.
	case frame.Type != amqpwire.FrameMethod:
		return errExpectedMethod
	case id != amqpwire.ChannelOpenID:
		_, err := amqpwire.ParseMethod(frame.Payload)
		return cmp.Or[error](err, amqpwire.Errorf(amqpwire.ChannelError, "expected 'channel.open'"))
	case len(c.channels) >= int(c.client.channelMax):
		return amqpwire.Errorf(amqpwire.NotAllowed,
			"number of channels opened (%d) has reached the negotiated channel_max (%d)", len(c.channels), c.client.channelMax)
	}
	if err := c.claimChannel(); err != nil {
		return err
	}
	ch := c.newChannel(frame.Channel)
	c.channels[ch.number] = ch
	c.commands, err = command.AppendProto(c.commands, command.OpenChannel, ch.handle,
		&commandpb.Channel{Connection: uint64(c.root.handle), Number: uint32(ch.number)})
	return err
}
