package fsm

import (
	"cmp"
	"errors"
	"iter"
	"slices"

	"warren/fsm/backlog"
	"warren/fsm/death"
	"warren/fsm/footprint"
)

// waitlist holds messages that the machine must move on and cannot yet, for lack of effort or of
// room. Each source has its own, so that it holds up no other. A message costs no more here than it
// did in its queue, or waiting for memory would use memory up.
type waitlist struct {
	holdup
	vhost      *vhost
	messages   backlog.Ready
	arrivals   uint64
	fanOut     *fanOut // Of the one before the first.
	stuckSince int64   // The log time since which it has lacked room, or 0.
	charged    int64
	wakeup
}

// holdup is what the messages of a waitlist have in common. They are the dead letters of a queue,
// which may go first, or the due messages of a delayed exchange.
type holdup struct {
	source     string
	exchangeID uint64 // Zero for dead letters.
	targetID   uint64 // Of the first queue or exchange that due messages go to.

	onward      death.Route
	atLeastOnce bool
}

func (w *waitlist) Before(other *waitlist) bool {
	return cmp.Or(cmp.Compare(w.source, other.source), cmp.Compare(w.exchangeID, other.exchangeID),
		cmp.Compare(w.targetID, other.targetID), w.onward.Compare(other.onward), cmp.Compare(bit(w.atLeastOnce), bit(other.atLeastOnce))) < 0
}

func bit(b bool) backlog.Marks {
	if b {
		return 1
	}
	return 0
}

func (d deadLetter) holdup() holdup {
	return holdup{source: d.Queue, onward: d.Onward, atLeastOnce: d.atLeastOnce}
}

// reasons gives each a number. The order is stored data.
var reasons = []death.Reason{death.Rejected, death.Expired, death.MaxLength, death.DeliveryLimit, death.Oversized, death.Unroutable}

// listed returns a dead letter as a waitlist keeps it. Its count of returns has no more use, and
// holds the reason and whether it parks.
func (d deadLetter) listed() backlog.Message {
	d.Marks = d.Marks.Fresh() | backlog.Marks(slices.Index(reasons, d.Reason))<<1 | bit(d.parks)
	return d.Message
}

// letter undoes listed. The death is dated now.
func (w *waitlist) letter(message backlog.Message, wall int64) deadLetter {
	fate := message.Marks.Returns()
	event := death.Event{Queue: w.source, Reason: reasons[int(fate>>1)%len(reasons)], Time: wall / 1000, Onward: w.onward}
	return deadLetter{message, &departure{w.vhost.name, event, fate&1 != 0, w.atLeastOnce}}
}

func (v *vhost) findWaitlist(h holdup) *waitlist {
	if v.waitlists.Len() == 0 {
		return nil
	}
	w, _ := v.waitlists.Find(&waitlist{holdup: h})
	return w
}

// waitlistsOf yields those of a queue or, given its ID, of an exchange.
func (v *vhost) waitlistsOf(source string, exchangeID uint64) iter.Seq[*waitlist] {
	return func(yield func(*waitlist) bool) {
		if v.waitlists.Len() == 0 {
			return
		}
		for w := range v.waitlists.From(&waitlist{holdup: holdup{source: source, exchangeID: exchangeID}}) {
			if w.source != source || w.exchangeID != exchangeID || !yield(w) {
				return
			}
		}
	}
}

func (v *vhost) waitlisted(source string, exchangeID uint64) (memory int64, totals backlog.Totals) {
	if v.waitlists.Len() == 0 {
		return 0, totals // It is asked for each target of a message.
	}
	return sumUp(v.waitlistsOf(source, exchangeID))
}

func sumUp(waitlists iter.Seq[*waitlist]) (memory int64, totals backlog.Totals) {
	for w := range waitlists {
		memory += w.charged
		totals.Include(w.messages.Totals)
	}
	return memory, totals
}

// stuck sums up the queue's dead letters that wait for room. The others are as good as forwarded.
func (q *queue) stuck() (totals backlog.Totals) {
	for w := range q.vhost.waitlistsOf(q.name, 0) {
		if w.stuckSince != 0 {
			totals.Include(w.messages.Totals)
		}
	}
	return totals
}

