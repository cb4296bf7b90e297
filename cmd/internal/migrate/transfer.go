package migrate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"warren/amqpwire"
	"warren/cmd/internal/amqpclient"
)

const (
	// window is how many messages are on their way at once, and so the most that a crash repeats.
	window       = 256
	pollInterval = 50 * time.Millisecond
)

var errNacked = errors.New("the target refused a message, as a full queue does")

// A transfer moves the messages of one queue. Both its channels are new, so a message's
// delivery tag at the source is its confirm tag at the target.
type transfer struct {
	queue string
	// exchange is a fanout that leads to the queue alone. Through it a message keeps its
	// routing key, and its CC header sends no second copy anywhere. The name is the same in
	// every run, so that the next run removes what a crashed one left.
	exchange string

	source, target *amqpclient.Channel
	alive          context.Context // Ends with either connection.
	fail           context.CancelCauseFunc

	forwarded atomic.Uint64
	moved     atomic.Uint64 // Those confirmed, and acked at the source.
	confirmed watermark
}

func newTransfer(queue string) *transfer {
	sum := sha256.Sum256([]byte(queue))
	return &transfer{queue: queue, exchange: fmt.Sprintf("warren-migrate-%x", sum[:12]), confirmed: watermark{early: map[uint64]bool{}}}
}

// run moves count messages, or fewer if the queue runs dry or ctx ends. Either way it finishes
// with those that it has taken, so a run that follows repeats nothing.
func (t *transfer) run(ctx context.Context, sourceURL, targetURL string, count uint64) (err error) {
	// The connections outlive a failure of each other, so that confirmed messages get their acks.
	connections, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	defer disconnect()
	t.alive, t.fail = context.WithCancelCause(connections)

	if t.target, err = t.open(connections, targetURL, amqpclient.Handler{Confirm: t.confirm}); err != nil {
		return err
	}
	if t.source, err = t.open(connections, sourceURL, amqpclient.Handler{Deliver: t.forward, Idle: t.flush}); err != nil {
		return err
	}
	if err = t.consume(ctx, count); err == nil {
		err = t.awaitConfirms()
	}
	// The source puts back whatever has no ack.
	return cmp.Or(err, t.source.Close(), t.target.Close())
}

func (t *transfer) open(ctx context.Context, url string, handler amqpclient.Handler) (*amqpclient.Channel, error) {
	conn, err := amqpclient.Dial(ctx, url)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(conn.Context(), func() { t.fail(conn.Err()) })
	return conn.Open(handler)
}

func (t *transfer) consume(ctx context.Context, count uint64) error {
	const tag = "warren-migrate"
	if err := t.target.Do(&amqpwire.ConfirmSelect{}); err != nil {
		return err
	}
	if err := t.source.Do(&amqpwire.BasicQos{PrefetchCount: window}, &amqpwire.BasicConsume{Queue: t.queue, ConsumerTag: tag}); err != nil {
		return err
	}
	for seen := uint64(0); ctx.Err() == nil && t.forwarded.Load() < count; seen = t.forwarded.Load() {
		if err := t.pause(); err != nil {
			return err
		}
		if t.forwarded.Load() > seen {
			continue
		}
		// Messages may have expired since they were counted.
		if status, err := inspect(t.source, t.queue); err != nil {
			return err
		} else if status.MessageCount == 0 {
			break
		}
	}
	// The second call goes through the queue, and so comes back behind its last delivery.
	return t.source.Do(&amqpwire.BasicCancel{ConsumerTag: tag}, &amqpwire.QueueDeclare{Queue: t.queue, Passive: true})
}

func (t *transfer) awaitConfirms() error {
	for t.moved.Load() < t.forwarded.Load() {
		if err := t.pause(); err != nil {
			return err
		}
	}
	return nil
}

func (t *transfer) pause() error {
	select {
	case <-time.After(pollInterval):
		return nil
	case <-t.alive.Done():
		return context.Cause(t.alive)
	}
}

// forward leaves a failed write to show as the end of the target's connection.
func (t *transfer) forward(d *amqpclient.Delivery) {
	if t.alive.Err() != nil {
		return
	}
	t.forwarded.Add(1)
	publish := amqpwire.BasicPublish{Exchange: t.exchange, RoutingKey: d.RoutingKey, Mandatory: true}
	_ = t.target.Publish(&publish, d.Properties, d.Body)
}

func (t *transfer) flush() { _ = t.target.Flush() }

// confirm acks at the source all messages up to the first that is not confirmed.
func (t *transfer) confirm(tag uint64, multiple, ack bool) {
	if !ack {
		t.fail(errNacked)
	}
	if t.alive.Err() != nil {
		return // A later ack for many messages would seem to cover a nacked one.
	}
	if moved := t.confirmed.add(tag, multiple); moved > t.moved.Load() {
		t.source.Send(&amqpwire.BasicAck{DeliveryTag: moved, Multiple: true})
		_ = t.source.Flush()
		t.moved.Store(moved)
	}
}

// A watermark follows confirms, which may come in any order.
type watermark struct {
	level uint64
	early map[uint64]bool
}

// add returns the highest tag with no unconfirmed one below it.
func (w *watermark) add(tag uint64, multiple bool) uint64 {
	if multiple {
		w.level = max(w.level, tag)
		maps.DeleteFunc(w.early, func(early uint64, _ bool) bool { return early <= tag })
	} else {
		w.early[tag] = true
	}
	for ; w.early[w.level+1]; w.level++ {
		delete(w.early, w.level+1)
	}
	return w.level
}

type caller interface {
	Call(amqpwire.Method) (amqpwire.Method, error)
}

// inspect counts a queue's ready messages and its consumers.
func inspect(c caller, queue string) (*amqpwire.QueueDeclareOk, error) {
	reply, err := c.Call(&amqpwire.QueueDeclare{Queue: queue, Passive: true})
	if err != nil {
		return nil, err
	}
	status, ok := reply.(*amqpwire.QueueDeclareOk)
	if !ok {
		return nil, fmt.Errorf("the broker answered queue.declare with %s", reply.ID())
	}
	return status, nil
}
