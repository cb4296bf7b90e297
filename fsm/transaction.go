package fsm

import (
	"math"

	"warren/amqpwire"
	"warren/fsm/arguments"
	"warren/fsm/backlog"
	"warren/fsm/command"
	"warren/fsm/dedup"
)

// commit applies a Transaction command, whose payload ends at an offset in the entry. It checks
// all of it first, so that a failure leaves nothing done.
func (m *Machine) commit(ch *channel, commands []byte, end uint32) (amqpwire.MethodID, error) {
	if ch.mode != transactional {
		return amqpwire.TxCommitID, amqpwire.Errorf(amqpwire.PreconditionFailed, "channel is not transactional")
	}
	var plan admissions
	cause, err := eachCommand(commands, end, func(c command.Command, end uint32) (amqpwire.MethodID, error) {
		return m.prepare(ch, &c, end, &plan)
	})
	if err != nil {
		return cause, err
	}
	cause, err = eachCommand(commands, end, func(c command.Command, end uint32) (amqpwire.MethodID, error) {
		if c.Op != command.Publish {
			return 0, nil
		}
		return amqpwire.BasicPublishID, m.publish(ch, &c, end)
	})
	if err != nil {
		return cause, err
	}
	for ch.uncommitted.Len() > 0 {
		d := ch.uncommitted.First()
		m.conclude(ch, d, d.outcome)
		ch.uncommitted.DropFirst()
	}
	m.reply(ch.address, &amqpwire.TxCommitOk{})
	return 0, nil
}

func eachCommand(rest []byte, end uint32, do func(command.Command, uint32) (amqpwire.MethodID, error)) (amqpwire.MethodID, error) {
	for len(rest) > 0 {
		c, after, err := command.Next(rest)
		if err != nil {
			return amqpwire.TxCommitID, err
		}
		rest = after
		if cause, err := do(c, end-uint32(len(rest))); err != nil {
			return cause, err
		}
	}
	return 0, nil
}

// prepare checks a publish, or sets the deliveries aside that a method settles.
func (m *Machine) prepare(ch *channel, c *command.Command, end uint32, plan *admissions) (amqpwire.MethodID, error) {
	if c.Op != command.Publish {
		id, _ := amqpwire.PeekMethod(c.Payload)
		if c.Op != command.Method || !settles(id) {
			return amqpwire.TxCommitID, command.ErrMalformed
		}
		return id, m.acknowledge(ch, id, c.Payload)
	}
	e := &m.envelope
	x, err := m.receive(ch, c, end, e)
	if err != nil {
		return amqpwire.BasicPublishID, err
	}
	m.router.route(x, e)
	for _, q := range m.router.queues {
		if q.settings.Limited() && q.settings.Overflow != arguments.DropHead && !m.isDuplicate(q, e) && !plan.admit(q, e) {
			// RabbitMQ's words, although here nothing is committed.
			return amqpwire.TxCommitID, amqpwire.Errorf(amqpwire.PreconditionFailed, "partial tx completion")
		}
	}
	return 0, nil
}

// admissions tracks what a transaction would add to queues that refuse messages when full.
type admissions map[*queue]*admission

type admission struct {
	totals backlog.Totals
	credit int // How many messages consumers would take at once.
	ids    map[dedup.ID]bool
}

func (plan *admissions) admit(q *queue, e *envelope) bool {
	a := (*plan)[q]
	if a == nil {
		if *plan == nil {
			*plan = make(admissions)
		}
		a = &admission{totals: q.ready.Totals, credit: q.credit(), ids: make(map[dedup.ID]bool)}
		(*plan)[q] = a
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

// rollBack makes the deliveries that the open transaction has settled unacknowledged again.
func (ch *channel) rollBack() {
	for ch.uncommitted.Len() > 0 {
		d := ch.uncommitted.PopFirst()
		d.outcome = acked
		ch.unacked.Insert(d)
	}
}
