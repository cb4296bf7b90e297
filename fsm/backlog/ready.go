// Package backlog holds references to messages that wait: for a consumer, or for a time.
package backlog

import (
	"iter"
	"math"

	"warren/fsm/codec"
	"warren/fsm/death"
	"warren/fsm/sorted"
)

// Never is the time of something that is not going to happen.
const Never = math.MaxInt64

const arrivalBits = 56

// Place puts higher priorities first, and messages of one priority in the order of arrival.
func Place(priority uint8, arrival uint64) uint64 {
	return uint64(math.MaxUint8-priority)<<arrivalBits | arrival
}

// Arrival returns the number that Place was given.
func Arrival(place uint64) uint64 { return place & (1<<arrivalBits - 1) }

// NextPriority returns the first place behind all of the same priority, if there is one.
func NextPriority(place uint64) (uint64, bool) {
	next := place - Arrival(place) + 1<<arrivalBits
	return next, next > place
}

// Ready holds the messages that a queue can deliver, by place. The zero Ready is empty.
type Ready struct {
	Totals Totals
	slots  sorted.List[Slot]
	extras *extras // Nil unless a message needs more than a slot.
}

type extras struct {
	histories sorted.List[history]
	distinct  historyPool
	deadlines sorted.List[deadline]
	expiries  sorted.List[expiry]
}

type history struct {
	place   uint64
	history *death.History
}

// deadline and expiry are one fact in two orders.
type (
	deadline struct {
		place uint64
		time  int64
	}
	expiry deadline
)

func (h history) Before(other history) bool   { return h.place < other.place }
func (d deadline) Before(other deadline) bool { return d.place < other.place }

func (e expiry) Before(other expiry) bool {
	return e.time < other.time || e.time == other.time && e.place < other.place
}

// Len returns the number of messages.
func (r *Ready) Len() int { return r.slots.Len() }

// Add puts a message in its place, which no other may have.
func (r *Ready) Add(m *Message) {
	r.slots.Insert(m.Slot)
	r.Totals.Add(&m.Slot)
	if m.History == nil && m.Deadline == 0 {
		return
	}
	if r.extras == nil {
		r.extras = new(extras)
	}
	if m.History != nil {
		r.extras.histories.Insert(history{m.Place, r.extras.distinct.add(m.History)})
	}
	if m.Deadline != 0 {
		r.extras.deadlines.Insert(deadline{m.Place, m.Deadline})
		r.extras.expiries.Insert(expiry{m.Place, m.Deadline})
	}
}

// First returns the first message, of which there must be one.
func (r *Ready) First() Message { return r.complete(*r.slots.First()) }

// PopFirst removes the first message, of which there must be one.
func (r *Ready) PopFirst() (m Message) {
	r.TakeFirst(&m)
	return m
}

// TakeFirst is PopFirst without the copy. The message must be zero.
func (r *Ready) TakeFirst(m *Message) {
	m.Slot = *r.slots.First()
	r.slots.DropFirst()
	r.removed(m)
}

// Remove takes out the message at a place.
func (r *Ready) Remove(place uint64) Message {
	slot, _ := r.slots.Remove(Slot{Place: place})
	m := Message{Slot: slot}
	r.removed(&m)
	return m
}

// removed completes a message whose slot is gone.
func (r *Ready) removed(m *Message) {
	r.Totals.Subtract(&m.Slot)
	if r.extras == nil {
		return
	}
	if h, ok := r.extras.histories.Remove(history{place: m.Place}); ok {
		m.History = h.history
		r.extras.distinct.remove(h.history)
	}
	if d, ok := r.extras.deadlines.Remove(deadline{place: m.Place}); ok {
		m.Deadline = d.time
		r.extras.expiries.Remove(expiry(d))
	}
	if r.extras.histories.Len()+r.extras.deadlines.Len() == 0 {
		r.extras = nil
	}
}

// NextExpiry returns the earliest deadline, or Never.
func (r *Ready) NextExpiry() int64 {
	if r.extras == nil || r.extras.expiries.Len() == 0 {
		return Never
	}
	return r.extras.expiries.First().time
}

// AnyLiveAt reports whether there is a message that has not expired.
func (r *Ready) AnyLiveAt(now int64) bool {
	if r.extras == nil || r.extras.expiries.Len() < r.Len() {
		return r.Len() > 0
	}
	_, ok := r.extras.expiries.Seek(expiry{time: now + 1})
	return ok
}

// PopExpired removes the message that NextExpiry speaks of.
func (r *Ready) PopExpired() Message { return r.Remove(r.extras.expiries.First().place) }

// Seek returns the first message at or behind a place.
func (r *Ready) Seek(place uint64) (Message, bool) {
	slot, ok := r.slots.Seek(Slot{Place: place})
	return r.complete(slot), ok
}

// Skip yields the messages after the first n.
func (r *Ready) Skip(n int) iter.Seq[Message] {
	return func(yield func(Message) bool) {
		for slot := range r.slots.Skip(n) {
			if !yield(r.complete(slot)) {
				return
			}
		}
	}
}

func (r *Ready) complete(slot Slot) Message {
	if r.extras == nil {
		return Message{Slot: slot}
	}
	h, _ := r.extras.histories.Find(history{place: slot.Place})
	d, _ := r.extras.deadlines.Find(deadline{place: slot.Place})
	return Message{slot, d.time, h.history}
}

// Code codes the messages, and notes their references in refs.
func (r *Ready) Code(c *codec.Coder, refs *Refs) {
	if !c.Flag(r.Len() > 0) {
		return
	}
	r.Totals.Code(c)
	Note(refs, codec.List(c, &r.slots, codeSlot), slotRef)
	if !c.Flag(r.extras != nil) {
		return
	}
	if c.Reading() {
		r.extras = new(extras)
	}
	codec.List(c, &r.extras.histories, func(c *codec.Coder, h, last *history) {
		codec.Delta(c, &h.place, &last.place)
		if death.Code(c, &h.history, &last.history); c.Reading() && h.history != nil {
			h.history = r.extras.distinct.add(h.history)
		}
	})
	codec.List(c, &r.extras.deadlines, codeDeadline)
	codec.List(c, &r.extras.expiries, func(c *codec.Coder, e *expiry, last *deadline) {
		codeDeadline(c, (*deadline)(e), last)
	})
}

func codeDeadline(c *codec.Coder, d, last *deadline) {
	codec.Delta(c, &d.place, &last.place)
	codec.Delta(c, &d.time, &last.time)
}
