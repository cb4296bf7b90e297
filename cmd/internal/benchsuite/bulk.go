package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	"warren/amqpwire"
	"warren/cmd/internal/amqpclient"
	"warren/cmd/internal/apiclient"
	"warren/node/definitions"
)

const (
	bulkVHost = "bulk"
	bulkName  = "bulk" // Of the one queue or exchange.

	largestTransaction = 250_000
)

// bulk is a virtual host in which one large operation runs.
type bulk struct {
	ctx  context.Context
	size int
	url  string
	api  *apiclient.Client
}

// A bulkOperation does its setup, and returns the work to time. That returns once the nodes have done all of it.
type bulkOperation func(*bulk) (work func() error, err error)

func bulkCorner(name string, prepare bulkOperation) corner {
	return corner{
		row:   row{name: "bulk-" + name, figures: want(confirmWait), warrenOnly: true},
		sizes: [2]int{100_000, 1_000_000}, spoils: true,
		custom: func(size int) measurement {
			return func(ctx context.Context, t *trial) error {
				ctx, hangUp := context.WithCancel(ctx)
				defer hangUp()
				b, err := t.newBulk(ctx, size)
				if err != nil {
					return err
				}
				work, err := prepare(b)
				if err != nil {
					return err
				}
				return t.besideBystander(ctx, work)
			}
		},
	}
}

func (t *trial) newBulk(ctx context.Context, size int) (b *bulk, err error) {
	if t.leaderNode, err = t.leader(ctx, ""); err != nil {
		return nil, err
	}
	b = &bulk{ctx: ctx, size: t.scaled(size), url: t.urls[t.leaderNode] + bulkVHost}
	if b.api, err = apiclient.New(apiclient.Options{URL: t.apis[t.leaderNode]}); err != nil {
		return nil, err
	}
	return b, b.api.Do(ctx, http.MethodPut, apiclient.Path("vhosts", bulkVHost), struct{}{}, nil)
}

func nackAll(b *bulk) (func() error, error) {
	return b.returnAll(func(holder *amqpclient.Channel) error {
		holder.Send(&amqpwire.BasicNack{Multiple: true, Requeue: true})
		return holder.Flush()
	})
}

func closeHolder(b *bulk) (func() error, error) { return b.returnAll((*amqpclient.Channel).Close) }

// returnAll has a channel hold every message of a queue unacknowledged, and then give them back.
func (b *bulk) returnAll(giveBack func(holder *amqpclient.Channel) error) (func() error, error) {
	var held atomic.Int64
	holder, err := dialChannel(b.ctx, b.url, amqpclient.Handler{Deliver: func(*amqpclient.Delivery) { held.Add(1) }})
	if err != nil {
		return nil, err
	}
	ch, err := b.openQueue()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(holder.Do(&amqpwire.BasicConsume{Queue: bulkName, ConsumerTag: bulkName}), publishMany(ch, b.size)); err != nil {
		return nil, err
	}
	if err := until(b.ctx, func() (bool, error) { return held.Load() == int64(b.size), holder.Err() }); err != nil {
		return nil, err
	}
	return func() error {
		if err := giveBack(holder); err != nil {
			return err
		}
		return b.awaitDepth(ch, b.size)
	}, holder.Do(&amqpwire.BasicCancel{ConsumerTag: bulkName})
}

func commitMany(b *bulk) (func() error, error) {
	ch, err := b.openQueue()
	if err != nil {
		return nil, err
	}
	size := min(b.size, largestTransaction)
	return func() error {
		if err := errors.Join(publishMany(ch, size), ch.Do(&amqpwire.TxCommit{})); err != nil {
			return err
		}
		return b.awaitDepth(ch, size)
	}, ch.Do(&amqpwire.TxSelect{})
}

func importQueues(b *bulk) (func() error, error) {
	files := b.queueFiles()
	return func() error { return b.importAll(files) }, nil
}

