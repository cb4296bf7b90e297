// Package traffic gives black-box tests clients that fail the test when they see anything wrong.
package traffic

import (
	"errors"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
)

// Must fails the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Client is a connection with one channel.
type Client struct {
	*amqp.Channel
	t      *testing.T
	Conn   *amqp.Connection
	Closed chan *amqp.Error
}

// Connect logs in to a node as guest.
func Connect(t *testing.T, node *harness.Node) *Client {
	t.Helper()
	return Dial(t, node.URL(), amqp.Config{})
}

// Dial is Connect for another user, virtual host or configuration.
func Dial(t *testing.T, url string, config amqp.Config) *Client {
	t.Helper()
	if config.Heartbeat == 0 {
		config.Heartbeat = 10 * time.Second // As amqp.Dial has it.
	}
	conn, err := amqp.DialConfig(url, config)
	Must(t, err)
	t.Cleanup(func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) }) // Its node may be gone.
	ch, err := conn.Channel()
	Must(t, err)
	return &Client{Channel: ch, t: t, Conn: conn, Closed: ch.NotifyClose(make(chan *amqp.Error, 1))}
}

// Declare declares a durable queue.
func (c *Client) Declare(queue string, args amqp.Table) {
	c.t.Helper()
	_, err := c.QueueDeclare(queue, true, false, false, false, args)
	Must(c.t, err)
}

// PublishConfirmed waits for the confirm.
func (c *Client) PublishConfirmed(exchange, key string, message amqp.Publishing) {
	c.t.Helper()
	Must(c.t, c.Confirm(false))
	confirm, err := c.PublishWithDeferredConfirm(exchange, key, false, false, message)
	Must(c.t, err)
	if !confirm.Wait() {
		c.t.Fatalf("%q was not confirmed", message.Body)
	}
}

// Send publishes bodies to a queue, and waits for each confirm.
func (c *Client) Send(queue string, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		c.PublishConfirmed("", queue, amqp.Publishing{Body: []byte(body)})
	}
}

// Subscribe starts a consumer that acknowledges by hand.
func (c *Client) Subscribe(queue string) <-chan amqp.Delivery {
	c.t.Helper()
	deliveries, err := c.Consume(queue, "", false, false, false, false, nil)
	Must(c.t, err)
	return deliveries
}

// Receive expects the next delivery to have this body and flag.
func (c *Client) Receive(deliveries <-chan amqp.Delivery, body string, redelivered bool) amqp.Delivery {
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

// Depth is the number of messages ready in a queue.
func (c *Client) Depth(queue string) int {
	c.t.Helper()
	q, err := c.QueueDeclarePassive(queue, false, false, false, false, nil)
	Must(c.t, err)
	return q.Messages
}

// Holds expects exactly these bodies in a queue, never delivered before, and takes them.
func (c *Client) Holds(queue string, bodies ...string) {
	c.t.Helper()
	if got := c.Depth(queue); got != len(bodies) {
		c.t.Fatalf("%s holds %d messages, want %d", queue, got, len(bodies))
	}
	deliveries := c.Subscribe(queue)
	for _, body := range bodies {
		Must(c.t, c.Receive(deliveries, body, false).Ack(false))
	}
}

// Exists checks that a queue and an exchange of this name both do, or both do not, exist.
func (c *Client) Exists(name string, want bool) {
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
		ch, err := c.Conn.Channel()
		Must(c.t, err)
		err = probe(ch)
		var refusal *amqp.Error
		missing := errors.As(err, &refusal) && refusal.Code == amqp.NotFound
		if missing == want {
			c.t.Fatalf("%s should exist: %v, but probing it gave the error %v", name, want, err)
		}
	}
}

// DeclarePair declares a fanout exchange and a queue of one name, and binds them.
func (c *Client) DeclarePair(name string, durable bool) {
	c.t.Helper()
	Must(c.t, c.ExchangeDeclare(name, "fanout", durable, false, false, false, nil))
	_, err := c.QueueDeclare(name, durable, false, false, false, nil)
	Must(c.t, err)
	Must(c.t, c.QueueBind(name, "", name, false, nil))
}
