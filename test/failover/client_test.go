// Package failover_test kills, stops and restarts real nodes, and checks what clients see.
package failover_test

import (
	"errors"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startThree(t *testing.T) *harness.Cluster {
	t.Parallel()
	return harness.Start(t, harness.Config{Size: 3})
}

// client is a connection with one channel.
type client struct {
	*amqp.Channel
	t      *testing.T
	conn   *amqp.Connection
	closed chan *amqp.Error
}

func connect(t *testing.T, node *harness.Node) *client {
	t.Helper()
	conn, err := amqp.Dial(node.URL())
	must(t, err)
	t.Cleanup(func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) }) // Its node may be gone.
	ch, err := conn.Channel()
	must(t, err)
	return &client{Channel: ch, t: t, conn: conn, closed: ch.NotifyClose(make(chan *amqp.Error, 1))}
}

func (c *client) declare(queue string, args amqp.Table) {
	c.t.Helper()
	_, err := c.QueueDeclare(queue, true, false, false, false, args)
	must(c.t, err)
}

// publish waits for the confirm.
func (c *client) publish(exchange, key string, message amqp.Publishing) {
	c.t.Helper()
	must(c.t, c.Confirm(false))
	confirm, err := c.PublishWithDeferredConfirm(exchange, key, false, false, message)
	must(c.t, err)
	if !confirm.Wait() {
		c.t.Fatalf("%q was not confirmed", message.Body)
	}
}

func (c *client) send(queue string, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		c.publish("", queue, amqp.Publishing{Body: []byte(body)})
	}
}

func (c *client) consume(queue string) <-chan amqp.Delivery {
	c.t.Helper()
	deliveries, err := c.Consume(queue, "", false, false, false, false, nil)
	must(c.t, err)
	return deliveries
}

// receive expects the next delivery to have this body and flag.
func (c *client) receive(deliveries <-chan amqp.Delivery, body string, redelivered bool) amqp.Delivery {
	c.t.Helper()
	select {
	case d, open := <-deliveries:
		if !open || string(d.Body) != body || d.Redelivered != redelivered {
			c.t.Fatalf("got %q (redelivered %v, open %v), want %q (redelivered %v)", d.Body, d.Redelivered, open, body, redelivered)
		}
		return d
	case <-time.After(harness.Patience):
		c.t.Fatalf("gave up waiting for %q", body)
		panic("unreachable")
	}
}

// depth is the number of messages ready in a queue.
func (c *client) depth(queue string) int {
	c.t.Helper()
	q, err := c.QueueDeclarePassive(queue, false, false, false, false, nil)
	must(c.t, err)
	return q.Messages
}

// holds expects exactly these bodies in a queue, never delivered before, and takes them.
func (c *client) holds(queue string, bodies ...string) {
	c.t.Helper()
	if got := c.depth(queue); got != len(bodies) {
		c.t.Fatalf("%s holds %d messages, want %d", queue, got, len(bodies))
	}
	deliveries := c.consume(queue)
	for _, body := range bodies {
		must(c.t, c.receive(deliveries, body, false).Ack(false))
	}
}

// exists checks that a queue and an exchange of this name both do, or both do not, exist.
func (c *client) exists(name string, want bool) {
	c.t.Helper()
	for _, probe := range []func(*amqp.Channel) error{
		func(ch *amqp.Channel) error {
			return ch.ExchangeDeclarePassive(name, "fanout", false, false, false, false, nil)
		},
		func(ch *amqp.Channel) error {
			_, err := ch.QueueDeclarePassive(name, false, false, false, false, nil)
			return err
		},
	} {
		ch, err := c.conn.Channel()
		must(c.t, err)
		err = probe(ch)
		var refusal *amqp.Error
		missing := errors.As(err, &refusal) && refusal.Code == amqp.NotFound
		if missing == want {
			c.t.Fatalf("%s should exist: %v, but probing it gave the error %v", name, want, err)
		}
	}
}

// declarePair declares a fanout exchange and a queue of one name, and binds them.
func (c *client) declarePair(name string, durable bool) {
	c.t.Helper()
	must(c.t, c.ExchangeDeclare(name, "fanout", durable, false, false, false, nil))
	_, err := c.QueueDeclare(name, durable, false, false, false, nil)
	must(c.t, err)
	must(c.t, c.QueueBind(name, "", name, false, nil))
}
