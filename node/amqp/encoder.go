package amqp

import (
	"errors"

	"warren/amqpwire"
	"warren/cluster"
	"warren/fsm"
	"warren/fsm/command"
	"warren/node/buffers"
)

// writeSize is how many bytes of frames gather before they go to the socket.
const writeSize = 240 << 10

// encoder turns output into frames, and writes them in few calls.
type encoder struct {
	conn     *connection
	frameMax int

	frames    []byte
	reportDue []*channel // Those whose progress the state machine must hear of after the write.
	broken    bool

	// Reused for each message.
	message command.Message
	deliver amqpwire.BasicDeliver
	ack     amqpwire.BasicAck
}

func (e *encoder) write(outputs []output) {
	e.frames = buffers.Grow(nil, min(len(outputs)*outputSize, writeSize))
	for i := 0; i < len(outputs) && !e.broken; i++ {
		e.encode(&outputs[i])
		if len(e.frames) >= writeSize || i == len(outputs)-1 {
			e.flush()
			e.reportWritten()
		}
	}
	buffers.Release(e.frames)
	e.frames, e.message = nil, command.Message{}
}

func (e *encoder) flush() {
	if len(e.frames) > 0 && !e.broken {
		if _, err := e.conn.socket.Write(e.frames); err != nil {
			e.broken = true
			e.conn.cancel(err)
		}
	}
	e.frames = e.frames[:0]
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
		if method, ok := out.Detail.(amqpwire.Method); ok {
			e.method(uint16(out.Count), method)
		} else {
			e.frames = amqpwire.AppendHeartbeat(e.frames)
		}
		return
	}
	switch out.Kind {
	case fsm.Deliver:
		e.delivery(ch, &out.Delivery, out.Count)
	case fsm.Confirm:
		ch.confirmed += uint64(out.Count)
		e.ack = amqpwire.BasicAck{DeliveryTag: ch.confirmed, Multiple: out.Count > 1}
		e.method(ch.number, &e.ack)
	case fsm.Nack:
		ch.confirmed += uint64(out.Count)
		e.method(ch.number, &amqpwire.BasicNack{DeliveryTag: ch.confirmed, Multiple: out.Count > 1})
	case fsm.Return:
		m := out.Detail.(*command.Message)
		e.content(ch.number, m, &amqpwire.BasicReturn{
			ReplyCode: amqpwire.NoRoute, ReplyText: "NO_ROUTE",
			Exchange: string(m.Exchange), RoutingKey: string(m.RoutingKey),
		})
	case fsm.Reply:
		method := out.Detail.(amqpwire.Method)
		if method.ID() != amqpwire.BasicCancelID || e.conn.client.can("consumer_cancel_notify") {
			e.method(ch.number, method)
		}
	case fsm.Fail:
		if f := out.Detail.(*fsm.Failure); !ch.endsConnection(f) {
			ch.logFailure(f)
			e.method(ch.number, &amqpwire.ChannelClose{
				ReplyCode: f.Err.Code, ReplyText: f.Err.Text, ClassID: f.Cause.Class(), MethodID: f.Cause.Method(),
			})
		}
	case fsm.Closed:
		if ch.owesCloseOk {
			e.method(ch.number, &amqpwire.ChannelCloseOk{})
		}
	}
}

func (e *encoder) delivery(ch *channel, d *fsm.Delivery, remaining uint32) {
	if ch.closed() {
		return
	}
	m := &e.message
	err := e.conn.server.Replica.Load(d, m)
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
		e.content(ch.number, m, &amqpwire.BasicGetOk{
			DeliveryTag: d.Tag, Redelivered: d.Redelivered, MessageCount: remaining,
			Exchange: string(m.Exchange), RoutingKey: string(m.RoutingKey),
		})
	case !gone:
		e.deliver = amqpwire.BasicDeliver{
			ConsumerTag: d.Consumer, DeliveryTag: d.Tag, Redelivered: d.Redelivered,
			Exchange: reuse(e.deliver.Exchange, m.Exchange), RoutingKey: reuse(e.deliver.RoutingKey, m.RoutingKey),
		}
		e.content(ch.number, m, &e.deliver)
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

// content writes a large body in pieces, so that a client that does not read holds no copy of it.
func (e *encoder) content(channel uint16, m *command.Message, method amqpwire.Method) {
	const methodRoom = 1 << 10
	e.frames = buffers.Grow(e.frames, methodRoom+len(m.Properties)+min(len(m.Body), writeSize))
	e.method(channel, method)
	e.frames = amqpwire.AppendContentHeader(e.frames, channel, m.Properties, len(m.Body))
	for body := m.Body; len(body) > 0; {
		if len(e.frames) >= writeSize {
			e.flush()
		}
		e.frames, body = amqpwire.AppendBodyFrame(e.frames, channel, e.frameMax, body)
	}
}

func internalError(err error) error {
	return amqpwire.Errorf(amqpwire.InternalError, "cannot read a message: %v", err)
}
