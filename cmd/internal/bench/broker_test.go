package bench

import (
	"bytes"
	"io"
	"net"
	"sync"
	"testing"

	"warren/amqpwire"
)

// A fakeBroker passes every publish straight to its one consumer, through a fault.
// A real broker could not be made to lose or repeat a message.
type fakeBroker struct {
	// fault returns the bodies to deliver for the nth publish, counting from 1.
	fault func(n uint64, body []byte) [][]byte
	nack  uint64 // The publish to refuse, if any.

	mu       sync.Mutex
	consumer net.Conn
	queues   map[string]bool
}

func (b *fakeBroker) start(t *testing.T) (url string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	b.queues = map[string]bool{}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go b.serve(conn)
		}
	}()
	return "amqp://" + listener.Addr().String()
}

func (b *fakeBroker) serve(conn net.Conn) {
	defer conn.Close()
	send := func(channel uint16, m amqpwire.Method) {
		_, _ = conn.Write(amqpwire.AppendMethodFrame(nil, channel, m))
	}
	_, _ = io.CopyN(io.Discard, conn, int64(len(amqpwire.ProtocolHeader)))
	send(0, &amqpwire.ConnectionStart{})

	var published uint64
	r := amqpwire.NewReader(conn, 1<<17)
	for f, err := r.Next(); err == nil; f, err = r.Next() {
		switch f.Type {
		case amqpwire.FrameMethod:
			m, _ := amqpwire.ParseMethod(f.Payload)
			if reply := b.answer(conn, m); reply != nil {
				send(f.Channel, reply)
			}
		case amqpwire.FrameBody:
			if published++; published == b.nack {
				send(f.Channel, &amqpwire.BasicNack{DeliveryTag: published})
				continue
			}
			b.deliver(published, bytes.Clone(f.Payload))
			send(f.Channel, &amqpwire.BasicAck{DeliveryTag: published})
		}
	}
}

func (b *fakeBroker) deliver(n uint64, body []byte) {
	bodies := [][]byte{body}
	if b.fault != nil {
		bodies = b.fault(n, body)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, body := range bodies {
		frames := amqpwire.AppendMethodFrame(nil, 1, &amqpwire.BasicDeliver{DeliveryTag: n})
		_, _ = b.consumer.Write(amqpwire.AppendContent(frames, 1, 300, nil, body))
	}
}

func (b *fakeBroker) answer(conn net.Conn, method amqpwire.Method) amqpwire.Method {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch m := method.(type) {
	case *amqpwire.BasicConsume:
		b.consumer = conn
	case *amqpwire.QueueDeclare:
		b.queues[m.Queue] = true
	case *amqpwire.QueueDelete:
		delete(b.queues, m.Queue)
	}
	return map[amqpwire.MethodID]amqpwire.Method{
		amqpwire.ConnectionStartOkID: &amqpwire.ConnectionTune{},
		amqpwire.ConnectionOpenID:    &amqpwire.ConnectionOpenOk{},
		amqpwire.ConnectionCloseID:   &amqpwire.ConnectionCloseOk{},
		amqpwire.ChannelOpenID:       &amqpwire.ChannelOpenOk{},
		amqpwire.ExchangeDeclareID:   &amqpwire.ExchangeDeclareOk{},
		amqpwire.ExchangeDeleteID:    &amqpwire.ExchangeDeleteOk{},
		amqpwire.QueueDeclareID:      &amqpwire.QueueDeclareOk{},
		amqpwire.QueueBindID:         &amqpwire.ChannelClose{ReplyCode: amqpwire.AccessRefused, ReplyText: "ACCESS_REFUSED - no binding"},
		amqpwire.QueueDeleteID:       &amqpwire.QueueDeleteOk{},
		amqpwire.ConfirmSelectID:     &amqpwire.ConfirmSelectOk{},
		amqpwire.BasicQosID:          &amqpwire.BasicQosOk{},
		amqpwire.BasicConsumeID:      &amqpwire.BasicConsumeOk{},
	}[method.ID()]
}

func (b *fakeBroker) queueCount() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.queues)
}
