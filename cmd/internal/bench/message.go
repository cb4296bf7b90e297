package bench

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
	"time"

	"warren/amqpwire"
)

const (
	stampSize    = 16
	sequenceBits = 48
)

// A stamp says who sent a message and when. It starts the body, or is the message ID (in hex)
// when the body is too short for it.
type stamp struct {
	publisher int
	sequence  int64
	sent      time.Duration // On the run's clock.
}

func (s stamp) put(b []byte) {
	binary.BigEndian.PutUint64(b, uint64(s.publisher)<<sequenceBits|uint64(s.sequence))
	binary.BigEndian.PutUint64(b[8:], uint64(s.sent))
}

func readStamp(properties, body []byte) (stamp, bool) {
	var decoded [stampSize]byte
	if len(body) < stampSize {
		p, err := amqpwire.ParseProperties(properties)
		if err != nil || len(p.MessageID) != 2*stampSize {
			return stamp{}, false
		}
		if _, err := hex.Decode(decoded[:], p.MessageID); err != nil {
			return stamp{}, false
		}
		body = decoded[:]
	}
	id := binary.BigEndian.Uint64(body)
	return stamp{
		publisher: int(id >> sequenceBits),
		sequence:  int64(id & (1<<sequenceBits - 1)),
		sent:      time.Duration(binary.BigEndian.Uint64(body[8:])),
	}, true
}

// A message is one publisher's template, stamped again for each publish.
type message struct {
	method     amqpwire.BasicPublish
	properties amqpwire.Properties
	encoded    []byte // The properties.
	body       []byte
	priorities int64
}

func newMessage(t *Topology, queue int) *message {
	w := &t.workload
	m := &message{
		method:     amqpwire.BasicPublish{Exchange: t.exchange(), RoutingKey: t.entrance(queue)},
		body:       make([]byte, w.Size),
		priorities: int64(w.Priorities),
	}
	_, _ = rand.Read(m.body) // It never fails.

	p := &m.properties
	p.Flags, p.DeliveryMode = amqpwire.HasDeliveryMode, amqpwire.Persistent
	if w.Transient {
		p.DeliveryMode = amqpwire.Transient
	}
	if headers := headersFor(w, m.method.RoutingKey); len(headers) > 0 {
		p.Flags, p.Headers = p.Flags|amqpwire.HasHeaders, amqpwire.AppendTable(nil, headers)
	}
	if w.Expiration > 0 {
		p.Flags, p.Expiration = p.Flags|amqpwire.HasExpiration, strconv.AppendInt(nil, w.Expiration.Milliseconds(), 10)
	}
	if w.Priorities > 0 {
		p.Flags |= amqpwire.HasPriority
	}
	if w.MessageIDs || w.Size < stampSize {
		p.Flags |= amqpwire.HasMessageID
	}
	m.encoded = p.Append(nil)
	return m
}

func headersFor(w *Workload, routingKey string) amqpwire.Table {
	headers := amqpwire.Table{}
	for i := range w.Headers {
		headers[fmt.Sprintf("header-%d", i)] = fmt.Sprintf("value-%d", i)
	}
	if w.Exchange == "headers" {
		headers[routeHeader] = routingKey
	}
	if w.Delay > 0 {
		headers["x-delay"] = w.Delay.Milliseconds()
	}
	return headers
}

func (m *message) restamp(s stamp) {
	var raw [stampSize]byte
	s.put(raw[:])
	copy(m.body, raw[:])
	if p := &m.properties; p.Flags.Has(amqpwire.HasMessageID | amqpwire.HasPriority) {
		p.MessageID = hex.AppendEncode(p.MessageID[:0], raw[:])
		p.Priority = uint8(s.sequence % max(m.priorities, 1))
		m.encoded = p.Append(m.encoded[:0])
	}
}
