package fsm

import (
	"math"

	"warren/fsm/access"
	"warren/fsm/backlog"
	"warren/fsm/death"
	"warren/fsm/refusal"
)

// Redriven is the result of a redrive. What was not moved is still where it was.
type Redriven struct {
	Moved     uint64
	NoTarget  uint64 // They name no queue that they died in, or it is gone.
	Forbidden uint64 // The user may not write to their target.
	Full      uint64 // Their target is at its length limit, or the cluster is out of memory.
}

// redrive moves the messages that a queue held at its start, some with each proposal.
type redrive struct {
	id                    uint64
	requester             Address
	vhost, source, target string // With no target, each message goes where it last died.
	sourceID              uint64
	user                  string
	limit                 uint64
	cursor, lastArrival   uint64
	Redriven
	wakeup
}

// startRedrive moves up to count messages, or all for 0, to queues that the user may write to.
// Unless it refuses, a Result with a *Redriven follows.
func (m *Machine) startRedrive(requester Address, source *queue, target string, count uint64, user string) error {
	v := source.vhost
	to := v.queues.Get(target)
	switch {
	case source.owner != nil:
		return refusal.Field("queue", "%s is exclusive to a connection", source.resource())
	case target == "":
	case !m.access.Allows(user, v.name, access.Write, target):
		return refusal.Deny("write access to %s refused for user '%s'", v.queueResource(target), user)
	case to == nil:
		return refusal.Missing("no %s", v.queueResource(target))
	}
	if count == 0 {
		count = math.MaxUint64
	}
	r := &redrive{
		id: m.nextSerial(), requester: requester, vhost: v.name, source: source.name, target: target,
		sourceID: source.id, user: user, limit: count, lastArrival: source.arrivals,
	}
	m.redrives.Put(r.id, r)
	r.wake(m)
	return nil
}

func (r *redrive) wake(m *Machine) {
	var source *queue
	if v := m.vhosts.Get(r.vhost); v != nil {
		source = v.queues.Get(r.source)
	}
	for more := source != nil && source.id == r.sourceID; more && r.Moved < r.limit && m.err == nil; more = r.advance(m, source) {
		if m.effort.moves <= 0 {
			m.schedule(r, m.now)
			return
		}
	}
	m.redrives.Delete(r.id)
	m.result(r.requester, new(r.Redriven))
}

// advance looks at one message, and reports whether there may be more.
func (r *redrive) advance(m *Machine, source *queue) (more bool) {
	message, ok := source.ready.Seek(r.cursor)
	if !ok {
		return false
	}
	if backlog.Arrival(message.Place) > r.lastArrival {
		r.cursor, more = backlog.NextPriority(message.Place)
		return more
	}
	r.cursor = message.Place + 1
	m.effort.moves -= readCost(message.Ref)
	if !message.ExpiredAt(m.now) {
		r.move(m, source, message)
	}
	return true
}

func (r *redrive) move(m *Machine, source *queue, message backlog.Message) {
	e := &m.envelope
	if message.History = m.historyRedriven(message.History); !m.reopen(e, &message) {
		return
	}
	name := r.target
	if name == "" && e.history != nil {
		name = e.history.LastQueue()
	} else if name == "" {
		name, _ = death.LastQueueIn(e.properties().Headers)
	}
	switch target := source.vhost.queues.Get(name); {
	case target == nil:
		r.NoTarget++
	case !m.access.Allows(r.user, r.vhost, access.Write, name):
		r.Forbidden++
	case target != source && m.isFull(target, e), // Not even drop-head may lose a message for it.
		m.backlog() > m.moveRoom():
		r.Full++
	default:
		source.ready.Remove(message.Place)
		m.reckon(source)
		m.discard(source.vhost, &message.Slot)
		m.enqueue(target, e)
		m.touch(target)
		r.Moved++
	}
}

func (m *Machine) historyRedriven(before *death.History) *death.History {
	if last := &m.lastDeath; last.before != before || last.event != (death.Event{}) {
		last.before, last.event, last.after = before, death.Event{}, before.Redriven()
	}
	return m.lastDeath.after
}
