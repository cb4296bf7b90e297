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
	committed   bool   // Its publishes are done, and its settlements are under way.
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

// commit applies a Transaction command, whose payload is stored at a place. It checks all of it
// first, so that a failure leaves nothing done.
func (m *Machine) commit(ch *channel, publishes []byte, place Ref) (amqpwire.MethodID, error) {
	if ch.mode != transactional {
		return amqpwire.TxCommitID, amqpwire.Errorf(amqpwire.PreconditionFailed, "channel is not transactional")
	}
	if !ch.uncommitted.committed {
		if cause, err := m.commitPublishes(ch, publishes, place); err != nil {
			return cause, err
		}
		ch.uncommitted.committed = true
	}
	if err := m.settled(ch, m.carryOutCommitted(ch)); err != nil {
		return 0, err
	}
	m.reply(ch.address, &amqpwire.TxCommitOk{})
	return 0, nil
}

func (m *Machine) commitPublishes(ch *channel, publishes []byte, place Ref) (amqpwire.MethodID, error) {
	var plan commitPlan
	cause, err := eachPublish(publishes, place, func(c command.Command, place Ref) (amqpwire.MethodID, error) {
		m.stop(c.CheckKnown())
		return m.prepare(ch, &c, place, &plan)
	})
	if err != nil || len(publishes) == 0 {
		return cause, err
	}
	if plan.demand.memory > m.backlogRoom() {
		return amqpwire.TxCommitID, amqpwire.Errorf(amqpwire.PreconditionFailed,
			"the cluster has too little memory for a transaction that enqueues %d messages", plan.enqueues)
	}
	if err := m.roomToPublish(ch.vhost, &plan.demand); err != nil {
		return amqpwire.TxCommitID, err
	}
	return eachPublish(publishes, place, func(c command.Command, place Ref) (amqpwire.MethodID, error) {
		e := &m.envelope
		x, err := m.receive(ch, &c, place, e)
		if err == nil {
			m.route(x, e)
			m.accept(ch, x, e, c.Flags)
		}
		return amqpwire.BasicPublishID, err
	})
}

// carryOutCommitted reports whether it has finished.
func (m *Machine) carryOutCommitted(ch *channel) bool {
	for u := &ch.uncommitted; u.settlements.Len() > 0; u.settlements.DropFirst() {
		if m.effort.steps <= 0 || !m.carryOut(ch, *u.settlements.First()) {
			return false
		}
	}
	ch.uncommitted.through, ch.uncommitted.committed = 0, false
	return true
}

func eachPublish(all []byte, place Ref, do func(command.Command, Ref) (amqpwire.MethodID, error)) (amqpwire.MethodID, error) {
	for rest := all; len(rest) > 0; {
		c, after, err := command.Next(rest)
		if err != nil || c.Op != command.Publish {
			return amqpwire.TxCommitID, command.ErrMalformed
		}
		rest = after
		if cause, err := do(c, place.Part(len(all)-len(rest)-len(c.Payload), len(c.Payload))); err != nil {
			return cause, err
		}
	}
	return 0, nil
}

// prepare checks a publish.
func (m *Machine) prepare(ch *channel, c *command.Command, place Ref, plan *commitPlan) (amqpwire.MethodID, error) {
	e := &m.envelope
	x, err := m.receive(ch, c, place, e)
	if err != nil {
		return amqpwire.BasicPublishID, err
	}
	if m.route(x, e); m.router.held {
		return amqpwire.TxCommitID, errHeld
	}
	plan.demand.add(ch.vhost, &m.router.targets, nil)
	if plan.enqueues += m.router.count(); m.features.SplitWork {
		plan.enqueues += m.router.detours / objectCost // They take time too.
	}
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
	demand     demand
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
