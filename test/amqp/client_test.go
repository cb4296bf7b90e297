package amqp_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
)

// option is a bit or args, in place of amqp091-go's rows of booleans.
type option interface{ isOption() }

type (
	bit  int
	args amqp.Table
)

func (bit) isOption()  {}
func (args) isOption() {}

const (
	transient bit = iota
	passive
	exclusive
	autoDelete
	internal
	noWait
	ifUnused
	ifEmpty
	autoAck
)

var (
	classic = args{"x-queue-type": "classic"}
	quorum  = args{"x-queue-type": "quorum"}
)

func (b bit) in(options []option) bool { return slices.Contains(options, option(b)) }

func tableOf(options []option) amqp.Table {
	table := amqp.Table{}
	for _, o := range options {
		if a, ok := o.(args); ok {
			maps.Copy(table, a)
		}
	}
	return table
}

// queue declares a queue, durable unless it is transient.
func (c *client) queue(name string, o ...option) amqp.Queue {
	declare := c.QueueDeclare
	if passive.in(o) {
		declare = c.QueueDeclarePassive
	}
	q, err := declare(c.name(name), !transient.in(o), autoDelete.in(o), exclusive.in(o), noWait.in(o), tableOf(o))
	c.note(err)
	return q
}

// exchange declares an exchange, durable unless it is transient.
func (c *client) exchange(name, kind string, o ...option) {
	declare := c.ExchangeDeclare
	if passive.in(o) {
		declare = c.ExchangeDeclarePassive
	}
	c.note(declare(c.name(name), kind, !transient.in(o), autoDelete.in(o), internal.in(o), noWait.in(o), tableOf(o)))
}

func (c *client) bind(exchange, queue, key string, o ...option) {
	c.note(c.QueueBind(c.name(queue), key, c.name(exchange), noWait.in(o), tableOf(o)))
}

func (c *client) unbind(exchange, queue, key string, o ...option) {
	c.note(c.QueueUnbind(c.name(queue), key, c.name(exchange), tableOf(o)))
}

// boundQueue declares a queue and binds it. The options are the binding's.
func (c *client) boundQueue(exchange, queue, key string, o ...option) {
	c.queue(queue)
	c.bind(exchange, queue, key, o...)
}

func (c *client) bindExchange(source, destination, key string) {
	c.note(c.ExchangeBind(c.name(destination), key, c.name(source), false, nil))
}

func (c *client) unbindExchange(source, destination, key string) {
	c.note(c.ExchangeUnbind(c.name(destination), key, c.name(source), false, nil))
}

func (c *client) deleteQueue(name string, o ...option) int {
	n, err := c.QueueDelete(c.name(name), ifUnused.in(o), ifEmpty.in(o), noWait.in(o))
	c.note(err)
	return n
}

func (c *client) deleteExchange(name string, o ...option) {
	c.note(c.ExchangeDelete(c.name(name), ifUnused.in(o), noWait.in(o)))
}

func (c *client) purge(name string) int {
	n, err := c.QueuePurge(c.name(name), false)
	c.note(err)
	return n
}

// filled declares the queue "q" and sends it the space-separated bodies.
func (c *client) filled(bodies string, o ...option) {
	c.t.Helper()
	c.queue("q", o...)
	c.send("q", bodies)
}

// deadLettersTo declares a queue, and returns the arguments that send dead letters to it.
func (c *client) deadLettersTo(queue string) args {
	c.queue(queue)
	return c.deadLettersBackTo(queue)
}

