package traffic

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
)

// Window is how many messages a stream keeps on their way. It makes sure that a kill finds
// some at every stage, and that no backlog grows on a slow machine.
const Window = 100

func numbered(i int64) string { return fmt.Sprint(i, strings.Repeat(".", 200)) }

// Stream is a queue with numbered messages flowing through it. Its first fault ends it.
type Stream struct {
	t     *testing.T
	Queue string

	Sent, Confirmed, Received atomic.Int64
	onTheWay                  chan struct{} // Holds a token for each message.
	finishing                 chan struct{}
	publishing                sync.WaitGroup
	fault                     atomic.Pointer[error]
}

func (s *Stream) fail(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	s.fault.CompareAndSwap(nil, &err)
}

// StartStream publishes through one node, until the stream is finished or the node goes, and
// consumes from another, if one is given.
func StartStream(t *testing.T, queue string, from, to *harness.Node) *Stream {
	s := &Stream{t: t, Queue: queue, onTheWay: make(chan struct{}, Window), finishing: make(chan struct{})}
	publisher := Connect(t, from)
	publisher.Declare(queue, nil)
	Must(t, publisher.Confirm(false))
	confirms := publisher.NotifyPublish(make(chan amqp.Confirmation, Window))
	if to != nil {
		consumer := Connect(t, to)
		go s.consume(consumer, consumer.Subscribe(queue))
	}
	s.publishing.Go(func() { s.publish(publisher) })
	go s.countConfirms(confirms, to == nil)
	return s
}

func (s *Stream) publish(c *Client) {
	closed := c.NotifyClose(make(chan *amqp.Error, 1))
	for {
		select {
		case <-s.finishing:
			return
		case reason := <-closed:
			s.fail("the publisher was disconnected: %v", reason)
			return
		case s.onTheWay <- struct{}{}:
			message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(numbered(s.Sent.Add(1)))}
			_ = c.Publish("", s.Queue, false, false, message) // An error ends the confirms too.
		}
	}
}

func (s *Stream) countConfirms(confirms <-chan amqp.Confirmation, endOfTheWay bool) {
	for confirm := range confirms {
		if !confirm.Ack {
			s.fail("message %d was nacked", confirm.DeliveryTag)
			continue
		}
		s.Confirmed.Add(1)
		if endOfTheWay {
			<-s.onTheWay
		}
	}
}

// consume expects every message once, in order and unflagged.
func (s *Stream) consume(c *Client, deliveries <-chan amqp.Delivery) {
	for d := range deliveries {
		if want := s.Received.Load() + 1; string(d.Body) != numbered(want) || d.Redelivered {
			s.fail("got %.20q (redelivered %v), want message %d", d.Body, d.Redelivered, want)
			return
		}
		_ = d.Ack(false) // An error ends the deliveries too.
		s.Received.Add(1)
		<-s.onTheWay
	}
	s.fail("the consumer was disconnected: %v", <-c.Closed)
}

// Reaches waits until one of the stream's counters has reached a target.
func (s *Stream) Reaches(counter *atomic.Int64, target int64) {
	s.t.Helper()
	harness.Eventually(s.t, s.Queue+" to flow", func() error {
		if fault := s.fault.Load(); fault != nil {
			s.t.Fatalf("%s: %v", s.Queue, *fault)
		}
		if counter.Load() < target {
			return fmt.Errorf("%d sent, %d confirmed, %d received", s.Sent.Load(), s.Confirmed.Load(), s.Received.Load())
		}
		return nil
	})
}

// Flows waits until messages that are yet to be sent have been received.
func (s *Stream) Flows() {
	s.t.Helper()
	s.Reaches(&s.Received, s.Sent.Load()+2*Window)
}

// Finish stops publishing, and waits until all that was sent is confirmed and received.
func (s *Stream) Finish() {
	s.t.Helper()
	close(s.finishing)
	s.publishing.Wait()
	s.Reaches(&s.Confirmed, s.Sent.Load())
	s.Reaches(&s.Received, s.Sent.Load())
}

// Survived checks, once the publisher's node has gone and the cluster is back, that the queue
// holds every confirmed message in order, and nothing that was not sent.
func (s *Stream) Survived(node *harness.Node) {
	s.t.Helper()
	s.publishing.Wait()
	c := Connect(s.t, node)
	kept := int64(c.Depth(s.Queue))
	if kept < s.Confirmed.Load() || kept > s.Sent.Load() {
		s.t.Fatalf("%s holds %d messages, of %d confirmed and %d sent", s.Queue, kept, s.Confirmed.Load(), s.Sent.Load())
	}
	deliveries := c.Subscribe(s.Queue)
	for i := range kept {
		c.Receive(deliveries, numbered(i+1), false)
	}
}

// Others returns the nodes of a cluster but one.
func Others(cluster *harness.Cluster, node *harness.Node) []*harness.Node {
	return slices.DeleteFunc(slices.Clone(cluster.Nodes), func(n *harness.Node) bool { return n == node })
}

// Unnoticed runs a fault on one node while messages flow both ways between the other two,
// whose clients must see no nack, duplicate, reordering or disconnection.
func Unnoticed(t *testing.T, cluster *harness.Cluster, victim *harness.Node, fault func()) {
	t.Helper()
	var streams []*Stream
	survivors := Others(cluster, victim)
	for i, from := range survivors {
		streams = append(streams, StartStream(t, from.Name+" without "+victim.Name, from, survivors[1-i]))
	}
	flow := func() {
		for _, s := range streams {
			s.Flows()
		}
	}
	flow()
	fault()
	flow()
	for _, s := range streams {
		s.Finish()
	}
	victim.Restart()
	for _, s := range streams {
		Connect(t, victim).Holds(s.Queue)
	}
}
