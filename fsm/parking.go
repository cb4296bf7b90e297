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
	spec := queueSpec{name: ParkingName(d.Queue), kind: arguments.Classic, durable: true}
	parking := v.queues.Get(spec.name)
	if parking != nil {
		wait = m.roomToMove(v, &targets{queues: []*queue{parking}}, d.History)
	} else if wait = m.roomToPark(v, &spec); wait == nil {
		parking = m.createQueue(v, spec)
		m.emit(Effect{Kind: Notice, Detail: &Parked{v.name, d.Queue, spec.name, string(d.Reason)}})
	}
	var e envelope // The machine's own may be in the middle of a fan-out.
	if wait != nil || !m.reopen(&e, &d.Message) || m.refuses(parking, &e) {
		return wait
	}
	m.countQueue(ParkedMessages, parking)
	m.enqueue(parking, &e)
	return nil
}

// roomToPark lets a virtual host have twice its limit of queues, since each may need a parking queue.
func (m *Machine) roomToPark(v *vhost, spec *queueSpec) error {
	if !m.features.Budget {
		return nil
	}
	limit, ok := m.access.VHostLimit(v.name, access.MaxQueues)
	if !ok || limit > int64(queueLimit.most) {
		limit = int64(queueLimit.most)
	}
	if int64(v.queues.Len()) >= 2*limit {
		return &Blockage{access.MaxQueues, arguments.Resource{VHost: v.name}}
	}
	if m.roomUpTo(spec.memory(), clientLevel, connectLevel) != nil {
		return &Blockage{Cause: LowOnMemory}
	}
	return nil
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
