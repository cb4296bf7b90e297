package chaos

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/chaos/history"
	"warren/test/harness"
)

const (
	exchange = "chaos"
	// Every archiveEvery-th message also goes to the archives, which are read only at the end. So
	// snapshots, packs and installs always have live bodies to carry.
	archiveEvery = 16
)

// busy are the queues that get every message, and have a consumer on every node.
var busy = []history.Queue{{Name: "shared", Every: 1}, {Name: "single", Every: 1, Ordered: true}}

// load is a publisher and a consumer for each busy queue on every node.
type load struct {
	t       *testing.T
	history history.History
	queues  []history.Queue // The busy ones, and then an archive for each node.
	clients []*client

	stopPublishing, stopConsuming context.CancelFunc
	publishers, consumers         sync.WaitGroup
}

// client is what connects to one node, again and again.
type client struct {
	name, url string
	history   *history.History
	confirms  atomic.Int64
	rush      chan struct{}
}

func startLoad(t *testing.T, nodes []*node, through *node) *load {
	l := &load{t: t, queues: append([]history.Queue{}, busy...)}
	for _, n := range nodes {
		l.queues = append(l.queues, history.Queue{Name: "archive-" + n.Name, Every: archiveEvery, Ordered: true})
		l.clients = append(l.clients, &client{name: n.Name, url: n.URL(), history: &l.history, rush: make(chan struct{}, 1)})
	}
	l.retry("the queues to be declared", through, l.declare)

	var publishing, consuming context.Context
	publishing, l.stopPublishing = context.WithCancel(t.Context())
	consuming, l.stopConsuming = context.WithCancel(t.Context())
	for _, c := range l.clients {
		l.publishers.Go(func() { c.keep(publishing, c.publish) })
		for _, q := range busy {
			l.consumers.Go(func() {
				c.keep(consuming, func(ctx context.Context, ch *amqp.Channel) error { return c.consume(ctx, ch, q.Name) })
			})
		}
	}
	return l
}

func (l *load) declare(_ context.Context, ch *amqp.Channel) error {
	err := ch.ExchangeDeclare(exchange, "topic", true, false, false, false, nil)
	for _, q := range l.queues {
		key, args := "#", amqp.Table{}
		if q.Every == archiveEvery {
			key = archivedKey
		} else if q.Ordered {
			args["x-single-active-consumer"] = true
		}
		_, declareErr := ch.QueueDeclare(q.Name, true, false, false, false, args)
		err = errors.Join(err, declareErr, ch.QueueBind(q.Name, key, exchange, false, nil))
	}
	return err
}

// retry does a job on a node. On a busy machine, even a cluster without faults may drop a client.
func (l *load) retry(what string, n *node, do job) {
	harness.Eventually(l.t, what, func() error {
		ctx, cancel := context.WithTimeout(l.t.Context(), harness.Patience)
		defer cancel()
		return l.clients[n.index].session(ctx, do)
	})
}

// rush makes every publisher hurry for rushTime, so that a fault finds messages at every stage.
func (l *load) rush() {
	for _, c := range l.clients {
		select {
		case c.rush <- struct{}{}:
		default:
		}
	}
}

// confirms returns how many each node has given.
func (l *load) confirms() (counts []int64) {
	for _, c := range l.clients {
		counts = append(counts, c.confirms.Load())
	}
	return counts
}

// drain stops the load and empties the queues. Each member reads a whole archive, which shows
// that it has every body.
func (l *load) drain(members []*node) {
	l.stopPublishing()
	l.publishers.Wait()
	l.stopConsuming()
	l.consumers.Wait()
	l.retry("the load's connections to end", members[0], func(context.Context, *amqp.Channel) error {
		var connections []struct{ Name string }
		if err := members[0].GetJSON("/api/connections", &connections); err != nil || len(connections) == 1 {
			return err
		}
		return fmt.Errorf("beside the one that asks, there are %v", connections)
	})
	for i, q := range l.queues {
		n := members[i%len(members)]
		l.retry(q.Name+" to be drained", n, func(ctx context.Context, ch *amqp.Channel) error {
			return l.clients[n.index].empty(ctx, ch, q.Name)
		})
	}
}
