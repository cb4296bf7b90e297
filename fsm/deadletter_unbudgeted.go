package fsm

import (
	"errors"

	"warren/fsm/sorted"
)

// With no budget, all dead letters that wait stay in one list, and an alarm holds back those that
// would multiply.

var errAlarm = errors.New("an alarm is on")

// forwardOrHoldBack lets one dead letter that must wait hold up all.
func (m *Machine) forwardOrHoldBack() {
	d := *m.dying.First()
	if m.heldBack = m.forward(m.vhosts.Get(d.vhost), d) != nil; !m.heldBack {
		m.dying.DropFirst()
	}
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

// forgetDeadLetters drops those of a virtual host that is going.
func (m *Machine) forgetDeadLetters(v *vhost) {
	var kept sorted.List[deadLetter]
	for d := range m.dying.All() {
		if d.vhost == v.name {
			m.discard(v, &d.Slot)
		} else {
			kept.Append(d)
		}
	}
	m.dying = kept
}
