package amqp_test

import (
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// subscribe consumes from a temporary queue with the given bindings.
func (c *client) subscribe(exchange string, keys ...string) consumer {
	queue := c.queue("", transient, exclusive).Name
	for _, key := range keys {
		c.bind(exchange, queue, key)
	}
	return c.consume(queue, autoAck)
}

// TestTutorials follows the seven programs that most users start with.
func TestTutorials(t *testing.T) {
	cases{
		"hello world": func(c *client) {
			c.queue("hello", transient)
			c.peer().post("", "hello", text("Hello"))
			d := c.consumeAs("receiver", "hello", autoAck).receives("Hello")
			equal(c.t, "envelope", []any{d.ConsumerTag, d.DeliveryTag, d.Exchange, d.RoutingKey},
				[]any{"receiver", uint64(1), "", c.name("hello")})
		},
		"work queues": func(c *client) {
			c.queue("tasks")
			worker := func() consumer {
				w := c.peer()
				w.prefetch(1)
				return w.consume("tasks")
			}
			slow, quick := worker(), worker()
			c.send("tasks", "a b c d")
			slow.receives("a")
			for _, task := range []string{"b", "c", "d"} {
				quick.ack(quick.receives(task))
			}
			slow.crash()
			quick.receives("a*")
		},
		"publish and subscribe": func(c *client) {
			c.exchange("logs", "fanout")
			c.route("logs", "unheard")
			first, second := c.peer().subscribe("logs", ""), c.peer().subscribe("logs", "ignored")
			c.route("logs", "a", "b")
			first.receives("a b")
			second.receives("a b")
		},
		"routing": func(c *client) {
			c.exchange("logs", "direct")
			errors, all := c.peer().subscribe("logs", "error"), c.peer().subscribe("logs", "info", "error")
			c.route("logs", "info", "debug", "error")
			errors.receives("error")
			all.receives("info error")
		},
		"topics": func(c *client) {
			c.exchange("logs", "topic")
			kernel, critical := c.peer().subscribe("logs", "kern.#"), c.peer().subscribe("logs", "*.critical")
			c.route("logs", "kern.info", "auth.info", "auth.critical", "kern.critical")
			kernel.receives("kern.info kern.critical")
			critical.receives("auth.critical kern.critical")
		},
		"remote procedure call": func(c *client) {
			c.queue("rpc")
			server := c.peer().consume("rpc")
			inbox := c.queue("", transient, exclusive).Name
			replies := c.consume(inbox, autoAck)
			c.post("", "rpc", amqp.Publishing{ReplyTo: inbox, CorrelationId: "7", Body: []byte("ping")})
			request := server.receives("ping")
			server.post("", request.ReplyTo, amqp.Publishing{CorrelationId: request.CorrelationId, Body: []byte("pong")})
			server.ack(request)
			equal(c.t, "correlation", replies.receives("pong").CorrelationId, "7")
		},
		"publisher confirms": func(c *client) {
			const count = 2000
			c.queue("q")
			c.must(c.Confirm(false))
			confirms := c.NotifyPublish(make(chan amqp.Confirmation, count))
			for i := range count {
				c.post("", "q", amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(strconv.Itoa(i))})
			}
			received := c.peer().consume("q", autoAck)
			for i := range uint64(count) {
				equal(c.t, "confirm", await(c.t, "a confirm", confirms), amqp.Confirmation{DeliveryTag: i + 1, Ack: true})
				received.receives(strconv.FormatUint(i, 10))
			}
		},
	}.run(t)
}
