package fsm

import (
	"fmt"

	"warren/amqpwire"
	"warren/fsm/access"
	"warren/fsm/arguments"
	"warren/fsm/backlog"
	"warren/fsm/footprint"
	"warren/fsm/policy"
	"warren/fsm/sorted"
)

// reservedPrefix starts the names that only the broker may give.
const reservedPrefix = "amq."

type vhost struct {
	name        string
	policies    *policy.Set
	exchanges   sorted.Map[string, *exchange]
	queues      sorted.Map[string, *queue]
	replyQueues sorted.Map[string, *queue] // Of direct reply-to. Only publishing reaches them.
	connections int64
	bindings    int
	consumers   int
	counters    Counters

	ruins     []ruin
	waitlists sorted.List[*waitlist]
	rollout   *rollout // Of policies that are not in force everywhere yet.
	commits   int      // Those under way.
	importing uint64   // The import that is adding to it.
	evicted   bool     // It is being deleted, and has no client left.
	wakeup

	account *account
	held    backlog.Totals // All its messages, each counted once per queue.
	// Its limits on those, as of some rules.
	limitsFrom            *access.State
	maxMessages, maxBytes int64
}

var builtInExchanges = []exchangeSpec{
	{name: "", kind: arguments.Direct, durable: true},
	{name: "amq.direct", kind: arguments.Direct, durable: true},
	{name: "amq.fanout", kind: arguments.Fanout, durable: true},
	{name: "amq.headers", kind: arguments.Headers, durable: true},
	{name: "amq.match", kind: arguments.Headers, durable: true},
	{name: "amq.rabbitmq.trace", kind: arguments.Topic, durable: true, internal: true},
	{name: "amq.topic", kind: arguments.Topic, durable: true},
}

// createVHost returns the virtual host of a name, which it makes if there is none.
func (m *Machine) createVHost(name string) *vhost {
	v := m.vhosts.Get(name)
	if v == nil {
		v = &vhost{name: name}
		m.addVHost(v)
		for _, spec := range builtInExchanges {
			m.createExchange(v, spec)
		}
	}
	return v
}

func (m *Machine) addVHost(v *vhost) {
	m.vhosts.Put(v.name, v)
	v.account = &m.account
	m.account.topology += v.memory()
}

func (v *vhost) memory() int64 { return vhostMemory + footprint.Strings(v.name) + v.policies.Memory() }

func newVHostMemory(name string) int64 {
	total := (&vhost{name: name}).memory()
	for _, spec := range builtInExchanges {
		total += spec.memory()
	}
	return total
}

func (m *Machine) requireVHost(name string) (*vhost, error) {
	if v := m.vhosts.Get(name); v != nil && m.access.HasVHost(name) { // Or it is half made, or half deleted.
		return v, nil
	}
	return nil, amqpwire.Errorf(amqpwire.NotAllowed, "vhost %s not found", name)
}

// deleteVHost reports whether it has finished. It closes connections without waiting for their
// nodes: nothing could go back.
func (m *Machine) deleteVHost(v *vhost, at *clientCursor) bool {
	removeQueue := func(q *queue) bool { m.deleteQueue(q); return m.effort.steps > 0 }
	removeExchange := func(x *exchange) bool { m.deleteExchange(x); return m.effort.steps > 0 }
	v.evicted = v.evicted || m.evictClients(v, at)
	if !v.evicted || !drain(&v.queues, removeQueue) || !drain(&v.exchanges, removeExchange) || !m.clearRuins(v, m.autoDelete) {
		return false
	}
	for v.waitlists.Len() > 0 {
		if !m.effort.spend(objectCost) {
			return false
		}
		m.removeWaitlist(*v.waitlists.First())
	}
	m.forgetDeadLetters(v)
	m.forgetUnroutable(v.name)
	m.unschedule(v)
	m.vhosts.Delete(v.name)
	m.account.topology -= v.memory()
	return true
}

func (m *Machine) evictClients(v *vhost, at *clientCursor) bool {
	reason := fmt.Sprintf("vhost '%s' is deleted", v.name)
	return m.walkClients(at, func(conn *connection) bool {
		if conn.vhost != v {
			return true
		}
		m.forceClose(conn, reason)
		return m.closeConnection(conn)
	}, func(ch *channel) bool {
		if ch.vhost != v {
			return true
		}
		if !ch.failed {
			m.failChannel(ch, amqpwire.Errorf(amqpwire.ConnectionForced, "%s", reason), 0)
		}
		return m.loseChannel(ch)
	})
}

func (v *vhost) queueResource(name string) arguments.Resource {
	return arguments.Resource{Kind: "queue", Name: name, VHost: v.name}
}

func (v *vhost) exchangeResource(name string) arguments.Resource {
	return arguments.Resource{Kind: "exchange", Name: name, VHost: v.name}
}

func notFound(r arguments.Resource) error {
	return amqpwire.Errorf(amqpwire.NotFound, "no %s", r)
}

func reservedName(r arguments.Resource) error {
	return amqpwire.Errorf(amqpwire.AccessRefused, "%s name '%s' contains reserved prefix 'amq.*'", r.Kind, r.Name)
}
