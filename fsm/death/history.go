// Package death keeps the history of a dead letter, and turns it into RabbitMQ's headers.
//
// A stored message never changes. A History says how it differs by now, and holds nothing of the
// message itself, so all that die alike in one second can share one.
package death

import (
	"slices"

	"warren/fsm/codec"
)

// Reason says why a message died, as x-death spells it.
type Reason string

// The reasons.
const (
	Rejected      Reason = "rejected"
	Expired       Reason = "expired"
	MaxLength     Reason = "maxlen"
	DeliveryLimit Reason = "delivery_limit"
	// Oversized is for properties that no frame of its consumer's connection can hold.
	Oversized Reason = "frame_max"
	// Unroutable is for a delayed message that matches no binding. It leaves no record.
	Unroutable Reason = "unroutable"
)

// Route replaces the exchange or the routing keys that a message was published with.
type Route struct {
	Exchange, Key       string
	HasExchange, HasKey bool
}

// record counts the deaths in one queue for one reason.
type record struct {
	queue    string
	reason   Reason
	count    int64
	time     int64 // Of the first, in Unix seconds.
	route    Route // By which it first came to the queue.
	first    bool  // The message had not died before.
	redriven bool  // Somebody has sent it back since.
}

// History is where a message has died and where it was sent. It never changes, and nil is the
// history of a message that has not died.
type History struct {
	records []record // The latest first.
	came    Route    // To the queue of the latest death.
	route   Route    // Since then.
	copies  int      // See Copies.
	memory  int64
}

// Event is one death.
type Event struct {
	Queue  string
	Reason Reason
	Time   int64 // In Unix seconds.
	Onward Route // What it leaves out stays as it was.
}

// After returns the history that follows from h by one more death.
func (h *History) After(e Event) *History {
	latest := record{queue: e.Queue, reason: e.Reason, time: e.Time, first: h == nil}
	if h == nil {
		h = new(History)
	}
	latest.route = h.route
	next := &History{records: make([]record, 1, len(h.records)+1), came: h.route, route: h.route}
	if e.Reason != Rejected {
		next.copies = h.copies
	}
	for _, r := range h.records {
		if r.queue == e.Queue && r.reason == e.Reason {
			latest = r
		} else {
			next.records = append(next.records, r)
		}
	}
	latest.count++
	latest.redriven = false
	next.records[0] = latest
	if e.Onward.HasExchange {
		next.route.Exchange, next.route.HasExchange = e.Onward.Exchange, true
	}
	if e.Onward.HasKey {
		next.route.Key, next.route.HasKey = e.Onward.Key, true
	}
	return next.measured()
}

// Redriven returns the history of a message that is sent back: it has the exchange and key that
// it had before its latest death, and its past counts towards no cycle.
func (h *History) Redriven() *History {
	if h == nil {
		return nil
	}
	next := &History{records: slices.Clone(h.records), came: h.came, route: h.came}
	for i := range next.records {
		next.records[i].redriven = true
	}
	return next.measured()
}

// Copies returns the product of the fan-outs that the message has been through as a dead letter,
// with no client or operator involved since.
func (h *History) Copies() int { return max(h.copies, 1) }

// Copied returns the history of each of n copies.
func (h *History) Copied(n int) *History {
	next := *h
	next.copies = h.Copies() * n
	return &next
}

// LastQueue returns the queue of the latest death.
func (h *History) LastQueue() string { return h.records[0].queue }

// Cycles reports whether the message has died in a queue with no client or operator involved
// since, so that sending it there again would never end.
func (h *History) Cycles(queue string) bool {
	if h == nil {
		return false
	}
	for _, r := range h.records {
		if r.reason == Rejected || r.redriven {
			return false
		}
		if r.queue == queue {
			return true
		}
	}
	return false
}

// Code codes one history of a series, in which it shares the last if they are equal.
func Code(c *codec.Coder, h, last **History) {
	switch {
	case c.Flag(Compare(*h, *last) == 0):
		*h = *last
	case c.Flag(*h != nil):
		if c.Reading() {
			*h = new(History)
		}
		(*h).code(c)
	}
	*last = *h
}

func (h *History) code(c *codec.Coder) {
	h.came.Code(c)
	h.route.Code(c)
	codec.Int(c, &h.copies)
	codec.Slice(c, &h.records, func(r *record) {
		c.String(&r.queue, (*string)(&r.reason))
		codec.Int(c, &r.count)
		codec.Int(c, &r.time)
		r.route.Code(c)
		c.Bool(&r.first, &r.redriven)
	})
	if len(h.records) == 0 {
		c.Fail(codec.ErrCorrupt)
	}
	if c.Reading() {
		h.measured()
	}
}

// Code codes a route.
func (r *Route) Code(c *codec.Coder) {
	c.String(&r.Exchange, &r.Key)
	c.Bool(&r.HasExchange, &r.HasKey)
}
