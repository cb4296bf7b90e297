package backlog

import (
	"warren/fsm/codec"
	"warren/fsm/sorted"
)

// Waiting holds messages until a time. Those due together and alike come out as they went
// in. The zero Waiting is empty.
type Waiting struct {
	Totals Totals
	plain  sorted.List[Slot] // Those that need no more than a slot, whose place is their time.
	others sorted.List[waiter]

	histories int64 // Their memory.
}

type waiter struct {
	due int64
	Message
}

func (w waiter) Before(other waiter) bool { return w.due < other.due }

// Add holds a message until a log time.
func (w *Waiting) Add(m Message, due int64) {
	w.Totals.Add(&m.Slot)
	if m.Place != 0 || m.Deadline != 0 || m.History != nil {
		w.others.Insert(waiter{due, m})
		w.histories += m.History.Memory()
		return
	}
	m.Place = uint64(due)
	w.plain.Insert(m.Slot)
}

// NextDue returns the earliest time, or Never. It accepts a nil Waiting.
func (w *Waiting) NextDue() int64 {
	due := int64(Never)
	if w != nil && w.plain.Len() > 0 {
		due = int64(w.plain.First().Place)
	}
	if w != nil && w.others.Len() > 0 {
		due = min(due, w.others.First().due)
	}
	return due
}

// PopFirst removes the message that NextDue speaks of.
func (w *Waiting) PopFirst() Message {
	var m Message
	if w.others.Len() > 0 && w.others.First().due == w.NextDue() {
		m = w.others.PopFirst().Message
		w.histories -= m.History.Memory()
	} else {
		m.Slot = w.plain.PopFirst()
		m.Place = 0
	}
	w.Totals.Subtract(&m.Slot)
	return m
}

// Code codes the messages, and notes their references in refs.
func (w *Waiting) Code(c *codec.Coder, refs *Refs) {
	w.Totals.Code(c)
	Note(refs, codec.List(c, &w.plain, codeSlot), slotRef)
	others := codec.List(c, &w.others, func(c *codec.Coder, item, last *waiter) {
		codec.Delta(c, &item.due, &last.due)
		if item.Code(c, &last.Message); c.Reading() {
			w.histories += item.History.Memory()
		}
	})
	Note(refs, others, func(w waiter) Ref { return w.Ref })
}
