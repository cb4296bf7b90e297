package fsm

import (
	"slices"

	"warren/fsm/backlog"
)

// wideFanOut is the most queues that a message reaches in one step.
var wideFanOut = 16384

// fanOut is a message that has been routed to more queues than that, and those that lack it yet.
// Nothing from the same source overtakes it, and it is never given up half way.
type fanOut struct {
	message             backlog.Message
	queues              []*queue
	published           bool // By a client, to exchange.
	exchange            string
	roomIsSure, refused bool // As distribute has them.
}

func (m *Machine) isWide() bool { return len(m.router.queues) > wideFanOut && m.features.SplitWork }

// startFanOut takes over what the router has found.
func (m *Machine) startFanOut(v *vhost, e *envelope) *fanOut {
	m.distribute(e, &targets{delayers: m.router.delayers}, false)
	f := &fanOut{message: e.message(), queues: m.router.queues, published: e.published}
	m.router.queues = nil
	m.keep(v, &f.message.Slot)
	m.account.messages += f.memory()
	m.effort.steps -= len(f.queues) / 4
	return f
}

// memory keeps the room that the copies were admitted to.
func (f *fanOut) memory() int64 { return (&targets{queues: f.queues}).memory(f.message.History) }

// spread goes on with a fan-out, if there is one, and reports whether none is left.
func (m *Machine) spread(v *vhost, under **fanOut) bool {
	f, e := *under, &m.envelope
	if f == nil {
		return true
	}
	n := min(len(f.queues), max(m.effort.steps/searchCost, 1))
	if !m.effort.spend(n*searchCost) || !m.reopen(e, &f.message) {
		return false
	}
	e.published = f.published
	next := targets{queues: slices.DeleteFunc(slices.Clone(f.queues[:n]), func(q *queue) bool { return q.deleted })}
	f.refused = !m.distribute(e, &next, f.roomIsSure) || f.refused
	m.account.messages -= f.memory()
	if f.queues = f.queues[n:]; len(f.queues) > 0 {
		m.account.messages += f.memory()
		return false
	}
	m.discard(v, &f.message.Slot)
	*under = nil
	return true
}
