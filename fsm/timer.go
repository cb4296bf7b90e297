package fsm

import (
	"math/bits"

	"warren/fsm/arguments"
	"warren/fsm/backlog"
)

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

const shortestPoll, longestPoll = 4, 512 // Milliseconds.

// poll has s woken to look again for something that it has awaited since a log time. The longer it
// has waited, the more rarely. Times are rounded, so that many sleepers share few ticks.
func (m *Machine) poll(s sleeper, since, atLeast int64) {
	wait := max(min((m.now-since)/8, longestPoll), shortestPoll, atLeast)
	period := int64(1) << (bits.Len64(uint64(wait)) - 1)
	m.schedule(s, m.now+period-m.now%period)
}

func (m *Machine) unschedule(s sleeper) {
	if w := s.alarm(); w.serial != 0 {
		m.timers.Remove(timer{wakeup: *w})
		*w = wakeup{}
	}
}

func (m *Machine) runTimers() {
	m.settle()
	for m.timers.Len() > 0 && m.timers.First().due <= m.now && m.effort.moves > 0 && m.effort.steps > 0 && m.err == nil {
		s := m.timers.First().sleeper
		m.unschedule(s)
		s.wake(m)
		m.settle()
		m.effort.moves -= wakeCost
	}
}

// sweepInterval spaces out the ticks that only free the memory of old message IDs.
const sweepInterval = 1000

// nextDue returns when the queue next has something to do, or backlog.Never.
func (q *queue) nextDue() int64 {
	switch {
	case q.deleted:
		return backlog.Never
	case q.overflows() || q.ready.Len() > 0 && q.line.Len() > 0 || q.seen != nil && q.remembersTooMany():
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
	// Half of the effort is left for what serving the queue has to drop.
	reserve := m.effort.moves / 2
	for q.retrying.NextDue() <= m.now && m.effort.moves > reserve {
		message := q.retrying.PopFirst()
		q.ready.Add(&message)
		m.effort.moves -= 1 + searchCost
	}
	if q.retrying.NextDue() == backlog.Never {
		q.retrying = nil
	}
	for q.hasStaleID(m.now) && m.effort.moves > reserve {
		q.seen.DropOldest()
		m.effort.moves -= 1 + searchCost
	}
	m.touch(q)
}

func (q *queue) hasStaleID(now int64) bool {
	return q.seen != nil && q.seen.Len() > 0 && (q.remembersTooMany() || q.seen.Oldest() <= now-q.settings.CacheTTL)
}
