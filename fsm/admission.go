package fsm

import (
	"math"

	"warren/fsm/backlog"
	"warren/fsm/command"
	"warren/fsm/dedup"
)

// admission is what a transaction would add to a queue that refuses messages when it is full.
type admission struct {
	queueID uint64
	totals  backlog.Totals
	credit  int // How many messages consumers would take at once.
	ids     dedup.Cache
}

// admit reports whether the queue has room for one more of a commit's messages.
func (c *commit) admit(q *queue, e *envelope) bool {
	a := c.admissions.Get(q.id)
	if a == nil {
		a = &admission{queueID: q.id, totals: q.ready.Totals, credit: q.credit()}
		c.admissions.Put(q.id, a)
	}
	if q.seen != nil {
		if id, ok := e.deduplicationID(); ok && a.ids.TakenAfter(id, 0) {
			return true
		} else if ok {
			a.ids.Add(id, 1)
		}
	}
	if a.credit > 0 {
		a.credit--
		return true
	}
	message := e.message()
	a.totals.Add(&message.Slot)
	return !q.settings.Exceeded(a.totals.Messages, a.totals.BodyBytes)
}

// credit returns how many messages the queue's consumers could take now, were it the only queue
// on their channels.
func (q *queue) credit() (total int) {
	taken := make(map[*channel]int)
	for t := range q.line.All() {
		c, ch := t.consumer, t.consumer.channel
		if total >= maxTransactionEnqueues {
			break
		}
		own, shared := math.MaxInt32, command.DeliveryWindow-int(ch.lastTag-ch.written)
		if !c.autoAck && c.prefetch != 0 {
			own = int(c.prefetch) - c.unacked
		}
		if !c.autoAck && ch.globalPrefetch != 0 {
			shared = min(shared, int(ch.globalPrefetch)-ch.prefetched)
		}
		n := max(min(own, shared-taken[ch]), 0)
		taken[ch] += n
		total += n
	}
	return total
}
