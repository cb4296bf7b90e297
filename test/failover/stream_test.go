package failover_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
)

// window is how many messages a stream keeps unconfirmed, and unacknowledged. It makes sure
// that a kill finds some at every stage of their way.
const window = 200

func numbered(i int64) string { return fmt.Sprint(i, strings.Repeat(".", 200)) }

// stream is a queue with numbered messages flowing through it. Its first fault ends it.
type stream struct {
	t     *testing.T
	queue string

	sent, confirmed, received atomic.Int64
	stopping                  atomic.Bool
	publishing                sync.WaitGroup
	fault                     atomic.Pointer[error]
}

func (s *stream) fail(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	s.fault.CompareAndSwap(nil, &err)
}

// startStream publishes through a node until the stream is stopped or the node goes.
func startStream(t *testing.T, queue string, node *harness.Node) *stream {
	s := &stream{t: t, queue: queue}
	c := connect(t, node)
	c.declare(queue, nil)
	must(t, c.Confirm(false))
	confirms := c.NotifyPublish(make(chan amqp.Confirmation, window))
	s.publishing.Go(func() { s.publish(c, confirms) })
	return s
}

func (s *stream) publish(c *client, confirms <-chan amqp.Confirmation) {
	for {
		for s.sent.Load()-s.confirmed.Load() < window && !s.stopping.Load() {
			message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(numbered(s.sent.Add(1)))}
			if c.Publish("", s.queue, false, false, message) != nil {
				break // The confirms that did arrive are still to be counted.
			}
		}
		if s.confirmed.Load() == s.sent.Load() {
			return
		}
		confirm, open := <-confirms
		if !open {
			s.fail("the publisher was disconnected: %v", <-c.closed)
			return
		}
		if !confirm.Ack {
			s.fail("message %d was nacked", confirm.DeliveryTag)
			return
		}
		s.confirmed.Add(1)
	}
}

// consumeOn expects every message once, in order and unflagged.
func (s *stream) consumeOn(node *harness.Node) *stream {
	c := connect(s.t, node)
	must(s.t, c.Qos(window, 0, false))
	deliveries := c.consume(s.queue)
	go func() {
		for d := range deliveries {
			if want := s.received.Load() + 1; string(d.Body) != numbered(want) || d.Redelivered {
				s.fail("got %.20q (redelivered %v), want message %d", d.Body, d.Redelivered, want)
				return
			}
			_ = d.Ack(false) // An error ends the deliveries too.
			s.received.Add(1)
		}
		s.fail("the consumer was disconnected: %v", <-c.closed)
	}()
	return s
}

// reaches waits until one of the stream's counters has reached a target.
func (s *stream) reaches(counter *atomic.Int64, target int64) {
	s.t.Helper()
	harness.Eventually(s.t, s.queue+" to flow", func() error {
		if fault := s.fault.Load(); fault != nil {
			s.t.Fatalf("%s: %v", s.queue, *fault)
		}
		if counter.Load() < target {
			return fmt.Errorf("%d sent, %d confirmed, %d received", s.sent.Load(), s.confirmed.Load(), s.received.Load())
		}
		return nil
	})
}

// flows waits until messages that are yet to be sent have been received.
func (s *stream) flows() {
	s.t.Helper()
	s.reaches(&s.received, s.sent.Load()+2*window)
}

// finish stops publishing, and waits until all that was sent is confirmed and received.
func (s *stream) finish() {
	s.t.Helper()
	s.stopping.Store(true)
	s.reaches(&s.confirmed, s.sent.Load())
	s.publishing.Wait()
	s.reaches(&s.received, s.sent.Load())
}

// survived checks, once the publisher's node has gone and the cluster is back, that the queue
// holds every confirmed message in order, and nothing that was not sent.
func (s *stream) survived(node *harness.Node) {
	s.t.Helper()
	s.publishing.Wait()
	c := connect(s.t, node)
	kept := int64(c.depth(s.queue))
	if kept < s.confirmed.Load() || kept > s.sent.Load() {
		s.t.Fatalf("%s holds %d messages, of %d confirmed and %d sent", s.queue, kept, s.confirmed.Load(), s.sent.Load())
	}
	deliveries := c.consume(s.queue)
	for i := range kept {
		c.receive(deliveries, numbered(i+1), false)
	}
}
