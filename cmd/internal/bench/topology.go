package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"warren/amqpwire"
	"warren/cmd/internal/amqpclient"
)

const (
	setupClients  = 48
	removeTimeout = time.Minute
	routeHeader   = "route"
)

// Topology is the queues and the exchange that were declared for one workload.
type Topology struct {
	workload Workload
	urls     []string
	name     string // Of the exchange, and the start of each queue's.
}

// UniqueName returns a name for something that a run declares.
func UniqueName() string { return "warren-bench-" + strings.ToLower(rand.Text()[:8]) }

// Declare makes a workload's queues, the first through the first URL and so on in turn.
// If it fails, it leaves nothing behind.
func Declare(ctx context.Context, urls []string, w Workload) (*Topology, error) {
	if err := w.validate(); err != nil {
		return nil, err
	}
	t := &Topology{workload: w, urls: urls, name: UniqueName()}
	err := each(ctx, urls, 1, t.declareExchange)
	if err != nil {
		return nil, err
	}
	if err = each(ctx, urls, w.Queues, t.declareQueue); err == nil {
		err = each(ctx, urls, w.Bindings, t.bindDecoy)
	}
	if err != nil {
		return nil, errors.Join(err, t.Remove(ctx))
	}
	return t, nil
}

// Queue returns the name of a queue that consumers read.
func (t *Topology) Queue(i int) string { return t.name + "-" + strconv.Itoa(i) }

// entrance returns the name of the queue where messages for queue i first arrive.
func (t *Topology) entrance(i int) string {
	if t.workload.DeadLetter {
		return t.Queue(i) + "-expiring"
	}
	return t.Queue(i)
}

func (t *Topology) exchange() string {
	if t.workload.Exchange == "" && t.workload.Delay == 0 {
		return ""
	}
	return t.name
}

// Remove deletes what Declare made, even if ctx has ended.
func (t *Topology) Remove(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeTimeout)
	defer cancel()
	var err error
	for _, url := range t.urls { // Some of the nodes may have died.
		if err = each(ctx, []string{url}, t.workload.Queues, t.removeQueue); err == nil {
			return nil
		}
	}
	return fmt.Errorf("removing the queues %s-*: %w", t.name, err)
}

func (t *Topology) removeQueue(ch *amqpclient.Channel, i int) error {
	deletions := []amqpwire.Method{&amqpwire.QueueDelete{Queue: t.entrance(i)}}
	if t.workload.DeadLetter {
		deletions = append(deletions, &amqpwire.QueueDelete{Queue: t.Queue(i)})
	}
	if i == 0 && t.exchange() != "" {
		deletions = append(deletions, &amqpwire.ExchangeDelete{Exchange: t.exchange()})
	}
	return ch.Do(deletions...)
}

func each(ctx context.Context, urls []string, count int, step Step) error {
	// A whole number of clients per URL keeps step i on URL i.
	clients := min(count, (setupClients+len(urls)-1)/len(urls)*len(urls))
	_, err := Repeat{URLs: urls, Clients: clients, Count: count}.Run(ctx, step)
	return err
}

func (t *Topology) declareExchange(ch *amqpclient.Channel, _ int) error {
	if t.exchange() == "" {
		return nil
	}
	m := &amqpwire.ExchangeDeclare{Exchange: t.exchange(), Type: cmp.Or(t.workload.Exchange, "direct"), Durable: true}
	if t.workload.Delay > 0 {
		m.Type, m.Arguments = "x-delayed-message", amqpwire.Table{"x-delayed-type": m.Type}
	}
	return ch.Do(m)
}

func (t *Topology) declareQueue(ch *amqpclient.Channel, i int) error {
	methods := []amqpwire.Method{t.declaration(t.Queue(i), t.workload.QueueArguments)}
	if t.workload.DeadLetter {
		methods = append(methods, t.declaration(t.entrance(i), amqpwire.Table{
			"x-message-ttl": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": t.Queue(i),
		}))
	}
	if t.exchange() != "" {
		methods = append(methods, t.binding(t.entrance(i), t.entrance(i)))
	}
	return ch.Do(methods...)
}

func (t *Topology) declaration(queue string, extra amqpwire.Table) *amqpwire.QueueDeclare {
	w, arguments := &t.workload, amqpwire.Table{}
	if w.QueueType != "" {
		arguments["x-queue-type"] = w.QueueType
	}
	if w.Priorities > 0 && w.QueueType != "quorum" { // Quorum queues have priorities unasked.
		arguments["x-max-priority"] = w.Priorities
	}
	maps.Copy(arguments, extra)
	return &amqpwire.QueueDeclare{Queue: queue, Durable: true, Arguments: arguments}
}

func (t *Topology) bindDecoy(ch *amqpclient.Channel, i int) error {
	return ch.Do(t.binding(t.entrance(i%t.workload.Queues), fmt.Sprintf("decoy.%d.*", i)))
}

func (t *Topology) binding(queue, key string) *amqpwire.QueueBind {
	if t.workload.Exchange == "headers" {
		return &amqpwire.QueueBind{Queue: queue, Exchange: t.exchange(), Arguments: amqpwire.Table{routeHeader: key}}
	}
	return &amqpwire.QueueBind{Queue: queue, Exchange: t.exchange(), RoutingKey: key}
}