func applyPolicy(b *bulk) (func() error, error) {
	policy := map[string]any{"pattern": ".", "definition": map[string]int{"max-length": 9}}
	return func() error {
		return b.api.Do(b.ctx, http.MethodPut, apiclient.Path("policies", bulkVHost, bulkName), policy, nil)
	}, b.importAll(b.queueFiles())
}

func deleteVHost(b *bulk) (func() error, error) {
	return func() error {
		return b.api.Do(b.ctx, http.MethodDelete, apiclient.Path("vhosts", bulkVHost), nil, nil)
	}, b.bindQueues("x-consistent-hash")
}

func fanOut(b *bulk) (func() error, error) {
	if err := b.bindQueues("fanout"); err != nil {
		return nil, err
	}
	var confirmed atomic.Bool
	ch, err := dialChannel(b.ctx, b.url, amqpclient.Handler{Confirm: func(_ uint64, _, ack bool) { confirmed.Store(ack) }})
	if err != nil {
		return nil, err
	}
	return func() error {
		if err := errors.Join(ch.Publish(&amqpwire.BasicPublish{Exchange: bulkName, Mandatory: true}, nil, nil), ch.Flush()); err != nil {
			return err
		}
		return until(b.ctx, func() (bool, error) { return confirmed.Load(), ch.Err() })
	}, ch.Do(&amqpwire.ConfirmSelect{})
}

func (b *bulk) openQueue() (*amqpclient.Channel, error) {
	ch, err := dialChannel(b.ctx, b.url, amqpclient.Handler{})
	if err != nil {
		return nil, err
	}
	return ch, ch.Do(&amqpwire.QueueDeclare{Queue: bulkName, Durable: true})
}

func publishMany(ch *amqpclient.Channel, count int) error {
	publish, body := &amqpwire.BasicPublish{RoutingKey: bulkName}, make([]byte, 10)
	for range count {
		if err := ch.Publish(publish, nil, body); err != nil {
			return err
		}
	}
	return ch.Flush()
}

func (b *bulk) awaitDepth(ch *amqpclient.Channel, want int) error {
	return until(b.ctx, func() (bool, error) {
		reply, err := ch.Call(&amqpwire.QueueDeclare{Queue: bulkName, Passive: true})
		declared, ok := reply.(*amqpwire.QueueDeclareOk)
		return ok && int(declared.MessageCount) == want, err
	})
}

func (b *bulk) queueFiles() [][]byte {
	return pack("queues", `{"name":"q%d","durable":true}`, b.size, definitions.MaxSize)
}

// bindQueues makes an exchange that leads to as many queues as the size says.
func (b *bulk) bindQueues(exchangeType string) error {
	const binding = `{"source":"` + bulkName + `","destination":"q%d","destination_type":"queue","routing_key":"1"}`
	exchange := fmt.Appendf(nil, `{"exchanges":[{"name":%q,"type":%q,"durable":true}]}`, bulkName, exchangeType)
	return b.importAll(slices.Concat([][]byte{exchange}, b.queueFiles(), pack("bindings", binding, b.size, definitions.MaxSize)))
}

// pack numbers the entries of a section, and puts them in as few files as a limit on their size allows.
func pack(section, entryFormat string, count, limit int) (files [][]byte) {
	const end = "]}"
	var file []byte
	for i := range count {
		entry := fmt.Sprintf(entryFormat, i)
		if file != nil && len(file)+len(",")+len(entry)+len(end) > limit {
			files, file = append(files, append(file, end...)), nil
		}
		if file == nil {
			file = fmt.Appendf(nil, `{%q:[%s`, section, entry)
		} else {
			file = append(append(file, ','), entry...)
		}
	}
	return append(files, append(file, end...))
}

func (b *bulk) importAll(files [][]byte) error {
	for _, file := range files {
		if err := b.api.Do(b.ctx, http.MethodPost, apiclient.Path("definitions", bulkVHost), file, nil); err != nil {
			return err
		}
	}
	return nil
}