func (m *Machine) purgeStuck(q *queue) (count int64) {
	for w := range q.vhost.waitlistsOf(q.name, 0) {
		if w.stuckSince != 0 {
			count += w.messages.Totals.Messages
			m.purgeWaitlist(w)
			m.schedule(w, m.now)
		}
	}
	return count
}

func (m *Machine) purgeWaitlist(w *waitlist) {
	m.discardAll(w.vhost, w.messages.Totals)
	w.messages = backlog.Ready{}
	m.reckonWaitlist(w)
}

func (m *Machine) requireWaitlist(v *vhost, h holdup) *waitlist {
	w := v.findWaitlist(h)
	if w == nil {
		w = &waitlist{holdup: h, vhost: v}
		v.waitlists.Insert(w)
		m.reckonWaitlist(w)
	}
	return w
}

// waitlist keeps a message that must wait for a reason.
func (m *Machine) waitlist(v *vhost, h holdup, message backlog.Message, wait error) {
	w := m.requireWaitlist(v, h)
	if m.enlist(w, message); w.serial == 0 {
		m.awaitTurn(w, wait)
	}
}

// listFanOut has the waitlist of a source see to what the router has found.
func (m *Machine) listFanOut(v *vhost, h holdup, e *envelope) {
	w := m.requireWaitlist(v, h)
	w.fanOut = m.startFanOut(v, e)
	m.schedule(w, m.now)
}

func (m *Machine) enlist(w *waitlist, message backlog.Message) {
	w.arrivals++
	message.Place, message.Deadline = w.arrivals, 0
	w.messages.Add(&message)
	m.effort.steps--
	m.reckonWaitlist(w)
}

func (m *Machine) reckonWaitlist(w *waitlist) {
	charge(&m.account.messages, &w.charged, waitlistMemory+footprint.Strings(w.source, w.onward.Exchange, w.onward.Key)+w.messages.Memory(w.exchangeID == 0))
}

func (m *Machine) removeWaitlist(w *waitlist) {
	if f := w.fanOut; f != nil { // Its virtual host is going.
		m.account.messages -= f.memory()
		m.discard(w.vhost, &f.message.Slot)
	}
	m.purgeWaitlist(w)
	charge(&m.account.messages, &w.charged, 0)
	m.unschedule(w)
	w.vhost.waitlists.Remove(w)
}

func (m *Machine) awaitTurn(w *waitlist, wait error) {
	_, blocked := errors.AsType[*Blockage](wait)
	switch {
	case blocked:
		w.stuckSince = cmp.Or(w.stuckSince, m.now)
		m.poll(w, w.stuckSince, int64(w.vhost.waitlists.Len())/4)
	case errors.Is(wait, errHeld):
		m.poll(w, m.now, 0)
	default:
		m.schedule(w, m.now)
	}
}

func (w *waitlist) wake(m *Machine) {
	for m.err == nil {
		if !m.spread(w.vhost, &w.fanOut) {
			m.awaitTurn(w, errUnfinished)
			return
		}
		if w.messages.Len() == 0 {
			m.removeWaitlist(w)
			return
		}
		if wait := m.moveFirst(w); wait != nil {
			m.awaitTurn(w, wait)
			return
		}
		w.stuckSince = 0
		m.reckonWaitlist(w)
	}
}

func (m *Machine) moveFirst(w *waitlist) (wait error) {
	x := w.vhost.exchanges.Get(w.source)
	switch first := w.messages.First(); {
	case m.effort.letters <= 0:
		return errUnfinished
	case w.exchangeID == 0:
		wait = m.forward(w.vhost, w.letter(first, m.wall))
	case x == nil || x.id != w.exchangeID:
		m.purgeWaitlist(w) // Delayed messages go with their exchange.
		return nil
	default:
		m.effort.letters -= readCost(first.Ref)
		wait = m.releaseListed(x, first, w.holdup)
	}
	if wait == nil {
		w.messages.PopFirst()
	}
	return wait
}