func (c *client) deadLettersBackTo(queue string) args {
	return args{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": c.name(queue)}
}

func (c *client) prefetch(count int) { c.note(c.Qos(count, 0, false)) }

func (c *client) ack(d amqp.Delivery)     { c.note(c.Ack(d.DeliveryTag, false)) }
func (c *client) reject(d amqp.Delivery)  { c.note(c.Reject(d.DeliveryTag, false)) }
func (c *client) requeue(d amqp.Delivery) { c.note(c.Reject(d.DeliveryTag, true)) }

func (c *client) recoverAll(requeue bool) {
	c.note(c.Recover(requeue)) //nolint:staticcheck // The library deprecates it, but Spring sends it.
}

// sync returns once the broker has handled everything that the channel sent before.
func (c *client) sync() { c.exchange("amq.direct", "direct", passive) }

func text(body string) amqp.Publishing { return amqp.Publishing{Body: []byte(body)} }

func withHeaders(body string, headers amqp.Table) amqp.Publishing {
	return amqp.Publishing{Body: []byte(body), Headers: headers}
}

// routingKey takes a key for the default exchange as a queue's short name.
func (s *scene) routingKey(exchange, key string) string {
	if exchange == "" {
		return s.name(key)
	}
	return key
}

// post publishes on this very channel, and does not wait.
func (c *client) post(exchange, key string, message amqp.Publishing) {
	c.note(c.Publish(c.name(exchange), c.routingKey(exchange, key), false, false, message))
}

// offer publishes through another node, and reports whether the broker took the message.
func (s *scene) offer(exchange, key string, message amqp.Publishing) bool {
	s.t.Helper()
	if s.publisher == nil {
		s.publisher = s.peer()
		s.must(s.publisher.Confirm(false))
	}
	confirm, err := s.publisher.PublishWithDeferredConfirm(s.name(exchange), s.routingKey(exchange, key), false, false, message)
	s.must(err)
	return s.acked(confirm)
}

func (s *scene) acked(confirm *amqp.DeferredConfirmation) bool {
	s.t.Helper()
	select {
	case <-confirm.Done():
	case <-time.After(harness.Patience):
		s.t.Fatalf("no confirm for message %d", confirm.DeliveryTag)
	}
	return confirm.Acked()
}

// publish is an offer that must be taken.
func (s *scene) publish(exchange, key string, message amqp.Publishing) {
	s.t.Helper()
	if !s.offer(exchange, key, message) {
		s.t.Fatalf("the broker refused %q", message.Body)
	}
}

// send publishes each of the space-separated bodies to a queue.
func (s *scene) send(queue, bodies string) {
	s.t.Helper()
	for _, body := range strings.Fields(bodies) {
		s.publish("", queue, text(body))
	}
}

// route publishes one message for each key, with the key as its body.
func (s *scene) route(exchange string, keys ...string) {
	s.t.Helper()
	for _, key := range keys {
		s.publish(exchange, key, text(key))
	}
}

// label is a delivery's body, followed by "*" if it is flagged as redelivered.
func label(d amqp.Delivery) string {
	if d.Redelivered {
		return string(d.Body) + "*"
	}
	return string(d.Body)
}

// poll is one basic.get.
func (c *client) poll(queue string, o ...option) (amqp.Delivery, bool) {
	d, found, err := c.Get(c.name(queue), autoAck.in(o))
	c.note(err)
	return d, found
}

// get waits for a message and takes it with basic.get.
func (c *client) get(queue string, o ...option) (d amqp.Delivery) {
	c.t.Helper()
	harness.Eventually(c.t, "a message in "+queue, func() error {
		var found bool
		d, found = c.poll(queue, o...)
		c.must(c.err)
		if !found {
			return errors.New("it is empty")
		}
		return nil
	})
	return d
}

// holds empties a queue, which must yield exactly the space-separated labels.
func (c *client) holds(queue, labels string) {
	c.t.Helper()
	c.depth(queue, len(strings.Fields(labels)))
	var got []string
	for d, found := c.poll(queue, autoAck); found; d, found = c.poll(queue, autoAck) {
		got = append(got, label(d))
	}
	equal(c.t, "messages in "+queue, strings.Join(got, " "), labels)
}

// depth waits until a queue has the given number of messages ready.
func (c *client) depth(queue string, want int) {
	c.t.Helper()
	harness.Eventually(c.t, fmt.Sprintf("%d messages in %s", want, queue), func() error {
		got := c.queue(queue, passive).Messages
		c.must(c.err)
		if got != want {
			return fmt.Errorf("it has %d", got)
		}
		return nil
	})
}

// exists asks on a channel of its own, since the answer no closes the channel.
func (c *client) exists(kind, name string) bool {
	c.t.Helper()
	probe := c.sibling()
	if kind == "queue" {
		probe.queue(name, passive)
	} else {
		probe.exchange(name, "direct", passive)
	}
	if probe.err == nil {
		c.must(probe.Close())
		return true
	}
	// Another connection's exclusive queue answers 405.
	return !strings.HasPrefix(probe.closed(), "channel 404")
}

// eventually waits until a "queue" or an "exchange" does or does not exist.
func (c *client) eventually(kind, name string, exists bool) {
	c.t.Helper()
	harness.Eventually(c.t, kind+" "+name, func() error {
		if c.exists(kind, name) != exists {
			return fmt.Errorf("exists is %v", !exists)
		}
		return nil
	})
}

// consumer is a running basic.consume.
type consumer struct {
	*client
	tag        string
	deliveries <-chan amqp.Delivery
}

func (c *client) consume(queue string, o ...option) consumer {
	return c.consumeAs(rand.Text(), queue, o...)
}

func (c *client) consumeAs(tag, queue string, o ...option) consumer {
	deliveries, err := c.Consume(c.name(queue), tag, autoAck.in(o), exclusive.in(o), false, noWait.in(o), tableOf(o))
	c.note(err)
	return consumer{c, tag, deliveries}
}

func (c consumer) next() amqp.Delivery {
	c.t.Helper()
	c.must(c.err)
	return await(c.t, "a delivery", c.deliveries)
}

// receives expects the space-separated labels next, and returns the last delivery.
func (c consumer) receives(labels string) (last amqp.Delivery) {
	c.t.Helper()
	for _, want := range strings.Fields(labels) {
		last = c.next()
		equal(c.t, "delivery, of "+labels, label(last), want)
	}
	return last
}

func (c consumer) cancel() { c.note(c.Cancel(c.tag, false)) }
