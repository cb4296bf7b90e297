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

// window is how many messages a stream keeps on their way. It makes sure that a kill finds
// some at every stage, and that no backlog grows on a slow machine.
const window = 100

func numbered(i int64) string { return fmt.Sprint(i, strings.Repeat(".", 200)) }

// stream is a queue with numbered messages flowing through it. Its first fault ends it.
type stream struct {
	t     *testing.T
	queue string

	sent, confirmed, received atomic.Int64
	onTheWay                  chan struct{} // Holds a token for each message.
	finishing                 chan struct{}
	publishing                sync.WaitGroup
	fault                     atomic.Pointer[error]
}

func (s *stream) fail(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	s.fault.CompareAndSwap(nil, &err)
}

// startStream publishes through one node, until the stream is finished or the node goes, and
// consumes from another, if one is given.
func startStream(t *testing.T, queue string, from, to *harness.Node) *stream {
	s := &stream{t: t, queue: queue, onTheWay: make(chan struct{}, window), finishing: make(chan struct{})}
	publisher := connect(t, from)
	publisher.declare(queue, nil)
	must(t, publisher.Confirm(false))
	confirms := publisher.NotifyPublish(make(chan amqp.Confirmation, window))
	if to != nil {
		consumer := connect(t, to)
		go s.consume(consumer, consumer.consume(queue))
	}
	s.publishing.Go(func() { s.publish(publisher) })
	go s.countConfirms(confirms, to == nil)
	return s
}

func (s *stream) publish(c *client) {
	closed := c.NotifyClose(make(chan *amqp.Error, 1))
	for {
		select {
		case <-s.finishing:
			return
		case reason := <-closed:
			s.fail("the publisher was disconnected: %v", reason)
			return
		case s.onTheWay <- struct{}{}:
			message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(numbered(s.sent.Add(1)))}
			_ = c.Publish("", s.queue, false, false, message) // An error ends the confirms too.
		}
	}
}

func (s *stream) countConfirms(confirms <-chan amqp.Confirmation, endOfTheWay bool) {
	for confirm := range confirms {
		if !confirm.Ack {
			s.fail("message %d was nacked", confirm.DeliveryTag)
			continue
		}
		s.confirmed.Add(1)
		if endOfTheWay {
			<-s.onTheWay
		}
	}
}

// consume expects every message once, in order and unflagged.
func (s *stream) consume(c *client, deliveries <-chan amqp.Delivery) {
	for d := range deliveries {
		if want := s.received.Load() + 1; string(d.Body) != numbered(want) || d.Redelivered {
			s.fail("got %.20q (redelivered %v), want message %d", d.Body, d.Redelivered, want)
			return
		}
		_ = d.Ack(false) // An error ends the deliveries too.
		s.received.Add(1)
		<-s.onTheWay
	}
	s.fail("the consumer was disconnected: %v", <-c.closed)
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
	close(s.finishing)
	s.publishing.Wait()
	s.reaches(&s.confirmed, s.sent.Load())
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
