package amqpclient

import (
	"errors"
	"fmt"

	"warren/amqpwire"
)

// Handler holds a channel's callbacks, any of which may be nil. They run on the connection's
// reading goroutine, where they may send and flush but not Call.
type Handler struct {
	// Deliver gets the messages of consumers and of basic.get, valid until it returns.
	Deliver func(*Delivery)
	// Confirm gets the broker's acks and nacks.
	Confirm func(tag uint64, multiple, ack bool)
	// Idle runs after a burst of frames, before the connection waits for more.
	Idle func()
}

// Delivery is a message from the broker.
type Delivery struct {
	amqpwire.BasicDeliver
	Properties []byte // Encoded.
	Body       []byte
}

// Channel is a channel of a connection, and lasts as long as it.
type Channel struct {
	*Conn
	number  uint16
	handler Handler
	replies chan amqpwire.Method

	// The rest belongs to readLoop.
	busy      bool
	expected  amqpwire.FrameType
	delivery  Delivery
	getOk     *amqpwire.BasicGetOk // Set if the delivery answers a get.
	bodySize  uint64
	assembled []byte // A body that comes in several frames.
	ack       amqpwire.BasicAck
}

// Open opens a channel.
func (c *Conn) Open(handler Handler) (*Channel, error) {
	number := int(c.opened.Add(1))
	if number > c.channelMax {
		return nil, fmt.Errorf("%s allows only %d channels on a connection", c.address, c.channelMax)
	}
	ch := &Channel{
		Conn: c, number: uint16(number), handler: handler,
		replies: make(chan amqpwire.Method, 1), expected: amqpwire.FrameMethod,
	}
	c.channels.Store(ch.number, ch)
	if err := ch.Do(&amqpwire.ChannelOpen{}); err != nil {
		return nil, err
	}
	return ch, nil
}

// Send buffers a method that has no reply.
func (ch *Channel) Send(m amqpwire.Method) { ch.send(ch.number, m) }

// Publish buffers a message, and writes the buffer if that fills it.
func (ch *Channel) Publish(m *amqpwire.BasicPublish, properties, body []byte) error {
	ch.writing.Lock()
	defer ch.writing.Unlock()
	ch.out = amqpwire.AppendMethodFrame(ch.out, ch.number, m)
	ch.out = amqpwire.AppendContent(ch.out, ch.number, ch.frameMax, properties, body)
	if len(ch.out) < FlushSize {
		return nil
	}
	return ch.flushLocked()
}

// Call sends a method and returns its reply. A channel takes one call at a time.
func (ch *Channel) Call(m amqpwire.Method) (amqpwire.Method, error) {
	ch.Send(m)
	if err := ch.Flush(); err != nil {
		return nil, err
	}
	select {
	case reply := <-ch.replies:
		return reply, nil
	case <-ch.ctx.Done():
		return nil, ch.Err()
	}
}

// Do calls each method in turn, and drops the replies.
func (ch *Channel) Do(methods ...amqpwire.Method) error {
	for _, m := range methods {
		if _, err := ch.Call(m); err != nil {
			return err
		}
	}
	return nil
}

func (ch *Channel) handle(frame amqpwire.Frame) error {
	if frame.Type != ch.expected {
		return fmt.Errorf("channel %d: got a frame of type %d in place of %d", ch.number, frame.Type, ch.expected)
	}
	switch frame.Type {
	case amqpwire.FrameHeader:
		return ch.handleHeader(frame.Payload)
	case amqpwire.FrameBody:
		return ch.handleBody(frame.Payload)
	}
	switch id, _ := amqpwire.PeekMethod(frame.Payload); id {
	case amqpwire.BasicDeliverID:
		ch.expected = amqpwire.FrameHeader
		return amqpwire.DecodeMethod(frame.Payload, &ch.delivery.BasicDeliver)
	case amqpwire.BasicAckID:
		if err := amqpwire.DecodeMethod(frame.Payload, &ch.ack); err != nil {
			return err
		}
		ch.confirm(ch.ack.DeliveryTag, ch.ack.Multiple, true)
		return nil
	}
	method, err := amqpwire.ParseMethod(frame.Payload)
	if err != nil {
		return err
	}
	return ch.handleMethod(method)
}

func (ch *Channel) handleMethod(method amqpwire.Method) error {
	switch m := method.(type) {
	case *amqpwire.BasicNack:
		ch.confirm(m.DeliveryTag, m.Multiple, false)
	case *amqpwire.BasicGetOk:
		ch.expected, ch.getOk = amqpwire.FrameHeader, m
		ch.delivery.BasicDeliver = amqpwire.BasicDeliver{
			DeliveryTag: m.DeliveryTag, Redelivered: m.Redelivered, Exchange: m.Exchange, RoutingKey: m.RoutingKey,
		}
	case *amqpwire.BasicReturn:
		return &amqpwire.Error{Code: m.ReplyCode, Text: "a message was returned: " + m.ReplyText}
	case *amqpwire.BasicCancel:
		return errors.New("the broker cancelled a consumer")
	case *amqpwire.ChannelClose:
		return &amqpwire.Error{Code: m.ReplyCode, Text: m.ReplyText}
	default:
		return ch.reply(m)
	}
	return nil
}

func (ch *Channel) confirm(tag uint64, multiple, ack bool) {
	if ch.handler.Confirm != nil {
		ch.handler.Confirm(tag, multiple, ack)
	}
}

func (ch *Channel) reply(m amqpwire.Method) error {
	select {
	case ch.replies <- m:
		return nil
	default:
		return fmt.Errorf("channel %d: unexpected %s", ch.number, m.ID())
	}
}

func (ch *Channel) handleHeader(payload []byte) error {
	size, properties, err := amqpwire.ParseContentHeader(payload)
	if err != nil {
		return err
	}
	ch.delivery.Properties = append(ch.delivery.Properties[:0], properties...)
	ch.expected, ch.bodySize, ch.assembled = amqpwire.FrameBody, size, ch.assembled[:0]
	if size == 0 {
		return ch.deliver(nil)
	}
	return nil
}

func (ch *Channel) handleBody(body []byte) error {
	if len(ch.assembled) > 0 || uint64(len(body)) < ch.bodySize {
		ch.assembled = append(ch.assembled, body...)
		body = ch.assembled
	}
	switch size := uint64(len(body)); {
	case size < ch.bodySize:
		return nil
	case size > ch.bodySize:
		return fmt.Errorf("channel %d: a body of %d bytes was announced as %d", ch.number, size, ch.bodySize)
	}
	return ch.deliver(body)
}

func (ch *Channel) deliver(body []byte) error {
	ch.expected, ch.delivery.Body = amqpwire.FrameMethod, body
	if ch.handler.Deliver != nil {
		ch.handler.Deliver(&ch.delivery)
	}
	if getOk := ch.getOk; getOk != nil {
		ch.getOk = nil
		return ch.reply(getOk)
	}
	return nil
}
