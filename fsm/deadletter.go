package fsm

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"warren/amqpwire"
	"warren/fsm/arguments"
	"warren/fsm/backlog"
	"warren/fsm/death"
	"warren/fsm/sorted"
)

// parkingPrefix starts the name of a queue that keeps what another would have lost.
const parkingPrefix = "amq.parked."

// maxCopies bounds how far a dead letter multiplies by fanning out more than once. Among queues
// that all dead-letter to each other, it would otherwise take every path that has no cycle.
const maxCopies = 256

// deadLetter is a message that has left its queue. It is forwarded before the next command,
// unless more die at once than the budget allows.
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

func (q *queue) isParking() bool { return strings.HasPrefix(q.name, parkingPrefix) }

func (q *queue) mayPark() bool { return q.owner == nil && !q.autoDelete && !q.isParking() }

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
	if m.budget.moves--; q.settings.DeadLetter.HasExchange {
		m.budget.moves -= readCost(message.Ref)
	}
	m.die(q, message, reason)
}

// die takes a message that has left a queue without being acknowledged.
func (m *Machine) die(q *queue, message backlog.Message, reason death.Reason) {
	s, parks := q.settings, q.parks(reason)
	if !s.DeadLetter.HasExchange && !parks {
		m.countQueue(Discarded, q)
		m.liveBytes -= int64(message.Ref.Size)
		return
	}
	m.countQueue(DeadLettered, q)
	d := departure{q.vhost.name, death.Event{Queue: q.name, Reason: reason, Time: m.wall / 1000, Onward: s.DeadLetter}, parks, s.AtLeastOnce}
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

// forwardFirst sends the first dead letter to its exchange, parks it, or holds it back.
func (m *Machine) forwardFirst() {
	d := *m.dying.First()
	m.budget.letters -= readCost(d.Ref)
	v, e, before := m.vhosts.Get(d.vhost), &m.envelope, d.History
	lost := true
	if x := v.exchanges.Get(d.Onward.Exchange); x != nil && d.Onward.HasExchange {
		if d.History = m.historyAfter(before, d.Event); !m.reopen(e, &d.Message) {
			return
		}
		routed := m.routeDeadLetter(x, e)
		if m.heldBack = m.router.multiplies() && m.Alarm() != ""; m.heldBack {
			return
		}
		lost = !m.republish(e) || !routed && d.atLeastOnce
	}
	m.dying.DropFirst()
	m.liveBytes -= int64(d.Ref.Size)
	if !lost || !d.parks {
		return
	}
	event := d.Event
	event.Onward = death.Route{}
	if d.History = m.historyAfter(before, event); m.reopen(e, &d.Message) {
		m.park(v, e, event)
	}
}

// routeDeadLetter is route without the queues that would close a cycle.
func (m *Machine) routeDeadLetter(x *exchange, e *envelope) bool {
	if !m.route(x, e) {
		m.noteUnroutable(x, e.RoutingKey)
		m.countExchange(DroppedUnroutable, x)
	}
	r := &m.router
	m.budget.letters -= len(r.queues) / 2
	r.queues = slices.DeleteFunc(r.queues, func(q *queue) bool { return e.history.Cycles(q.name) })
	return r.targets() > 0
}

// multiplies reports whether the message would be left waiting in more than one place. Those
// that consumers keep up with do not count, so that consuming can always end an alarm.
func (r *router) multiplies() bool {
	places := len(r.delayers)
	for _, q := range r.queues {
		if q.consumers.Len() == 0 || q.ready.Len() > 0 {
			places++
		}
	}
	return places > 1
}

// republish gives a dead letter to all that the router has found. It reports false if that would
// make too many copies, or if a queue refused it without dead-lettering it in turn.
func (m *Machine) republish(e *envelope) (taken bool) {
	if n := m.router.targets(); n > 1 {
		if copies := e.history.Copies(); copies > 1 && copies*n > maxCopies {
			return false
		}
		e.history = m.historyCopied(e.history, n)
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

func (m *Machine) park(v *vhost, e *envelope, event death.Event) {
	name := ParkingName(event.Queue)
	parking := v.queues.Get(name)
	if parking == nil {
		parking = m.createQueue(v, queueSpec{name: name, kind: arguments.Classic, durable: true})
		m.emit(Effect{Kind: Notice, Detail: &Parked{v.name, event.Queue, name, string(event.Reason)}})
	}
	if m.refuses(parking, e) {
		return
	}
	m.countQueue(ParkedMessages, parking)
	m.enqueue(parking, e)
}

// ParkingName returns where a queue parks messages. A name that would be too long is shortened,
// and kept unique with a hash.
func ParkingName(queue string) string {
	name := parkingPrefix + queue
	if len(name) <= amqpwire.MaxShortString {
		return name
	}
	sum := sha256.Sum256([]byte(queue))
	suffix := fmt.Sprintf(".%x", sum[:8])
	cut := amqpwire.MaxShortString - len(suffix)
	for !utf8.RuneStart(name[cut]) {
		cut--
	}
	return name[:cut] + suffix
}

// forgetDeadLetters drops those of a virtual host that is going.
func (m *Machine) forgetDeadLetters(vhost string) {
	var kept sorted.List[deadLetter]
	for d := range m.dying.All() {
		if d.vhost == vhost {
			m.liveBytes -= int64(d.Ref.Size)
		} else {
			kept.Append(d)
		}
	}
	m.dying = kept
}
