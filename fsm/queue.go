package fsm

import (
	"warren/amqpwire"
	"warren/fsm/arguments"
	"warren/fsm/backlog"
	"warren/fsm/dedup"
	"warren/fsm/policy"
	"warren/fsm/sorted"
)

// queueSpec is a queue as it was declared.
type queueSpec struct {
	name                string
	kind                string // arguments.Classic or arguments.Quorum, once checkQueue has set it.
	durable, autoDelete bool
	owner               *connection // Of an exclusive queue.
	args                amqpwire.Table
}

type queue struct {
	queueSpec
	encodedArgs string // For snapshots, which must not take long over many queues.

	id       uint64
	vhost    *vhost
	hidden   bool // It takes direct replies.
	deleted  bool // Channels may still hold its messages.
	touched  bool // It is in Machine.touched.
	policy   *policy.Effective
	settings *arguments.Queue
	bindings sorted.List[*binding]

	heldBy   Address // A channel that is putting its messages back.
	arrivals uint64
	ready    backlog.Ready
	retrying *backlog.Waiting // Nil until a message waits for a retry.
	unacked  backlog.Totals
	seen     *dedup.Cache // Nil unless it deduplicates.
	forgets  bool         // It has had to drop IDs for lack of memory.

	charged, chargedIDs int64 // Its part of the account.

	consumers sorted.List[turn] // By priority and age.
	line      sorted.List[turn] // Those that can take a message, the next first.
	active    *consumer         // The single active consumer.

	lastUsed int64 // Log time.
	wakeup
	counters Counters
}

type sharedArgs struct {
	table   amqpwire.Table
	encoded string
}

func (q *queue) Before(other *queue) bool { return q.id < other.id }

func (q *queue) resource() arguments.Resource { return q.vhost.queueResource(q.name) }

// createQueue takes a spec that checkQueue has passed.
func (m *Machine) createQueue(v *vhost, spec queueSpec) *queue {
	// Queues are often declared by the thousand, all alike.
	encoded, last := amqpwire.AppendTable(nil, spec.args), &m.lastArgs
	if last.encoded != string(encoded) {
		*last = sharedArgs{spec.args, string(encoded)}
	}
	spec.args = nilIfEmpty(last.table)
	return m.startQueue(v, &queue{queueSpec: spec, encodedArgs: last.encoded})
}

func (m *Machine) startQueue(v *vhost, q *queue) *queue {
	q.id, q.lastUsed = m.nextSerial(), m.now
	v.addQueue(q)
	if q.owner != nil {
		q.owner.exclusive.Insert(q)
	}
	m.touch(q)
	return q
}

func (v *vhost) addQueue(q *queue) {
	q.vhost = v
	q.configure()
	q.directory().Put(q.name, q)
	v.account.topology += q.memory()
}

func (q *queue) directory() *sorted.Map[string, *queue] {
	if q.hidden {
		return &q.vhost.replyQueues
	}
	return &q.vhost.queues
}

// policyKind says which policies may apply.
func (q *queue) policyKind() policy.Kind {
	switch {
	case q.isParking():
		return policy.ParkingQueue
	case q.kind == arguments.Quorum:
		return policy.QuorumQueue
	}
	return policy.ClassicQueue
}

func (q *queue) configure() {
	if !q.hidden {
		q.policy = q.vhost.policiesFor(q.policyKind(), q.name).For(q.policyKind(), q.name)
	}
	// Arguments and policies were each checked when they were set.
	q.settings, _ = arguments.ParseQueue(q.resource(), q.kind, q.policy.Apply(q.args))
	if !q.settings.Deduplicate {
		q.seen = nil
	} else if q.seen == nil {
		q.seen = new(dedup.Cache)
	}
}

// reconfigure puts the virtual host's policies in force. Messages keep the deadlines that they
// have, and a new x-expires counts from now.
func (m *Machine) reconfigure(q *queue) {
	expires := q.settings.Expires
	if q.configure(); q.settings.Expires != expires {
		q.lastUsed = m.now
	}
	m.touch(q)
}

// held sums up the messages that no channel has.
func (q *queue) held() backlog.Totals {
	totals := q.ready.Totals
	if q.retrying != nil {
		totals.Include(q.retrying.Totals)
	}
	return totals
}

// purge takes no time, however many messages there are.
func (m *Machine) purge(q *queue) int64 {
	held := q.held()
	m.discardAll(q.vhost, held)
	q.ready, q.retrying = backlog.Ready{}, nil
	m.reckon(q)
	return held.Messages
}

// lockedTo reports whether the queue is exclusive to another connection than the channel's.
func (q *queue) lockedTo(ch *channel) bool { return q.owner != nil && q.owner != ch.connection }

func (q *queue) errLocked() error {
	if q.owner.isGoing() {
		return errHeld // The name is about to be free.
	}
	return amqpwire.Errorf(amqpwire.ResourceLocked, "cannot obtain exclusive access to locked %s. "+
		"It could be originally declared on another connection or the exclusive property value "+
		"does not match that of the original declaration.", q.resource())
}

// requireQueue returns a queue that the channel may use.
func (ch *channel) requireQueue(name string) (*queue, error) {
	q := ch.vhost.queues.Get(name)
	switch {
	case q == nil:
		return nil, notFound(ch.vhost.queueResource(name))
	case q.lockedTo(ch):
		return nil, q.errLocked()
	}
	return q, nil
}
