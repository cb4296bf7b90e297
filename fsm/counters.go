package fsm

import "slices"

// Counter is something that is counted for a queue, exchange, channel, virtual host and cluster,
// as far as it concerns them. The order is stored data.
type Counter uint8

// The counters. Each auto-ack variant follows the one that is acknowledged.
const (
	Published Counter = iota // For a queue: taken in, from any source.
	Routed
	Confirmed
	Refused // Nacked or, for a queue, turned away when full.
	ReturnedUnroutable
	DroppedUnroutable
	Delivered
	DeliveredAutoAck
	Got
	GotAutoAck
	GotEmpty
	Redelivered
	Acked
	DeadLettered
	Discarded      // Rejected, expired or pushed out, with no dead-letter exchange.
	ParkedMessages // For a queue: parked in it.
	Deduplicated
	counterKinds
)

// Counters only grow, and are the same on every node.
type Counters [counterKinds]uint64

// Counters returns those of the whole cluster.
func (m *Machine) Counters() Counters { return m.counters }

func (m *Machine) count(c Counter, ch *channel, q *queue) {
	ch.counters[c]++
	q.counters[c]++
	ch.vhost.counters[c]++
	m.counters[c]++
}

func (m *Machine) countPublish(c Counter, ch *channel, x *exchange) {
	ch.counters[c]++
	m.countExchange(c, x)
}

func (m *Machine) countExchange(c Counter, x *exchange) {
	x.counters[c]++
	x.vhost.counters[c]++
	m.counters[c]++
}

func (m *Machine) countQueue(c Counter, q *queue) {
	q.counters[c]++
	q.vhost.counters[c]++
	m.counters[c]++
}

// Unroutable counts the messages of one exchange and key that reached no queue.
type Unroutable struct {
	VHost, Exchange, Key string
	Count                uint64
	Last                 int64 // Unix time, in milliseconds.
}

// maxUnroutable bounds the list, from which the one seen longest ago drops out.
const maxUnroutable = 20

func (m *Machine) noteUnroutable(x *exchange, key []byte) {
	i := slices.IndexFunc(m.unroutable, func(u Unroutable) bool {
		return u.Key == string(key) && u.Exchange == x.name && u.VHost == x.vhost.name
	})
	if i < 0 {
		i = min(len(m.unroutable), maxUnroutable-1)
		m.unroutable = append(m.unroutable[:i], Unroutable{VHost: x.vhost.name, Exchange: x.name, Key: string(key)})
	}
	latest := m.unroutable[i]
	latest.Count++
	latest.Last = m.wall
	copy(m.unroutable[1:], m.unroutable[:i])
	m.unroutable[0] = latest
}

func (m *Machine) forgetUnroutable(vhost string) {
	m.unroutable = slices.DeleteFunc(m.unroutable, func(u Unroutable) bool { return u.VHost == vhost })
}
