package fsm

import (
	"fmt"

	"warren/amqpwire"
	"warren/fsm/arguments"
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
		m.vhosts.Put(name, v)
		for _, spec := range builtInExchanges {
			m.createExchange(v, spec)
		}
	}
	return v
}

func (m *Machine) requireVHost(name string) (*vhost, error) {
	if v := m.vhosts.Get(name); v != nil {
		return v, nil
	}
	return nil, amqpwire.Errorf(amqpwire.NotAllowed, "vhost %s not found", name)
}

// deleteVHost closes its connections without waiting for their nodes: nothing could go back.
func (m *Machine) deleteVHost(v *vhost) {
	reason := fmt.Sprintf("vhost '%s' is deleted", v.name)
	for e := range m.epochs.All() {
		for _, conn := range e.connections.Values() {
			if conn.vhost == v {
				m.forceClose(conn, reason)
				m.closeConnection(conn)
			}
		}
		for _, ch := range e.channels.Values() {
			if ch.vhost != v {
				continue
			}
			if !ch.failed {
				m.failChannel(ch, amqpwire.Errorf(amqpwire.ConnectionForced, "%s", reason), 0)
			}
			m.loseChannel(ch)
		}
	}
	for _, q := range v.queues.Values() {
		m.removeQueue(q)
	}
	for _, x := range v.exchanges.Values() {
		m.removeExchange(x)
	}
	m.forgetDeadLetters(v.name)
	m.forgetUnroutable(v.name)
	m.vhosts.Delete(v.name)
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
