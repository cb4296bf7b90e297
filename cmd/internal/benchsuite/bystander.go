package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"warren/amqpwire"
	"warren/cmd/internal/amqpclient"
	"warren/cmd/internal/bench"
)

const bystanderInterval = time.Millisecond

// A stopwatch times the confirms of one channel, which come in order.
type stopwatch struct {
	mu        sync.Mutex
	sent      []time.Time
	confirmed []time.Time
}

func (s *stopwatch) send(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sent = append(s.sent, now)
}

func (s *stopwatch) confirm(upTo uint64, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for uint64(len(s.confirmed)) < upTo {
		s.confirmed = append(s.confirmed, now)
	}
}

// longest returns the longest wait that overlaps a span. It is final once a message that was sent
// after the span has been confirmed.
func (s *stopwatch) longest(from, to time.Time) (longest time.Duration, final bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, confirmed := range s.confirmed {
		if s.sent[i].After(to) {
			return longest, true
		}
		if !confirmed.Before(from) {
			longest = max(longest, confirmed.Sub(s.sent[i]))
		}
	}
	return longest, false
}

// besideBystander records the longest that a paced publisher waits for a confirm while work runs.
func (t *trial) besideBystander(ctx context.Context, work func() error) error {
	ctx, stop := context.WithCancelCause(ctx)
	var watch stopwatch
	var bystander sync.WaitGroup
	defer bystander.Wait()
	defer stop(nil)
	bystander.Go(func() { stop(fmt.Errorf("the bystander: %w", standBy(ctx, t.urls[t.leaderNode], &watch))) })

	warm := time.Now().Add(t.warmup)
	if err := until(ctx, func() (bool, error) { _, final := watch.longest(warm, warm); return final, nil }); err != nil {
		return err
	}
	from := time.Now()
	if err := work(); err != nil {
		return err
	}
	to := time.Now()
	return until(ctx, func() (bool, error) {
		longest, final := watch.longest(from, to)
		t.values[confirmWait.name] = longest.Seconds() * 1000
		return final, nil
	})
}

// standBy publishes to a queue of its own and consumes from it, until ctx ends or something fails.
func standBy(ctx context.Context, url string, watch *stopwatch) error {
	queue := bench.UniqueName()
	var consumer *amqpclient.Channel
	consumer, err := dialChannel(ctx, url, amqpclient.Handler{
		Deliver: func(d *amqpclient.Delivery) { consumer.Send(&amqpwire.BasicAck{DeliveryTag: d.DeliveryTag}) },
	})
	if err != nil {
		return err
	}
	publisher, err := dialChannel(ctx, url, amqpclient.Handler{Confirm: func(tag uint64, _, _ bool) { watch.confirm(tag, time.Now()) }})
	if err != nil {
		return err
	}
	err = errors.Join(publisher.Do(&amqpwire.ConfirmSelect{}),
		consumer.Do(&amqpwire.QueueDeclare{Queue: queue, Durable: true}, &amqpwire.BasicConsume{Queue: queue}))
	pace := time.NewTicker(bystanderInterval)
	defer pace.Stop()
	for body := make([]byte, 100); err == nil; <-pace.C {
		watch.send(time.Now())
		err = errors.Join(publisher.Publish(&amqpwire.BasicPublish{RoutingKey: queue}, nil, body), publisher.Flush(), consumer.Flush(),
			publisher.Err(), consumer.Err())
	}
	return err
}

// dialChannel opens a connection with one channel, which end when ctx does.
func dialChannel(ctx context.Context, url string, handler amqpclient.Handler) (*amqpclient.Channel, error) {
	conn, err := amqpclient.Dial(ctx, url)
	if err != nil {
		return nil, err
	}
	return conn.Open(handler)
}

// until polls a condition.
func until(ctx context.Context, holds func() (bool, error)) error {
	for {
		if done, err := holds(); done || err != nil {
			return err
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
