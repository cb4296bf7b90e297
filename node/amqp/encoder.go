package amqp

import (
	"bytes"
	"errors"
	"sync/atomic"

	"warren/amqpwire"
	"warren/cluster"
	"warren/fsm"
	"warren/fsm/command"
	"warren/node/allowance"
	"warren/node/buffers"
	"warren/node/replica"
)

const (
	// Frames gather in a buffer of up to maxWriteBuffer, or less while memory is short.
	minWriteBuffer, maxWriteBuffer = 8 << 10, 256 << 10
	// frameRoom is usually enough for the frames of an output, beside its stored message.
	frameRoom = 384
)

// encoder turns output into frames, and writes them in few calls. While it waits for the client
// it holds only its buffer: a message that is loaded would keep a whole entry of the log in memory.
type encoder struct {
	conn     *connection
	frameMax int

	frames    []byte
	reportDue []*channel // Those whose progress the state machine must hear of after the write.
	broken    bool

	buffer     allowance.Meter
	bufferSize atomic.Int64 // For others to read.
	pace       allowance.Pace

	// Reused for each message.
	message command.Message
	deliver amqpwire.BasicDeliver
	ack     amqpwire.BasicAck
}

func (e *encoder) write(chunks *chunk) {
	wanted := 0
	for c := chunks; c != nil && wanted < maxWriteBuffer; c = c.next {
		for i := range c.length {
			wanted += c.outputs[i].size()
		}
	}
	e.frames = buffers.Grow(nil, e.buffer.Share.BufferSize(buffers.Size(min(wanted, maxWriteBuffer)), minWriteBuffer))
	e.charge()
	for c := chunks; c != nil; c = c.next {
		for i := 0; i < c.length && !e.broken; i++ {
			out := &c.outputs[i]
			if out.size() > e.room() {
				e.flush()
				e.reportWritten()
			}
			if !e.broken {
				e.encode(out)
			}
		}
	}
	e.flush()
	e.reportWritten()
	buffers.Release(e.frames)
	e.frames = nil
	e.charge()
}

func (out *output) size() int { return frameRoom + int(out.delivery.Ref.Size) }

func (e *encoder) room() int { return cap(e.frames) - len(e.frames) }

func (e *encoder) charge() {
	e.buffer.Set(cap(e.frames))
	e.bufferSize.Store(int64(cap(e.frames)))
}

func (e *encoder) flush() {
	e.message = command.Message{}
	if len(e.frames) > 0 && !e.broken {
		e.charge() // Large properties make the buffer grow.
		e.pace.Begin()
		n, err := e.conn.socket.Write(e.frames)
		if e.pace.End(n); err != nil {
			e.fail(err)
		}
	}
	e.frames = e.frames[:0]
}

func (e *encoder) fail(err error) {
	e.broken = true
	e.conn.lose(err)
}

func (e *encoder) reportWritten() {
	if len(e.reportDue) == 0 {
		return
	}
	commands := buffers.Grow(nil, 32*len(e.reportDue))
	for _, ch := range e.reportDue {
		ch.reported, ch.reportDue = ch.written.Load()&^closedBit, false
		commands = command.AppendNumber(commands, command.Written, ch.handle, ch.reported)
	}
	clear(e.reportDue)
	e.reportDue = e.reportDue[:0]
	e.conn.source.Submit(commands)
}

func (e *encoder) encode(out *output) {
	ch := out.ch
	if ch == nil {
		if method, ok := out.detail.(amqpwire.Method); ok {
			e.method(uint16(out.count), method)
		} else {
			e.frames = amqpwire.AppendHeartbeat(e.frames)
		}
		return
	}
	switch out.kind {
	case fsm.Deliver:
		e.delivery(ch, &out.delivery, out.count)
	case fsm.Confirm:
		ch.confirmed += uint64(out.count)
		e.ack = amqpwire.BasicAck{DeliveryTag: ch.confirmed, Multiple: out.count > 1}
		e.method(ch.number, &e.ack)
	case fsm.Nack:
		ch.confirmed += uint64(out.count)
		e.method(ch.number, &amqpwire.BasicNack{DeliveryTag: ch.confirmed, Multiple: out.count > 1})
	case fsm.Return:
		m := out.detail.(*command.Message)
		e.content(ch.number, m, replica.Body{}, &amqpwire.BasicReturn{
			ReplyCode: amqpwire.NoRoute, ReplyText: "NO_ROUTE",
			Exchange: string(m.Exchange), RoutingKey: string(m.RoutingKey),
		})
	case fsm.Reply:
		method := out.detail.(amqpwire.Method)
		if method.ID() != amqpwire.BasicCancelID || e.conn.client.can("consumer_cancel_notify") {
			e.method(ch.number, method)
		}
	case fsm.Fail:
		if f := out.detail.(*fsm.Failure); !ch.endsConnection(f) {
			ch.logFailure(f)
			e.method(ch.number, &amqpwire.ChannelClose{
				ReplyCode: f.Err.Code, ReplyText: f.Err.Text, ClassID: f.Cause.Class(), MethodID: f.Cause.Method(),
			})
		}
	case fsm.Closed:
		if ch.owesCloseOk && !e.conn.blocking.voided.Load() {
			e.method(ch.number, &amqpwire.ChannelCloseOk{})
		}
	}
}

