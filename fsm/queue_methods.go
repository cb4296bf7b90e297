package fsm

import (
	"cmp"
	"math"
	"strings"

	"warren/amqpwire"
	"warren/fsm/access"
	"warren/fsm/arguments"
	"warren/fsm/death"
)

// replyToPrefix is the pseudo-queue of direct reply-to, and starts the names of its real ones.
const replyToPrefix = "amq.rabbitmq.reply-to"

func (m *Machine) queueDeclare(ch *channel, r *amqpwire.QueueDeclare, namedByNode bool) (*amqpwire.QueueDeclareOk, error) {
	if r.Queue == replyToPrefix || ch.vhost.replyQueues.Get(r.Queue) != nil {
		return &amqpwire.QueueDeclareOk{Queue: r.Queue, ConsumerCount: 1}, nil
	}
	var q *queue
	var err error
	if r.Passive || strings.HasPrefix(r.Queue, replyToPrefix+".") {
		q, err = ch.requireQueue(r.Queue)
	} else {
		q, err = m.declareQueue(ch, r, namedByNode)
	}
	if err != nil {
		return nil, err
	}
	q.lastUsed = m.now
	return &amqpwire.QueueDeclareOk{
		Queue: q.name, MessageCount: count32(q.ready.Totals.Messages), ConsumerCount: uint32(q.consumers.Len()),
	}, nil
}

func (m *Machine) declareQueue(ch *channel, r *amqpwire.QueueDeclare, namedByNode bool) (*queue, error) {
	v := ch.vhost
	spec := queueSpec{name: r.Queue, durable: r.Durable && !r.Exclusive, autoDelete: r.AutoDelete, args: r.Arguments}
	if r.Exclusive {
		if spec.owner = ch.connection; spec.owner == nil {
			return nil, amqpwire.Errorf(amqpwire.PreconditionFailed, "an exclusive queue needs a connection")
		}
	}
	if q := v.queues.Get(spec.name); q != nil {
		if q.owner != spec.owner {
			return nil, q.errLocked()
		}
		return q, v.checkQueue(m.access, &spec, &q.queueSpec)
	}
	var err error
	if namedByNode {
		err = v.checkQueueArguments(&spec, arguments.Classic)
	} else {
		err = v.checkQueue(m.access, &spec, nil)
	}
	if err = cmp.Or(err, v.checkQueueLimit(m.access, spec.name, 0), m.roomToDeclare(spec.memory())); err != nil {
		return nil, err
	}
	return m.createQueue(v, spec), nil
}

// checkQueue changes nothing but to set spec.kind. It refuses a declaration that is invalid or,
// if there is a current one of that name, differs from it.
func (v *vhost) checkQueue(rules *access.State, spec, current *queueSpec) error {
	of := v.queueResource(spec.name)
	kind := arguments.Classic
	reserved := strings.HasPrefix(spec.name, reservedPrefix)
	if spec.durable && !spec.autoDelete && !reserved { // RabbitMQ gives no others the default type.
		kind = cmp.Or(rules.DefaultQueueType(v.name), kind)
	}
	switch err := v.checkQueueArguments(spec, kind); {
	case current == nil && (reserved || spec.name == ""):
		return reservedName(of)
	case current == nil || err != nil:
		return err
	}
	return cmp.Or(
		arguments.SameField(of, "durable", spec.durable, current.durable),
		arguments.SameField(of, "auto_delete", spec.autoDelete, current.autoDelete),
		arguments.SameQueue(of, spec.args, current.args),
		arguments.SameField(of, "x-queue-type", spec.kind, current.kind),
	)
}

func (v *vhost) checkQueueArguments(spec *queueSpec, defaultKind string) (err error) {
	of := v.queueResource(spec.name)
	if spec.kind, err = arguments.QueueType(of, spec.args, defaultKind); err == nil {
		_, err = arguments.ParseQueue(of, spec.kind, spec.args)
	}
	return cmp.Or(checkArgumentSize(spec.args), err)
}

// checkQueueLimit refuses a new queue if there is no room for it after those that are planned.
func (v *vhost) checkQueueLimit(rules *access.State, name string, planned int) error {
	if limit, ok := rules.VHostLimit(v.name, access.MaxQueues); ok && int64(v.queues.Len()+planned) >= limit {
		return amqpwire.Errorf(amqpwire.PreconditionFailed,
			"cannot declare queue '%s': queue limit in vhost '%s' (%d) is reached", name, v.name, limit)
	}
	return queueLimit.check(v.queues.Len() + planned)
}

func (m *Machine) queueDelete(ch *channel, r *amqpwire.QueueDelete) (uint32, error) {
	q := ch.vhost.queues.Get(r.Queue)
	switch {
	case q == nil:
		return 0, nil
	case q.lockedTo(ch):
		return 0, q.errLocked()
	case m.holder(q) != nil && (r.IfEmpty || r.IfUnused):
		return 0, errHeld
	case r.IfEmpty && q.held().Messages+q.stuck().Messages > 0:
		return 0, amqpwire.Errorf(amqpwire.PreconditionFailed, "%s not empty", q.resource())
	case r.IfUnused && q.consumers.Len() > 0:
		return 0, amqpwire.Errorf(amqpwire.PreconditionFailed, "%s in use", q.resource())
	}
	count := count32(q.held().Messages + m.purgeStuck(q))
	m.deleteQueue(q)
	return count, nil
}

// requireUnheld is requireQueue for a command that takes messages out.
func (m *Machine) requireUnheld(ch *channel, name string) (*queue, error) {
	q, err := ch.requireQueue(name)
	if err == nil && m.holder(q) != nil {
		return nil, errHeld
	}
	return q, err
}

func (m *Machine) queuePurge(ch *channel, name string) (uint32, error) {
	q, err := m.requireUnheld(ch, name)
	if err != nil {
		return 0, err
	}
	return count32(m.purge(q) + m.purgeStuck(q)), nil
}

// get reports whether it has delivered a message.
func (m *Machine) get(ch *channel, r *amqpwire.BasicGet) (bool, error) {
	q, err := m.requireUnheld(ch, r.Queue)
	if err != nil {
		return false, err
	}
	q.lastUsed = m.now
	defer m.reckon(q)
	m.flushConfirms()
	for m.expire(q); q.ready.AnyLiveAt(m.now); {
		if err := m.roomToGet(ch); err != nil {
			return false, err
		}
		if !m.effort.spend(2 * searchCost) {
			return false, errUnfinished
		}
		message := q.ready.PopFirst()
		if message.ExpiredAt(m.now) { // The answer does not wait for the queue's timer to get to it.
			m.dieInBulk(q, message, death.Expired)
		} else if e := m.deliver(ch, q, nil, r.NoAck, &message); e != nil {
			e.Count = count32(q.ready.Totals.Messages)
			return true, nil
		}
	}
	m.count(GotEmpty, ch, q)
	return false, nil
}

func (m *Machine) roomToGet(ch *channel) error {
	switch {
	case m.roomToDeliver(ch):
		return nil
	case ch.unwritten.Len() > 0:
		return errHeld // They are settled once the node has written them.
	}
	return amqpwire.Errorf(amqpwire.PreconditionFailed,
		"the cluster is out of memory for deliveries: settle some of the %d that this channel holds", ch.unacked.Len())
}

func count32(n int64) uint32 { return uint32(min(n, math.MaxUint32)) }
