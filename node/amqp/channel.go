package amqp

import (
	"log/slog"
	"strings"
	"sync/atomic"

	"warren/amqpwire"
	"warren/fsm"
	"warren/fsm/command"
	"warren/proto/commandpb"
)

// channel is the node's side of an AMQP channel. The rest of it is replicated state.
type channel struct {
	conn   *connection
	number uint16
	handle command.Handle

	// written holds the last delivery tag given to the socket, and the closed bit. One word, so
	// that a close names exactly what the client may have seen, whatever the writer is doing.
	written     atomic.Uint64
	owesCloseOk bool // Set before the close is submitted, and read once it is applied.

	// The reader's.
	failing   bool
	lastQueue string // The one that an empty name stands for.
	replies   *directReplies
	incoming  incoming
	tx        *transaction

	// The writer's.
	confirmed uint64
	reported  uint64 // The last tag in a Written command.
	reportDue bool
}

const closedBit = 1 << 63

func (c *connection) newChannel(number uint16) *channel {
	ch := &channel{conn: c, number: number}
	ch.handle = c.session.Register(ch)
	return ch
}

func (ch *channel) closed() bool { return ch.written.Load()&closedBit != 0 }

// claim reports whether a delivery may be written, and if so counts it as seen.
func (ch *channel) claim(tag uint64) bool {
	last := ch.written.Load()
	return last&closedBit == 0 && ch.written.CompareAndSwap(last, tag)
}

// close stops deliveries and closes the channel in the state machine. Any goroutine may call it;
// it reports whether this call was the first.
func (ch *channel) close(byClient bool) bool {
	last := ch.written.Or(closedBit)
	if last&closedBit != 0 {
		return false
	}
	ch.owesCloseOk = byClient
	ch.conn.source.Submit(command.AppendNumber(nil, command.CloseChannel, ch.handle, last))
	return true
}

// Receive implements replica.Receiver.
func (ch *channel) Receive(effects []fsm.Effect) (needsFlush bool) {
	return ch.conn.writer.enqueue(ch, effects)
}

// Flush implements replica.Receiver.
func (ch *channel) Flush() {
	ch.conn.source.Answered()
	ch.conn.writer.flush()
}

// react does the part of an effect that cannot wait its turn at the writer, which a client that
// never reads has stuck. The writer's lock keeps what the reader sends in response behind it.
func (ch *channel) react(e *fsm.Effect) {
	switch {
	case e.Kind == fsm.Fail:
		if f := e.Detail.(*fsm.Failure); ch.endsConnection(f) {
			ch.conn.blocking.voided.Store(true)
			ch.conn.cancel(closeError{f.Err, f.Cause})
		} else {
			ch.close(false)
		}
	case e.Kind == fsm.Closed && ch.number == 0:
		close(ch.conn.released)
	case e.Kind == fsm.Pause:
		ch.conn.paused(e)
	case e.Kind == fsm.Resume:
		ch.conn.resumed()
	}
}

func (ch *channel) endsConnection(f *fsm.Failure) bool {
	return ch.number == 0 || f.Err.Code.ClosesConnection()
}

func (ch *channel) logFailure(f *fsm.Failure) {
	c := ch.conn
	if f.Err.Code == amqpwire.NotFound && (f.Cause == amqpwire.QueueDeclareID || f.Cause == amqpwire.ExchangeDeclareID) {
		return // A passive declare is how clients ask whether something exists.
	}
	c.server.Mistakes.Log(slog.LevelWarn, "channel closed",
		"client", c.socket.RemoteAddr(), "user", c.client.user, "channel", ch.number, "reason", f.Err)
}

func (ch *channel) handleFrame(frame amqpwire.Frame, id amqpwire.MethodID) error {
	switch {
	case ch.failing || ch.closed():
		ch.discardUnfinished()
		if id == amqpwire.ChannelCloseID || id == amqpwire.ChannelCloseOkID {
			ch.forget(id == amqpwire.ChannelCloseID)
		}
		return nil
	case ch.incoming.awaits != 0:
		return ch.handleContent(frame)
	case frame.Type != amqpwire.FrameMethod:
		return errExpectedMethod
	}
	return ch.handleMethod(id, frame.Payload)
}

// forget frees the channel's number, after the client's close or its answer to the server's.
func (ch *channel) forget(answer bool) {
	c := ch.conn
	ch.discardUnfinished()
	delete(c.channels, ch.number)
	c.releaseChannel()
	c.submit()
	if !ch.close(answer) && answer {
		c.writer.send(ch.number, &amqpwire.ChannelCloseOk{})
	}
}

// fail has the state machine fail the channel, so that the error follows all earlier answers.
func (ch *channel) fail(e *amqpwire.Error, cause amqpwire.MethodID) (err error) {
	ch.failing = true
	ch.discardUnfinished()
	c := ch.conn
	c.commands, err = command.AppendProto(c.commands, command.FailChannel, ch.handle, &commandpb.Failure{
		Code: uint32(e.Code), Text: strings.ToValidUTF8(e.Text, "\uFFFD"), Cause: uint32(cause),
	})
	return err
}

func (ch *channel) discardUnfinished() {
	ch.endContent()
	if ch.tx != nil {
		ch.clearTransaction()
	}
}
