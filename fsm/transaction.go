package fsm

import (
	"math"

	"warren/amqpwire"
	"warren/fsm/arguments"
	"warren/fsm/backlog"
	"warren/fsm/command"
	"warren/fsm/dedup"
	"warren/fsm/sorted"
)

// maxTransactionEnqueues bounds a commit, which cannot be spread over entries as a batch can.
const maxTransactionEnqueues = 250_000

// uncommitted is what the open transaction has settled. The deliveries stay unacknowledged until
// the commit, so neither a settlement nor a rollback takes longer for covering many.
type uncommitted struct {
	// Their order by tag is one to carry them out in: a multiple takes what those before it left.
	settlements sorted.List[settlement]
	through     uint64 // No delivery up to this tag is left to settle.
}

func (u *uncommitted) add(s settlement) {
	if u.settlements.Insert(s); s.multiple {
		u.through = s.tag
	}
}

func (u *uncommitted) covers(tag uint64) bool {
	if u.settlements.Len() == 0 {
		return false
	}
	_, named := u.settlements.Find(settlement{tag: tag})
	return named || tag <= u.through
}

// commit applies a Transaction command, whose payload ends at an offset in the entry. It checks
// all of it first, so that a failure leaves nothing done.
func (m *Machine) commit(ch *channel, publishes []byte, end uint32) (amqpwire.MethodID, error) {
	if ch.mode != transactional {
		return amqpwire.TxCommitID, amqpwire.Errorf(amqpwire.PreconditionFailed, "channel is not transactional")
	}
	var plan commitPlan
	cause, err := eachPublish(publishes, end, func(c command.Command, end uint32) (amqpwire.MethodID, error) {
		m.stop(c.CheckKnown())
		return m.prepare(ch, &c, end, &plan)
	})
	if err != nil {
		return cause, err
	}
	cause, err = eachPublish(publishes, end, func(c command.Command, end uint32) (amqpwire.MethodID, error) {
		return amqpwire.BasicPublishID, m.publish(ch, &c, end)
	})
	if err != nil {
		return cause, err
	}
	for ch.uncommitted.settlements.Len() > 0 {
		m.carryOut(ch, ch.uncommitted.settlements.PopFirst())
	}
	ch.uncommitted.through = 0
	m.reply(ch.address, &amqpwire.TxCommitOk{})
	return 0, nil
}

func eachPublish(rest []byte, end uint32, do func(command.Command, uint32) (amqpwire.MethodID, error)) (amqpwire.MethodID, error) {
	for len(rest) > 0 {
		c, after, err := command.Next(rest)
		if err != nil || c.Op != command.Publish {
			return amqpwire.TxCommitID, command.ErrMalformed
		}
		rest = after
		if cause, err := do(c, end-uint32(len(rest))); err != nil {
			return cause, err
		}
	}
	return 0, nil
}

// prepare checks a publish.
func (m *Machine) prepare(ch *channel, c *command.Command, end uint32, plan *commitPlan) (amqpwire.MethodID, error) {
	e := &m.envelope
	x, err := m.receive(ch, c, end, e)
	if err != nil {
		return amqpwire.BasicPublishID, err
	}
	m.route(x, e)
	plan.enqueues += m.router.targets()
	if plan.enqueues > maxTransactionEnqueues {
		return amqpwire.TxCommitID, amqpwire.Errorf(amqpwire.PreconditionFailed,
			"a transaction may not enqueue more than %d messages, counting each once per queue that it reaches", maxTransactionEnqueues)
	}
	for _, q := range m.router.queues {
		if q.settings.Limited() && q.settings.Overflow != arguments.DropHead && !m.isDuplicate(q, e) && !plan.admit(q, e) {
			// RabbitMQ's words, although here nothing is committed.
			return amqpwire.TxCommitID, amqpwire.Errorf(amqpwire.PreconditionFailed, "partial tx completion")
		}
	}
	return 0, nil
}

// commitPlan tracks what a transaction would add to queues.
type commitPlan struct {
	enqueues   int
	admissions map[*queue]*admission // To those that refuse messages when full.
}

type admission struct {
	totals backlog.Totals
	credit int // How many messages consumers would take at once.
	ids    map[dedup.ID]bool
}

func (plan *commitPlan) admit(q *queue, e *envelope) bool {
	a := plan.admissions[q]
	if a == nil {
		if plan.admissions == nil {
			plan.admissions = make(map[*queue]*admission)
		}
		a = &admission{totals: q.ready.Totals, credit: q.credit(), ids: make(map[dedup.ID]bool)}
		plan.admissions[q] = a
	}
	if q.seen != nil {
		if id, ok := e.deduplicationID(); ok && a.ids[id] {
			return true
		} else if ok {
			a.ids[id] = true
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
