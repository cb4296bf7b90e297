package main

import (
	"context"
	"errors"
	"strconv"

	"golang.org/x/sync/errgroup"

	"warren/amqpwire"
	"warren/cmd/internal/amqpclient"
	"warren/cmd/internal/bench"
)

const (
	declaringClients = 8
	declaredQueues   = 2000
	idleClients      = 5000
)

func declareQueues(ctx context.Context, t *trial) (err error) {
	if t.values[rate.name], err = t.declareMany(ctx, declaredQueues); err != nil {
		return err
	}
	return weigh(ctx, t)
}

// declareMany leaves the queues behind, and returns how many it made a second.
func (t *trial) declareMany(ctx context.Context, count int) (float64, error) {
	prefix := bench.UniqueName() + "-"
	repeat := bench.Repeat{URLs: t.urls, Clients: declaringClients, Count: t.scaled(count)}
	return repeat.Run(ctx, func(ch *amqpclient.Channel, i int) error {
		return ch.Do(&amqpwire.QueueDeclare{
			Queue: prefix + strconv.Itoa(i), Durable: true, Arguments: amqpwire.Table{"x-queue-type": t.queueType},
		})
	})
}

func churn(ctx context.Context, t *trial) (err error) {
	prefix := bench.UniqueName() + "-"
	repeat := bench.Repeat{URLs: t.urls, Clients: declaringClients, Duration: t.duration}
	t.values[rate.name], err = repeat.Run(ctx, func(ch *amqpclient.Channel, i int) error {
		queue := prefix + strconv.Itoa(i)
		return ch.Do(
			&amqpwire.QueueDeclare{Queue: queue, Exclusive: true},
			&amqpwire.QueueBind{Queue: queue, Exchange: "amq.direct", RoutingKey: queue},
			&amqpwire.QueueDelete{Queue: queue},
		)
	})
	return err
}

func idleConnections(ctx context.Context, t *trial) error {
	const atOnce = 32
	conns := make([]*amqpclient.Conn, t.scaled(idleClients))
	each := func(do func(i int) error) error {
		group, running := errgroup.WithContext(ctx)
		group.SetLimit(atOnce)
		for i := 0; i < len(conns) && running.Err() == nil; i++ {
			group.Go(func() error { return do(i) })
		}
		return errors.Join(group.Wait(), context.Cause(ctx))
	}
	err := each(func(i int) (err error) {
		if conns[i], err = amqpclient.Dial(ctx, t.urls[i%len(t.urls)]); err == nil {
			_, err = conns[i].Open(amqpclient.Handler{})
		}
		return err
	})
	if err != nil {
		return err
	}
	// A clean close shows that each was still open when the memory was read.
	return errors.Join(weigh(ctx, t), each(func(i int) error { return conns[i].Close() }))
}

// throughSnapshots runs a steady load that writes enough for a snapshot every few seconds.
var throughSnapshots = load(onLeader, paced(1000), func(w *workload) { w.Size = 64 << 10 })

func snapshotsOfMessages(count int) measurement {
	fill := load(onLeader, func(w *workload) { w.Backlog, w.Size, w.Consumers = count, 100, 0 })
	return func(ctx context.Context, t *trial) error {
		if err := fill(ctx, t); err != nil {
			return err
		}
		return throughSnapshots(ctx, t)
	}
}

func snapshotsOfQueues(count int) measurement {
	return func(ctx context.Context, t *trial) error {
		if _, err := t.declareMany(ctx, count); err != nil {
			return err
		}
		return throughSnapshots(ctx, t)
	}
}

// besideFlood measures a slow, steady queue while publishers flood another.
func besideFlood(publishers int) measurement {
	return func(ctx context.Context, t *trial) error {
		flood, err := t.declare(ctx, func(w *workload) { w.Publishers, w.Duration = publishers, 0 })
		if err != nil {
			return err
		}
		stop, urls := make(chan struct{}), t.urls[t.leaderNode:][:1]
		var group errgroup.Group
		group.Go(func() error {
			result, err := flood.Run(ctx, bench.Options{PublisherURLs: urls, ConsumerURLs: urls, Stop: stop})
			if err != nil {
				return err
			}
			return result.Faults()
		})
		err = load(onLeader, paced(100))(ctx, t)
		close(stop)
		return errors.Join(err, group.Wait())
	}
}
