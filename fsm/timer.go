package fsm

import (
	"warren/fsm/arguments"
	"warren/fsm/backlog"
)

// budget bounds the bulk work of one proposal, so that a million messages expiring in one queue
// hold up no other. It is a count and not a time, since every replica must stop at the same
// message. A unit is about what it takes to drop one.
type budget struct {
	moves   int // For taking messages out of queues and exchanges.
	letters int // For routing dead letters.
}

// fullBudget is spent in a few milliseconds.
var fullBudget = budget{moves: 16384, letters: 16384}

const (
	searchCost = 3 // For reaching into the middle of a long queue.
	wakeCost   = 8 // For looking at a sleeper, which may turn out to have nothing to do.
)

// readCost is for a message that must be read from storage and routed.
func readCost(ref Ref) int { return 16 + int(ref.Size/1024) }

// earn pays for a death that a client's own command may cause, so that the work cannot pile up
// under a steady load.
func (b *budget) earn(ref Ref) {
	b.moves += 1 + searchCost + readCost(ref)
	b.letters += readCost(ref)
}

// sleeper is something that has work to do at a log time.
type sleeper interface {
	alarm() *wakeup
	wake(*Machine)
}

// wakeup is when a sleeper is next woken. That may be earlier than it needs: a timer is moved
// only forward, which is rare, and not each time that a deadline recedes.
type wakeup struct {
	due    int64
	serial uint64 // Orders timers that are due together. Zero if none is set.
}

func (w *wakeup) alarm() *wakeup { return w }

type timer struct {
	wakeup
	sleeper sleeper
}

func (t timer) Before(other timer) bool {
	return t.due < other.due || t.due == other.due && t.serial < other.serial
}

// NextDeadline returns the log time at which the machine needs a proposal, if only a tick.
func (m *Machine) NextDeadline() (logTime int64, ok bool) {
	switch {
	case m.dying.Len() > 0 && !m.heldBack:
		return m.now, true
	case m.timers.Len() > 0:
		return m.timers.First().due, true
	}
	return 0, false
}

// schedule has s woken no later than due. What is overdue queues up behind the others that are.
func (m *Machine) schedule(s sleeper, due int64) {
	w := s.alarm()
	if due = max(due, m.now); due == backlog.Never || w.serial != 0 && w.due <= due {
		return
	}
	m.unschedule(s)
	*w = wakeup{due, m.nextSerial()}
	m.timers.Insert(timer{*w, s})
}

func (m *Machine) unschedule(s sleeper) {
	if w := s.alarm(); w.serial != 0 {
		m.timers.Remove(timer{wakeup: *w})
		*w = wakeup{}
	}
}

func (m *Machine) runTimers() {
	m.settle()
	for m.timers.Len() > 0 && m.timers.First().due <= m.now && m.budget.moves > 0 && m.err == nil {
		s := m.timers.First().sleeper
		m.unschedule(s)
		s.wake(m)
		m.settle()
		m.budget.moves -= wakeCost
	}
}

// sweepInterval spaces out the ticks that only free the memory of old message IDs.
const sweepInterval = 1000

// nextDue returns when the queue next has something to do, or backlog.Never.
func (q *queue) nextDue() int64 {
	switch {
	case q.deleted:
		return backlog.Never
	case q.overflows() || q.seen != nil && q.remembersTooMany():
		return 0
	}
	due := min(q.ready.NextExpiry(), q.retrying.NextDue(), q.expiresAt())
	if q.seen != nil && q.seen.Len() > 0 {
		due = min(due, q.seen.Oldest()+q.settings.CacheTTL+sweepInterval)
	}
	return due
}

// expiresAt returns when x-expires deletes the queue unless it is used, or backlog.Never.
func (q *queue) expiresAt() int64 {
	if q.settings.Expires == arguments.None || q.consumers.Len() > 0 {
		return backlog.Never
	}
	return q.lastUsed + q.settings.Expires
}

func (q *queue) wake(m *Machine) {
	// A message that was due no later than the queue gets to be dead-lettered, however late the tick.
	if at := q.expiresAt(); at <= m.now && min(q.ready.NextExpiry(), q.retrying.NextDue()) > at {
		m.deleteQueue(q)
		return
	}
	// Half of the budget is left for what serving the queue has to drop.
	reserve := m.budget.moves / 2
	for q.retrying.NextDue() <= m.now && m.budget.moves > reserve {
		message := q.retrying.PopFirst()
		q.ready.Add(&message)
		m.budget.moves -= 1 + searchCost
	}
	for q.hasStaleID(m.now) && m.budget.moves > reserve {
		q.seen.DropOldest()
		m.budget.moves -= 1 + searchCost
	}
	m.touch(q)
}

func (q *queue) hasStaleID(now int64) bool {
	return q.seen != nil && q.seen.Len() > 0 && (q.remembersTooMany() || q.seen.Oldest() <= now-q.settings.CacheTTL)
}
