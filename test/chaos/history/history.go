// Package history records what clients saw during a run, and holds it against the promise in
// docs/guarantees.md. It knows nothing of the broker or of the faults.
package history

import (
	"fmt"
	"sync"
)

// Message names the Nth publish on a channel, counting from 1.
type Message struct{ Publisher, N int }

func (m Message) String() string { return fmt.Sprintf("%d/%d", m.Publisher, m.N) }

// Queue describes where messages go.
type Queue struct {
	Name string
	// Every says that the queue gets the messages whose N is a multiple of it.
	Every int
	// Ordered queues have one consumer at a time, which must see each publisher's order.
	Ordered bool
}

// History is safe for concurrent use. Its zero value is empty.
type History struct {
	mu         sync.Mutex
	clock      int // Counts events, in an order that agrees with real time.
	publishers []*Publisher
	consumers  []*Consumer
	surprises  []string
}

// record runs change as one event, and gives it the time.
func (h *History) record(change func(now int)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.clock++
	change(h.clock)
}

// Surprise records an answer that no fault excuses, such as a nack.
func (h *History) Surprise(format string, args ...any) {
	h.record(func(int) { h.surprises = append(h.surprises, fmt.Sprintf(format, args...)) })
}

// Publisher is the record of one channel in confirm mode.
type Publisher struct {
	h               *History
	id              int
	node            string
	sent, confirmed int
}

// Publisher starts the record of a channel on the named node.
func (h *History) Publisher(node string) *Publisher {
	p := &Publisher{h: h, node: node}
	h.record(func(int) { p.id, h.publishers = len(h.publishers), append(h.publishers, p) })
	return p
}

// Next returns the message to publish next, which from now on may exist.
func (p *Publisher) Next() (m Message) {
	p.h.record(func(int) {
		p.sent++
		m = Message{p.id, p.sent}
	})
	return m
}

// Confirmed records that the first n messages are confirmed.
func (p *Publisher) Confirmed(n int) {
	p.h.record(func(int) { p.confirmed = max(p.confirmed, n) })
}

// Consumer is the record of one channel that consumes one queue.
type Consumer struct {
	h           *History
	id          int
	node, queue string
	opened      int
	deliveries  []*delivery
	// How many of the deliveries it has acknowledged, and how many of those acks took effect.
	acked, settled int
}

type delivery struct {
	Message
	to              *Consumer
	flagged, intact bool
	received        int
	acked           bool
	settled         int // Zero unless the ack is known to have taken effect.
}

func (d *delivery) String() string {
	return fmt.Sprintf("{consumer %d on %s: opened at %d, received at %d, flagged %v, acked %v, settled at %d}",
		d.to.id, d.to.node, d.to.opened, d.received, d.flagged, d.acked, d.settled)
}

// Consumer starts the record of a channel. It must be called before the channel consumes.
func (h *History) Consumer(node, queue string) *Consumer {
	c := &Consumer{h: h, node: node, queue: queue}
	h.record(func(now int) { c.id, c.opened, h.consumers = len(h.consumers), now, append(h.consumers, c) })
	return c
}

// Received records a delivery, its redelivered flag, and whether it is as it was published.
func (c *Consumer) Received(m Message, flagged, intact bool) {
	c.h.record(func(now int) {
		c.deliveries = append(c.deliveries, &delivery{Message: m, to: c, flagged: flagged, intact: intact, received: now})
	})
}

// Acking records that an ack of all deliveries so far is about to be sent.
func (c *Consumer) Acking() {
	c.h.record(func(int) {
		for ; c.acked < len(c.deliveries); c.acked++ {
			c.deliveries[c.acked].acked = true
		}
	})
}

// Settled records that the acks so far have taken effect: a later request has been answered.
func (c *Consumer) Settled() {
	c.h.record(func(now int) {
		for ; c.settled < c.acked; c.settled++ {
			c.deliveries[c.settled].settled = now
		}
	})
}

// Totals counts what a history holds.
type Totals struct{ Published, Confirmed, Delivered, Flagged int }

// Totals returns the counts so far.
func (h *History) Totals() (t Totals) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, p := range h.publishers {
		t.Published += p.sent
		t.Confirmed += p.confirmed
	}
	for _, c := range h.consumers {
		t.Delivered += len(c.deliveries)
		for _, d := range c.deliveries {
			if d.flagged {
				t.Flagged++
			}
		}
	}
	return t
}
