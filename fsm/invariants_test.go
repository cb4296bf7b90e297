package fsm

import (
	"fmt"
	"maps"

	"warren/fsm/backlog"
	"warren/fsm/sorted"
)

// audit counts again what the machine keeps count of.
type audit struct {
	m        *Machine
	unacked  map[*queue]backlog.Totals
	places   map[*queue]map[uint64]bool
	problems []string
}

func (a *audit) require(ok bool, format string, args ...any) {
	if !ok {
		a.problems = append(a.problems, fmt.Sprintf(format, args...))
	}
}

// checkInvariants holds between any two proposals.
func checkInvariants(m *Machine) error {
	a := &audit{m: m, unacked: make(map[*queue]backlog.Totals), places: make(map[*queue]map[uint64]bool)}
	used := make(map[string]usage)
	for e := range m.epochs.All() {
		for conn := range e.connections.All() {
			u := used[conn.info.GetUser()]
			used[conn.info.GetUser()] = usage{u.connections + 1, u.channels + int64(conn.channels.Len())}
		}
		for ch := range e.channels.All() {
			a.channel(ch)
		}
		if e.ended {
			a.timer("an ended epoch", e, 0)
			continue
		}
		for in := range e.inboxes.All() {
			a.awake("an inbox", in)
		}
	}
	a.require(maps.Equal(used, m.usage), "users have %v open, not %v", used, m.usage)
	for v := range m.vhosts.All() {
		bindings, consumers := 0, 0
		for _, q := range append(v.queues.Values(), v.replyQueues.Values()...) {
			consumers += q.consumers.Len()
			a.queue(q)
		}
		exchanges := v.exchanges.Values()
		for _, r := range v.ruins {
			a.timer("a ruin", v, 0)
			if r.queue != nil {
				consumers += r.queue.consumers.Len()
			} else {
				exchanges = append(exchanges, r.exchange)
			}
		}
		for w := range v.waitlists.All() {
			a.awake("a waitlist", w)
		}
		for _, x := range exchanges {
			if x.delayed.NextDue() > m.now {
				a.timer("exchange "+x.name, x, x.delayed.NextDue())
			} else {
				a.awake("exchange "+x.name, x)
			}
			bindings += x.bindings.Len()
			for b := range x.bindings.All() {
				_, listed := b.inbound().Find(b)
				a.require(listed && (!b.isRuined() || len(v.ruins) > 0), "a binding of %s dangles", x.name)
			}
		}
		a.require(bindings == v.bindings && consumers == v.consumers, "vhost %s has miscounted its bindings or consumers", v.name)
	}
	if len(m.desk.requests) > 0 {
		a.timer("the desk", &m.desk, 0)
	}
	a.require(m.dying.Len() == 0 || !m.features.Budget, "dead letters are in no waitlist")
	for t := range m.timers.All() {
		q, isQueue := t.sleeper.(*queue)
		x, isExchange := t.sleeper.(*exchange)
		a.require((!isQueue || !q.deleted) && (!isExchange || !x.deleted), "something deleted has a timer, which a snapshot would lose")
	}
	var live int64
	for ref := range m.Snapshot().Refs() {
		live += int64(ref.Size)
	}
	a.require(live == m.LiveBytes(), "a snapshot refers to %d bytes, not %d", live, m.LiveBytes())
	a.require(len(m.touched)+len(m.resumed) == 0, "work is left that a snapshot would lose")
	if a.problems != nil {
		return fmt.Errorf("%q", a.problems)
	}
	return nil
}

func (a *audit) timer(name string, s sleeper, due int64) {
	w := s.alarm()
	_, listed := a.m.timers.Find(timer{wakeup: *w})
	a.require(due == backlog.Never || listed && w.due <= max(due, a.m.now), "%s would sleep past %d", name, due)
}

// awake is for what polls.
func (a *audit) awake(name string, s sleeper) { a.timer(name, s, a.m.now+longestPoll) }

func (a *audit) place(q *queue, place uint64) {
	if a.places[q] == nil {
		a.places[q] = make(map[uint64]bool)
	}
	a.require(!a.places[q][place], "a message of %s is in two places", q.name)
	a.places[q][place] = true
}

func (a *audit) channel(ch *channel) {
	held, prefetched, timeouts := make(map[*consumer]int), 0, 0
	for _, list := range []*sorted.List[outstanding]{&ch.unacked, &ch.unwritten} {
		for d := range list.All() {
			totals := a.unacked[d.queue]
			totals.Add(&d.Slot)
			a.unacked[d.queue] = totals
			a.place(d.queue, d.Place)
			if d.consumer != nil && !d.autoAck {
				held[d.consumer]++
				prefetched++
			}
			if d.timeoutAt != 0 {
				timeouts++
				a.timer("a channel", ch, d.timeoutAt)
			}
		}
	}
	if ch.closing {
		a.timer("a closing channel", ch, 0)
	}
	for s := range ch.uncommitted.settlements.All() {
		a.require(s.multiple || ch.holds(s.tag), "a transaction settles delivery %d, which is gone", s.tag)
	}
	a.require(prefetched == ch.prefetched && timeouts == ch.timeouts.Len(), "a channel has lost count of its deliveries")
	for c := range ch.consumers.All() {
		q := c.queue
		a.require(held[c] == c.unacked, "consumer %s holds %d, not %d", c.tag, held[c], c.unacked)
		a.require(c.prefetch == 0 || c.unacked <= int(c.prefetch) || ch.connection.info.GetLiveQos(), "consumer %s is past its prefetch", c.tag)
		if ch.failed || q.deleted || q.heldBy != (Address{}) {
			continue // It may stand in a line that it will get nothing from, or be about to join one.
		}
		eligible := c.hasCredit() && (!q.settings.SingleActiveConsumer || q.active == c && !q.outranked())
		a.require(eligible == (c.line != nil), "consumer %s: eligible is %v, but its line is %v", c.tag, eligible, c.line)
		if c.line == c.waitingLine() && ch.hasRoom(c.autoAck) {
			a.awake("a channel that has room", ch)
		}
	}
}

func (a *audit) queue(q *queue) {
	var ready backlog.Totals
	expiry := int64(backlog.Never)
	for message := range q.ready.Skip(0) {
		ready.Add(&message.Slot)
		a.place(q, message.Place)
		if message.Deadline != 0 {
			expiry = min(expiry, message.Deadline)
		}
	}
	a.require(ready == q.ready.Totals && a.unacked[q] == q.unacked, "queue %s has lost count", q.name)
	a.require(expiry == q.ready.NextExpiry(), "queue %s has lost a deadline", q.name)
	a.require(!q.touched, "queue %s would never be served again", q.name)
	if q.heldBy != (Address{}) {
		a.awake("held queue "+q.name, q)
		return
	}
	a.timer("queue "+q.name, q, q.nextDue())
	busy := q.serial != 0 && q.due <= a.m.now
	a.require(busy || q.ready.Len() == 0 || q.line.Len() == 0, "queue %s has both messages and idle consumers", q.name)
	a.require(!q.settings.SingleActiveConsumer || q.consumers.Len() == 0 || q.active != nil, "queue %s has no active consumer", q.name)
}
