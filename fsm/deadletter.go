package fsm

import (
	"slices"

	"warren/fsm/arguments"
	"warren/fsm/backlog"
	"warren/fsm/death"
)

// maxDeathBytes bounds the headers of a dead letter that goes from queue to queue with no client
// involved. It is several times what a frame holds, since the estimate errs high.
const maxDeathBytes = 4 << 20

// maxCopies bounds how far a dead letter multiplies by fanning out more than once. Among queues
// that all dead-letter to each other, it would otherwise take every path that has no cycle.
const maxCopies = 256

// deadLetter is a message that has left its queue. It is forwarded before the next command,
// unless more die at once than the effort allows, or there is no room for it.
type deadLetter struct {
	backlog.Message
	*departure
}

// Before keeps dead letters in the order of their deaths.
func (deadLetter) Before(deadLetter) bool { return false }

// departure is all that forwarding needs to know of a death, since the queue may go first. It
// never changes.
type departure struct {
	vhost string
	death.Event
	parks       bool // If the dead-letter exchange is missing or a target is full.
	atLeastOnce bool // It also parks if no queue is bound.
}

// sharedDeath lets messages that die alike share a departure and a history.
type sharedDeath struct {
	departure     *departure
	event         death.Event
	before, after *death.History
}

// sharedCopy does the same for those that fan out alike.
type sharedCopy struct {
	copies        int
	before, after *death.History
}

func (q *queue) deadLettersRefusals() bool {
	return q.settings.Overflow == arguments.RejectPublishDLX && q.settings.DeadLetter.HasExchange
}

// parks reports whether the queue keeps a message that died for a reason and has nowhere to go.
func (q *queue) parks(reason death.Reason) bool {
	switch {
	case !q.mayPark():
		return false
	case !q.settings.DeadLetter.HasExchange:
		return reason == death.DeliveryLimit
	}
	return reason != death.MaxLength || q.settings.AtLeastOnce
}

func (m *Machine) dieInBulk(q *queue, message backlog.Message, reason death.Reason) {
	if m.effort.moves--; q.settings.DeadLetter.HasExchange {
		m.effort.moves -= readCost(message.Ref)
	}
	m.die(q, message, reason)
	m.reckon(q)
}

// die takes a message that has left a queue without being acknowledged.
func (m *Machine) die(q *queue, message backlog.Message, reason death.Reason) {
	s, parks := q.settings, q.parks(reason)
	if !s.DeadLetter.HasExchange && !parks {
		m.countQueue(Discarded, q)
		m.discard(q.vhost, &message.Slot)
		return
	}
	m.depart(q, message, departure{Event: death.Event{Reason: reason, Onward: s.DeadLetter}, parks: parks, atLeastOnce: s.AtLeastOnce})
}

// depart makes a dead letter, and fills in where and when it died.
func (m *Machine) depart(q *queue, message backlog.Message, d departure) {
	m.countQueue(DeadLettered, q)
	d.vhost, d.Queue, d.Time = q.vhost.name, q.name, m.wall/1000
	if last := m.lastDeath.departure; last == nil || *last != d {
		m.lastDeath.departure = new(d)
	}
	m.dying.Append(deadLetter{message, m.lastDeath.departure})
}

func (m *Machine) historyAfter(before *death.History, event death.Event) *death.History {
	if last := &m.lastDeath; last.after == nil || last.before != before || last.event != event {
		last.before, last.event, last.after = before, event, before.After(event)
	}
	return m.lastDeath.after
}

func (m *Machine) historyCopied(before *death.History, copies int) *death.History {
	if last := &m.lastCopy; last.before != before || last.copies != copies {
		*last = sharedCopy{copies, before, before.Copied(copies)}
	}
	return m.lastCopy.after
}

// forwardOrList keeps a dead letter behind those of its queue that wait.
func (m *Machine) forwardOrList(d deadLetter) {
	v := m.vhosts.Get(d.vhost)
	if w := v.findWaitlist(d.holdup()); w != nil {
		if m.enlist(w, d.listed()); w.stuckSince == 0 {
			w.wake(m) // On what the death has earned, so that the list cannot grow under a steady load.
		}
		return
	}
	wait := errUnfinished
	if m.effort.letters > 0 {
		wait = m.forward(v, d)
	}
	if wait != nil {
		m.waitlist(v, d.holdup(), d.listed(), wait)
	}
}

// forward sends a dead letter to its exchange, parks it or drops it, or returns why it must wait.
func (m *Machine) forward(v *vhost, d deadLetter) (wait error) {
	m.effort.letters -= readCost(d.Ref)
	if !d.Onward.HasExchange {
		if wait = m.park(v, d); wait == nil {
			m.discard(v, &d.Slot)
		}
		return wait
	}
	lost := true
	if x := v.exchanges.Get(d.Onward.Exchange); x != nil {
		if lost, wait = m.sendOnward(x, d); wait != nil {
			return wait
		}
	}
	if m.discard(v, &d.Slot); lost && d.parks {
		m.parkOrList(v, d.Message, d.Event)
	}
	return nil
}

func (m *Machine) sendOnward(x *exchange, d deadLetter) (lost bool, wait error) {
	e := &m.envelope
	if d.History = m.historyAfter(d.History, d.Event); !m.reopen(e, &d.Message) {
		return false, nil
	}
	if m.features.Budget {
		size := d.History.HeaderBytes(int64(len(e.stored) - len(e.Properties)))
		if m.effort.letters -= int(d.History.Memory() / 1024); size > maxDeathBytes {
			return true, nil
		}
	}
	routed := m.routeDeadLetter(x, e)
	if wait = m.admitMove(x.vhost, e); wait != nil {
		return false, wait
	}
	if !m.features.Budget && m.router.multiplies() && m.Alarm() != "" {
		return false, errAlarm
	}
	return !m.republish(x.vhost, e, d.holdup()) || !routed && d.atLeastOnce, nil
}

// admitMove returns why what the router has found cannot take a dead letter or a due message yet.
func (m *Machine) admitMove(v *vhost, e *envelope) error {
	if m.router.held {
		return errHeld
	}
	return m.roomToMove(v, &m.router.targets, e.history)
}

// routeDeadLetter is route without the queues that would close a cycle.
func (m *Machine) routeDeadLetter(x *exchange, e *envelope) bool {
	if !m.route(x, e) && !m.router.held {
		m.noteUnroutable(x, e.RoutingKey)
		m.countExchange(DroppedUnroutable, x)
	}
	r := &m.router
	m.effort.letters -= len(r.queues) / 2
	r.queues = slices.DeleteFunc(r.queues, func(q *queue) bool { return e.history.Cycles(q.name) })
	return r.count() > 0
}

// republish gives a dead letter to all that the router has found. It reports false if that would
// make too many copies, or if a queue refused it without dead-lettering it in turn.
func (m *Machine) republish(v *vhost, e *envelope, from holdup) (taken bool) {
	if n := m.router.count(); n > 1 {
		if copies := e.history.Copies(); copies > 1 && copies*n > maxCopies {
			return false
		}
		e.history = m.historyCopied(e.history, n)
	}
	if m.isWide() {
		m.listFanOut(v, from, e)
		return true
	}
	for _, delayer := range m.router.delayers {
		m.delay(delayer, e)
	}
	taken = true
	for _, q := range m.router.queues {
		if !m.refuses(q, e) {
			m.enqueue(q, e)
		} else if !q.deadLettersRefusals() {
			taken = false
		}
	}
	return taken
}
