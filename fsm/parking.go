package fsm

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode/utf8"

	"warren/amqpwire"
	"warren/fsm/access"
	"warren/fsm/arguments"
	"warren/fsm/backlog"
	"warren/fsm/death"
)

// parkingPrefix starts the name of a queue that keeps what another would have lost.
const parkingPrefix = "amq.parked."

// sharedParking parks for all queues that there is no room to give their own.
const sharedParking = parkingPrefix + "*"

func (q *queue) isParking() bool { return strings.HasPrefix(q.name, parkingPrefix) }

func (q *queue) mayPark() bool { return q.owner == nil && !q.autoDelete && !q.isParking() }

// parkOrList parks a message that nothing else holds, as soon as there is room.
func (m *Machine) parkOrList(v *vhost, message backlog.Message, event death.Event) {
	event.Onward = death.Route{}
	d := deadLetter{message, &departure{vhost: v.name, Event: event, parks: true}}
	wait := errUnfinished // If earlier ones wait, it goes behind them.
	if v.findWaitlist(d.holdup()) == nil {
		wait = m.park(v, d)
	}
	if wait != nil {
		m.keep(v, &message.Slot)
		m.waitlist(v, d.holdup(), d.listed(), wait)
	}
}

// park puts a copy of a dead letter in the parking queue of its own, or returns why it must wait.
func (m *Machine) park(v *vhost, d deadLetter) (wait error) {
	if d.Reason != death.Unroutable {
		d.History = m.historyAfter(d.History, d.Event)
	}
	parking := m.parkingFor(v, d.Event)
	wait = m.roomToMove(v, &targets{queues: []*queue{parking}}, d.History)
	var e envelope // The machine's own may be in the middle of a fan-out.
	if wait != nil || !m.reopen(&e, &d.Message) || m.refuses(parking, &e) {
		return wait
	}
	m.countQueue(ParkedMessages, parking)
	m.enqueue(parking, &e)
	return nil
}

// parkingFor returns the queue that parks the messages of another, which it makes if need be.
func (m *Machine) parkingFor(v *vhost, event death.Event) *queue {
	spec := queueSpec{name: ParkingName(event.Queue), kind: arguments.Classic, durable: true}
	if v.queues.Get(spec.name) == nil && !m.roomToPark(v, &spec) {
		spec.name = sharedParking
	}
	if parking := v.queues.Get(spec.name); parking != nil {
		return parking
	}
	m.emit(Effect{Kind: Notice, Detail: &Parked{v.name, event.Queue, spec.name, string(event.Reason)}})
	return m.createQueue(v, spec)
}

// roomToPark lets a virtual host have twice its limit of queues, since each may need a parking queue.
func (m *Machine) roomToPark(v *vhost, spec *queueSpec) bool {
	limit, ok := m.access.VHostLimit(v.name, access.MaxQueues)
	if !ok || limit > int64(queueLimit.most) {
		limit = int64(queueLimit.most)
	}
	return !m.features.Budget || int64(v.queues.Len()) < 2*limit && m.roomUpTo(spec.memory(), clientLevel, connectLevel) == nil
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
