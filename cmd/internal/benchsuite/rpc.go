package main

import (
	"context"
	"errors"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"warren/amqpwire"
	"warren/cmd/internal/amqpclient"
)

const directReplyTo = "amq.rabbitmq.reply-to"

// roundTrips has clients call one server through a queue, each waiting for its direct reply.
func roundTrips(clients int) measurement {
	return func(ctx context.Context, t *trial) error {
		topology, err := t.declare(ctx)
		if err != nil {
			return err
		}
		url, queue := t.urls[t.leaderNode], topology.Queue(0)
		var replies atomic.Int64
		group, running := errgroup.WithContext(ctx)
		measured := make(chan struct{})
		group.Go(func() error { return converse(running, url, measured, &rpcServer{queue: queue}) })
		for range clients {
			group.Go(func() error { return converse(running, url, measured, newRPCClient(queue, &replies)) })
		}
		t.values[rate.name] = t.rateOf(running, &replies)
		close(measured)
		return group.Wait()
	}
}

// A party is one side of a remote call. A failed write ends its connection, and shows there.
type party interface {
	begin(*amqpclient.Channel) error
	answer(*amqpclient.Channel, *amqpclient.Delivery)
}

func converse(ctx context.Context, url string, stop <-chan struct{}, p party) error {
	conn, err := amqpclient.Dial(ctx, url)
	if err != nil {
		return err
	}
	var ch atomic.Pointer[amqpclient.Channel]
	opened, err := conn.Open(amqpclient.Handler{
		Deliver: func(d *amqpclient.Delivery) { p.answer(ch.Load(), d) },
		Idle:    func() { _ = conn.Flush() },
	})
	if err != nil {
		return err
	}
	ch.Store(opened)
	if err := p.begin(opened); err != nil {
		return err
	}
	select {
	case <-stop:
	case <-conn.Context().Done():
	}
	return conn.Close()
}

type rpcServer struct{ queue string }

func (s *rpcServer) begin(ch *amqpclient.Channel) error {
	return ch.Do(&amqpwire.BasicQos{PrefetchCount: 100}, &amqpwire.BasicConsume{Queue: s.queue})
}

func (*rpcServer) answer(ch *amqpclient.Channel, d *amqpclient.Delivery) {
	if p, err := amqpwire.ParseProperties(d.Properties); err == nil {
		_ = ch.Publish(&amqpwire.BasicPublish{RoutingKey: string(p.ReplyTo)}, nil, d.Body)
		ch.Send(&amqpwire.BasicAck{DeliveryTag: d.DeliveryTag})
	}
}

type rpcClient struct {
	request          amqpwire.BasicPublish
	properties, body []byte
	replies          *atomic.Int64
}

func newRPCClient(queue string, replies *atomic.Int64) *rpcClient {
	properties := amqpwire.Properties{Flags: amqpwire.HasReplyTo, ReplyTo: []byte(directReplyTo)}
	return &rpcClient{amqpwire.BasicPublish{RoutingKey: queue}, properties.Append(nil), make([]byte, 100), replies}
}

func (c *rpcClient) begin(ch *amqpclient.Channel) error {
	if err := ch.Do(&amqpwire.BasicConsume{Queue: directReplyTo, NoAck: true}); err != nil {
		return err
	}
	return errors.Join(ch.Publish(&c.request, c.properties, c.body), ch.Flush())
}

func (c *rpcClient) answer(ch *amqpclient.Channel, _ *amqpclient.Delivery) {
	c.replies.Add(1)
	_ = ch.Publish(&c.request, c.properties, c.body)
}
