package chaos

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/chaos/history"
)

const (
	// A publisher sends a burst at each pace, and in a rush at each of rushSteps in rushTime.
	burst     = 4
	pace      = 400 * time.Millisecond
	rushTime  = 20 * time.Millisecond
	rushSteps = 6
	// maxUnconfirmed keeps a publisher from filling the socket of a node that is stuck.
	maxUnconfirmed = 200

	busyPrefetch = 200
	// holdTime is how long a consumer gathers deliveries, so that faults find some unacknowledged.
	holdTime      = 250 * time.Millisecond
	reconnectWait = 200 * time.Millisecond

	archivedKey = "archived"
)

// job works on a fresh channel until it is done or that fails.
type job func(context.Context, *amqp.Channel) error

func (c *client) keep(ctx context.Context, do job) {
	for ctx.Err() == nil {
		_ = c.session(ctx, do) // Faults break connections, and session notes any other cause.
		sleep(ctx, reconnectWait)
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// session runs a job on a connection of its own.
func (c *client) session(ctx context.Context, do job) error {
	conn, err := amqp.Dial(c.url)
	if err != nil {
		return err
	}
	hangUp := func() { _ = conn.CloseDeadline(time.Now().Add(5 * time.Second)) } // Its node may be gone.
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	err = do(ctx, ch)
	select {
	case reason := <-closed:
		if reason != nil && reason.Server && reason.Code != amqp.ConnectionForced {
			c.history.Surprise("%s %s closed a channel: %v", now(), c.name, reason)
		}
	default:
	}
	return err
}

func (c *client) publish(ctx context.Context, ch *amqp.Channel) error {
	if err := ch.Confirm(false); err != nil {
		return err
	}
	record, window := c.history.Publisher(c.name), make(chan struct{}, maxUnconfirmed)
	go c.takeConfirms(ch.NotifyPublish(make(chan amqp.Confirmation, maxUnconfirmed)), record, window)
	for hurried := 0; !ch.IsClosed(); hurried-- {
		for range min(burst, cap(window)-len(window)) {
			window <- struct{}{}
			m := record.Next()
			if err := ch.Publish(exchange, keyOf(m), false, false, contentOf(m)); err != nil {
				return err
			}
		}
		wait := pace
		if hurried > 0 {
			wait = rushTime / rushSteps
		}
		select {
		case <-time.After(wait):
		case <-c.rush:
			hurried = rushSteps
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return amqp.ErrClosed
}

func (c *client) takeConfirms(confirms <-chan amqp.Confirmation, record *history.Publisher, window <-chan struct{}) {
	for confirm := range confirms {
		if !confirm.Ack {
			c.history.Surprise("%s %s nacked a publish", now(), c.name)
		}
		record.Confirmed(int(confirm.DeliveryTag))
		c.confirms.Add(1)
		select {
		case <-window:
		default: // A confirm too many, which the checker reports.
		}
	}
}

func keyOf(m history.Message) string {
	if m.N%archiveEvery == 0 {
		return archivedKey
	}
	return "plain"
}

// contentOf derives a message from its name. A few are larger than a frame of the log.
func contentOf(m history.Message) amqp.Publishing {
	random := rand.NewPCG(uint64(m.Publisher), uint64(m.N))
	size := random.Uint64() % 1200
	if random.Uint64()%100 == 0 {
		size *= 60
	}
	var body []byte
	for uint64(len(body)) < size {
		body = binary.LittleEndian.AppendUint64(body, random.Uint64())
	}
	return amqp.Publishing{MessageId: m.String(), DeliveryMode: amqp.Persistent, Body: body[:size]}
}

// subscription is a consumer and its record.
type subscription struct {
	ch         *amqp.Channel
	queue      string
	deliveries <-chan amqp.Delivery
	record     *history.Consumer
	lastTag    uint64
}

func (c *client) subscribe(ch *amqp.Channel, queue string, prefetch int) (*subscription, error) {
	s := &subscription{ch: ch, queue: queue, record: c.history.Consumer(c.name, queue)}
	err := ch.Qos(prefetch, 0, false)
	if err == nil {
		s.deliveries, err = ch.Consume(queue, "", false, false, false, false, nil)
	}
	return s, err
}

// receive takes one delivery, unless done comes first.
func (s *subscription) receive(done <-chan struct{}) error {
	select {
	case d, open := <-s.deliveries:
		if !open {
			return amqp.ErrClosed
		}
		var m history.Message
		_, _ = fmt.Sscanf(d.MessageId, "%d/%d", &m.Publisher, &m.N) // Failing that, it counts as invented.
		want := contentOf(m)
		intact := bytes.Equal(d.Body, want.Body) && d.MessageId == want.MessageId &&
			d.DeliveryMode == want.DeliveryMode && d.Exchange == exchange && d.RoutingKey == keyOf(m)
		s.record.Received(m, d.Redelivered, intact)
		s.lastTag = d.DeliveryTag
		return nil
	case <-done:
		return errors.New("no delivery came")
	}
}

// settle acknowledges all deliveries so far. The answer to a later request proves that it took effect.
func (s *subscription) settle() error {
	s.record.Acking()
	if err := s.ch.Ack(s.lastTag, true); err != nil {
		return err
	}
	_, err := s.ch.QueueDeclarePassive(s.queue, false, false, false, false, nil)
	if err == nil {
		s.record.Settled()
	}
	return err
}

func (c *client) consume(ctx context.Context, ch *amqp.Channel, queue string) error {
	s, err := c.subscribe(ch, queue, busyPrefetch)
	for err == nil {
		if err = s.receive(ctx.Done()); err != nil {
			break
		}
		holding, cancel := context.WithTimeout(ctx, holdTime)
		for s.receive(holding.Done()) == nil {
			continue
		}
		cancel()
		err = s.settle()
	}
	return err
}

// empty consumes all that is in a queue which nobody else uses.
func (c *client) empty(ctx context.Context, ch *amqp.Channel, queue string) error {
	q, err := ch.QueueDeclarePassive(queue, false, false, false, false, nil)
	if err != nil || q.Messages == 0 {
		return err
	}
	s, err := c.subscribe(ch, queue, 0)
	for left := q.Messages; left > 0 && err == nil; left-- {
		err = s.receive(ctx.Done())
	}
	if err != nil {
		return err
	}
	return s.settle()
}
