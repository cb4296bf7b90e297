package fsm

import (
	"warren/fsm/arguments"
	"warren/fsm/backlog"
	"warren/fsm/death"
)

// distribute gives a message to its targets, and reports whether none refused it. A transaction
// has made sure of the room beforehand, and so is refused by none.
func (m *Machine) distribute(e *envelope, to *targets, roomIsSure bool) bool {
	for _, x := range to.delayers {
		m.delay(x, e)
	}
	taken := true
	for _, q := range to.queues {
		switch {
		case m.isDuplicate(q, e):
			m.countQueue(Deduplicated, q)
		case !roomIsSure && m.refuses(q, e):
			if taken = false; !e.published {
				m.parkRefused(q, e)
			}
		default:
			m.remember(q, e)
			m.enqueue(q, e)
		}
	}
	return taken
}

// isFull reports whether a message would take the queue past a length limit.
func (m *Machine) isFull(q *queue, e *envelope) bool {
	totals := &q.ready.Totals
	return q.settings.Exceeded(totals.Messages+1, totals.BodyBytes+int64(e.bodySize)) &&
		m.idleConsumer(q) == nil
}

// idleConsumer returns one that would get a new message at once, or nil.
func (m *Machine) idleConsumer(q *queue) *consumer {
	if q.ready.Len() > 0 || m.holder(q) != nil {
		return nil
	}
	return m.nextConsumer(q)
}

// refuses turns a message away from a full queue that does not drop its head.
func (m *Machine) refuses(q *queue, e *envelope) bool {
	if !q.settings.Limited() || q.settings.Overflow == arguments.DropHead || !m.isFull(q, e) {
		return false
	}
	q.counters[Refused]++
	if q.settings.Overflow == arguments.RejectPublishDLX {
		message := e.message()
		m.keep(q.vhost, &message.Slot)
		m.earnFor(e)
		m.die(q, message, death.MaxLength)
	}
	return true
}

func (e *envelope) message() (message backlog.Message) {
	e.fill(&message)
	return message
}

// fill spares the hot path a copy.
func (e *envelope) fill(message *backlog.Message) {
	message.Ref, message.BodySize, message.Marks, message.History = e.ref, e.bodySize, e.marks, e.history
}

// enqueue adds a message to a queue, or hands it straight to a consumer that is waiting.
func (m *Machine) enqueue(q *queue, e *envelope) {
	s := q.settings
	priority := s.DefaultPriority
	if e.hasPriority {
		priority = min(e.priority, s.MaxPriority)
	}
	q.arrivals++
	var message backlog.Message
	e.fill(&message)
	message.Place = backlog.Place(priority, q.arrivals)
	// As unsigned numbers, arguments.None is longer than any duration.
	if ttl := int64(min(uint64(e.ttl), uint64(s.MessageTTL))); ttl != arguments.None {
		message.Deadline = m.now + ttl
	}
	m.keep(q.vhost, &message.Slot)
	q.counters[Published]++

	if c := m.idleConsumer(q); c != nil {
		m.deliverTo(c, &message)
		return
	}
	q.ready.Add(&message)
	m.reckon(q)
	if message.Deadline != 0 || s.Limited() {
		m.touch(q)
		m.earnFor(e)
	} else if q.ready.Len() == 1 && q.line.Len() > 0 {
		m.touch(q) // It is held, or the effort has not lasted to find a consumer.
	}
}

// earnFor leaves out a message that is moved in bulk, which would pay for moving the next.
func (m *Machine) earnFor(e *envelope) {
	if e.published {
		m.effort.earn(e.ref)
	}
}

// isDuplicate never holds for a dead letter, which may be back from a round of retry queues.
func (m *Machine) isDuplicate(q *queue, e *envelope) bool {
	if q.seen == nil || e.history != nil {
		return false
	}
	id, ok := e.deduplicationID()
	return ok && q.seen.TakenAfter(id, m.now-q.settings.CacheTTL)
}

func (m *Machine) remember(q *queue, e *envelope) {
	if q.seen == nil || e.history != nil {
		return
	}
	id, ok := e.deduplicationID()
	if !ok {
		return
	}
	if q.seen.Add(id, m.now); q.remembersTooMany() {
		q.seen.DropOldest()
	} else {
		m.forgetSurplus(q)
	}
	m.reckon(q)
	m.schedule(q, q.nextDue())
}

func (m *Machine) forgetSurplus(q *queue) {
	for range min(m.surplusIDs(q), q.seen.Len()-1) {
		q.seen.DropOldest()
		if !q.forgets {
			q.forgets = true
			m.emit(Effect{Kind: Notice, Detail: &Forgetful{q.vhost.name, q.name}})
		}
	}
}

func (q *queue) remembersTooMany() bool {
	return q.settings.CacheSize != arguments.None && int64(q.seen.Len()) > q.settings.CacheSize
}
