// Package permit knows which permissions each operation needs, over AMQP and HTTP alike.
// A refusal is an *amqpwire.Error in RabbitMQ's words.
package permit

import (
	"cmp"

	"warren/amqpwire"
	"warren/fsm/access"
)

// Method checks a method whose queue name has been filled in.
func Method(state *access.State, user, vhost string, method amqpwire.Method) error {
	c := checker{state, user, vhost}
	switch m := method.(type) {
	case *amqpwire.ExchangeDeclare:
		if !m.Passive {
			return c.declare("exchange", m.Exchange, m.Arguments["alternate-exchange"])
		}
	case *amqpwire.QueueDeclare:
		if !m.Passive {
			return c.declare("queue", m.Queue, m.Arguments["x-dead-letter-exchange"])
		}
	case *amqpwire.ExchangeDelete:
		return c.need(access.Configure, "exchange", m.Exchange)
	case *amqpwire.QueueDelete:
		return c.need(access.Configure, "queue", m.Queue)
	case *amqpwire.ExchangeBind:
		return c.bind(m.Source, "exchange", m.Destination, m.RoutingKey)
	case *amqpwire.ExchangeUnbind:
		return c.bind(m.Source, "exchange", m.Destination, m.RoutingKey)
	case *amqpwire.QueueBind:
		return c.bind(m.Exchange, "queue", m.Queue, m.RoutingKey)
	case *amqpwire.QueueUnbind:
		return c.bind(m.Exchange, "queue", m.Queue, m.RoutingKey)
	case *amqpwire.QueuePurge:
		return c.need(access.Read, "queue", m.Queue)
	case *amqpwire.BasicGet:
		return c.need(access.Read, "queue", m.Queue)
	case *amqpwire.BasicConsume:
		return c.need(access.Read, "queue", m.Queue)
	}
	return nil
}

// Publish checks a publish with one routing key.
func Publish(state *access.State, user, vhost, exchange, key string) error {
	c := checker{state, user, vhost}
	return cmp.Or(c.need(access.Write, "exchange", exchange), c.needTopic(access.Write, exchange, key))
}

type checker struct {
	state       *access.State
	user, vhost string
}

// declare also covers the exchange to which the new queue or exchange will pass messages on.
func (c checker) declare(kind, name string, passesOnTo any) error {
	err := c.need(access.Configure, kind, name)
	if exchange, ok := passesOnTo.(string); ok {
		return cmp.Or(err, c.need(access.Read, kind, name), c.need(access.Write, "exchange", exchange))
	}
	return err
}

func (c checker) bind(source, kind, destination, key string) error {
	return cmp.Or(
		c.need(access.Write, kind, destination),
		c.need(access.Read, "exchange", source),
		c.needTopic(access.Read, source, key),
	)
}

func (c checker) need(p access.Permission, kind, name string) error {
	if kind == "exchange" && name == "" {
		name = "amq.default"
	}
	if c.state.Allows(c.user, c.vhost, p, name) {
		return nil
	}
	return amqpwire.Errorf(amqpwire.AccessRefused, "%s access to %s '%s' in vhost '%s' refused for user '%s'",
		p, kind, name, c.vhost, c.user)
}

func (c checker) needTopic(p access.Permission, exchange, key string) error {
	if c.state.AllowsTopic(c.user, c.vhost, p, exchange, key) {
		return nil
	}
	return amqpwire.Errorf(amqpwire.AccessRefused,
		"%s access to topic '%s' in exchange '%s' in vhost '%s' refused for user '%s'",
		p, key, exchange, c.vhost, c.user)
}
