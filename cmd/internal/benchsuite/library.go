package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"warren/cmd/internal/bench"
)

// throughLibrary runs the default workload on amqp091-go, as an application would.
func throughLibrary(size int) measurement {
	return func(ctx context.Context, t *trial) error {
		topology, err := t.declare(ctx)
		if err != nil {
			return err
		}
		var consumed atomic.Int64
		url, queue := t.urls[t.leaderNode], topology.Queue(0)
		measuring, stop := context.WithCancel(ctx)
		group, running := errgroup.WithContext(measuring)
		group.Go(func() error {
			return onChannel(running, url, func(ch *amqp.Channel) error { return publishAll(running, ch, queue, size) })
		})
		group.Go(func() error {
			return onChannel(running, url, func(ch *amqp.Channel) error { return consumeAll(ch, queue, &consumed) })
		})
		t.values[rate.name] = t.rateOf(running, &consumed)
		stop()
		return errors.Join(group.Wait(), context.Cause(ctx))
	}
}

// onChannel runs work until ctx ends, which closes its connection.
func onChannel(ctx context.Context, url string, work func(*amqp.Channel) error) error {
	conn, err := amqp.Dial(url)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	ch, err := conn.Channel()
	if err == nil {
		err = work(ch)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func publishAll(ctx context.Context, ch *amqp.Channel, queue string, size int) error {
	if err := ch.Confirm(false); err != nil {
		return err
	}
	window := uint64(bench.DefaultWorkload().Window)
	confirms := ch.NotifyPublish(make(chan amqp.Confirmation, window))
	message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: make([]byte, size)}
	for sequence := uint64(0); ; sequence++ {
		if sequence >= window && !(<-confirms).Ack {
			return errors.New("a message was not confirmed")
		}
		binary.BigEndian.PutUint64(message.Body, sequence)
		if err := ch.PublishWithContext(ctx, "", queue, false, false, message); err != nil {
			return err
		}
	}
}

func consumeAll(ch *amqp.Channel, queue string, consumed *atomic.Int64) error {
	prefetch := bench.DefaultWorkload().Prefetch
	if err := ch.Qos(prefetch, 0, false); err != nil {
		return err
	}
	deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	for d := range deliveries {
		if got, want := binary.BigEndian.Uint64(d.Body), uint64(consumed.Load()); got != want {
			return fmt.Errorf("got message %d in place of %d", got, want)
		}
		if consumed.Add(1)%int64(prefetch/10) == 0 {
			if err := d.Ack(true); err != nil {
				return err
			}
		}
	}
	return errors.New("the consumer was closed")
}