func (e *encoder) delivery(ch *channel, d *fsm.Delivery, remaining uint32) {
	if ch.closed() {
		return
	}
	m := &e.message
	body, err := e.conn.server.Replica.Open(d, m)
	// A message is reclaimed only once it has died, as when its queue is deleted.
	gone := errors.Is(err, cluster.ErrReclaimed)
	if err != nil && !gone {
		e.conn.cancel(internalError(err))
		ch.close(false) // Or a later delivery would count this one as written.
		return
	}
	if !ch.claim(d.Tag) {
		return
	}
	if !ch.reportDue && (d.AutoAck || d.Tag-ch.reported >= command.DeliveryWindow/4) {
		ch.reportDue, e.reportDue = true, append(e.reportDue, ch)
	}
	switch get := d.Consumer == ""; {
	case get && gone:
		e.method(ch.number, &amqpwire.BasicGetEmpty{})
	case get:
		e.content(ch.number, m, body, &amqpwire.BasicGetOk{
			DeliveryTag: d.Tag, Redelivered: d.Redelivered, MessageCount: remaining,
			Exchange: string(m.Exchange), RoutingKey: string(m.RoutingKey),
		})
	case !gone:
		e.deliver = amqpwire.BasicDeliver{
			ConsumerTag: d.Consumer, DeliveryTag: d.Tag, Redelivered: d.Redelivered,
			Exchange: reuse(e.deliver.Exchange, m.Exchange), RoutingKey: reuse(e.deliver.RoutingKey, m.RoutingKey),
		}
		e.content(ch.number, m, body, &e.deliver)
	}
}

// reuse returns b as a string, without allocating if it equals s.
func reuse(s string, b []byte) string {
	if s == string(b) {
		return s
	}
	return string(b)
}

func (e *encoder) method(channel uint16, m amqpwire.Method) {
	e.frames = amqpwire.AppendMethodFrame(e.frames, channel, m)
}

// content writes a message whose body is stored, or if nothing is, is all in m.
func (e *encoder) content(channel uint16, m *command.Message, stored replica.Body, method amqpwire.Method) {
	size := max(stored.Len(), len(m.Body))
	e.method(channel, method)
	e.frames = amqpwire.AppendContentHeader(e.frames, channel, m.Properties, size)
	switch {
	case size == len(m.Body) && size <= e.pieceSize() && size+amqpwire.FrameOverhead <= e.room():
		e.bodyFrame(channel, m.Body)
	case stored.Len() > 0:
		e.pieces(channel, size, stored.Next)
	default:
		body := bytes.NewBuffer(m.Body)
		e.pieces(channel, size, func(n int) ([]byte, error) { return body.Next(n), nil })
	}
}

func (e *encoder) pieceSize() int { return min(e.frameMax, cap(e.frames)) - amqpwire.FrameOverhead }

// pieces writes a body that takes several frames, and loads each only once there is room for it.
func (e *encoder) pieces(channel uint16, size int, next func(n int) ([]byte, error)) {
	for size > 0 && !e.broken {
		n := min(size, e.pieceSize())
		if n+amqpwire.FrameOverhead > e.room() {
			e.flush()
		}
		piece, err := next(n)
		if err != nil {
			e.fail(internalError(err)) // Nothing can follow half a message.
			return
		}
		e.bodyFrame(channel, piece)
		size -= n
	}
}

func (e *encoder) bodyFrame(channel uint16, piece []byte) {
	if len(piece) > 0 {
		e.frames = amqpwire.AppendFrame(e.frames, amqpwire.Frame{Type: amqpwire.FrameBody, Channel: channel, Payload: piece})
	}
}

func internalError(err error) error {
	return amqpwire.Errorf(amqpwire.InternalError, "cannot read a message: %v", err)
}
