package fsm

import (
	"crypto/sha256"
	"fmt"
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

func (q *queue) isParking() bool { return strings.HasPrefix(q.name, parkingPrefix) }

// parks reports whether the queue keeps a message that died for a reason and has nowhere to go.
func (q *queue) parks(reason death.Reason) bool {
	switch {
	case q.owner != nil || q.autoDelete || q.isParking():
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

// forward sends a dead letter to its exchange, or parks it.
func (m *Machine) forward(d deadLetter) {
	m.budget.letters -= readCost(d.Ref)
	m.liveBytes -= int64(d.Ref.Size)
	v, e, before := m.vhosts.Get(d.vhost), &m.envelope, d.History
	lost := true
	if x := v.exchanges.Get(d.Onward.Exchange); x != nil && d.Onward.HasExchange {
		if d.History = m.historyAfter(before, d.Event); !m.reopen(e, &d.Message) {
			return
		}
		routed, refused := m.republish(x, e)
		lost = refused || !routed && d.atLeastOnce
	}
	if !lost || !d.parks {
		return
	}
	event := d.Event
	event.Onward = death.Route{}
	if d.History = m.historyAfter(before, event); m.reopen(e, &d.Message) {
		m.park(v, e, event)
	}
}

// republish reports whether the dead letter had a target outside any cycle, and whether one of
// them refused it without dead-lettering it in turn.
func (m *Machine) republish(x *exchange, e *envelope) (routed, refused bool) {
	if !m.router.route(x, e) {
		m.noteUnroutable(x, e.RoutingKey)
		m.countExchange(DroppedUnroutable, x)
	}
	m.budget.letters -= len(m.router.queues) / 2
	for _, delayer := range m.router.delayers {
		routed = true
		m.delay(delayer, e)
	}
	for _, q := range m.router.queues {
		if e.history.Cycles(q.name) {
			continue
		}
		routed = true
		if !m.refuses(q, e) {
			m.enqueue(q, e)
		} else if q.settings.Overflow != arguments.RejectPublishDLX || !q.settings.DeadLetter.HasExchange {
			refused = true
		}
	}
	return routed, refused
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
