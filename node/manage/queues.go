package manage

import (
	"cmp"
	"context"

	"warren/amqpwire"
	"warren/fsm"
	"warren/fsm/access"
	"warren/fsm/view"
	"warren/node/definitions"
	"warren/node/paging"
	"warren/node/rates"
)

// Queue is a queue and its rates.
type Queue struct {
	view.Queue
	Rates rates.Rates
}

func (s *Service) withQueueRates(q *view.Queue) Queue { return Queue{*q, s.recorder.Rates(q.ID)} }

// Queues lists queues, by virtual host and name unless q sorts them.
func (a *Actor) Queues(vhost string, q paging.Query) (Selection[Queue], error) {
	vhosts, err := a.scope(vhost)
	if err != nil {
		return Selection[Queue]{}, err
	}
	columns := withMeter(a.service, func(q *view.Queue) *view.Meter { return &q.Meter }, paging.Columns[view.Queue]{
		"name":          func(q *view.Queue) paging.Key { return paging.Text(q.Name) },
		"type":          func(q *view.Queue) paging.Key { return paging.Text(q.Type) },
		"durable":       func(q *view.Queue) paging.Key { return paging.Flag(q.Durable) },
		"auto_delete":   func(q *view.Queue) paging.Key { return paging.Flag(q.AutoDelete) },
		"exclusive":     func(q *view.Queue) paging.Key { return paging.Flag(q.Owner != nil) },
		"consumers":     func(q *view.Queue) paging.Key { return paging.Number(q.Consumers) },
		"message_bytes": func(q *view.Queue) paging.Key { return paging.Number(q.Bytes()) },
		"policy":        func(q *view.Queue) paging.Key { name, _ := q.Policy.Names(); return paging.Text(name) },
	})
	return pageOf(a.service.queues(vhosts), q, columns, a.service.withQueueRates)
}

// Queue returns one queue.
func (a *Actor) Queue(vhost, name string) (Queue, error) {
	return find(a, "queue", vhost, name, (*fsm.Machine).Queue, a.service.withQueueRates)
}

// DeclareQueue creates a queue, or checks that the one of that name is the same.
func (a *Actor) DeclareQueue(ctx context.Context, q definitions.Queue) (created bool, err error) {
	if err := cmp.Or(a.see(q.VHost), access.CheckName(q.Name)); err != nil {
		return false, err
	}
	_, missing := a.Queue(q.VHost, q.Name)
	_, err = a.call(ctx, q.VHost, &amqpwire.QueueDeclare{
		Queue:      q.Name,
		Durable:    bool(q.Durable),
		AutoDelete: bool(q.AutoDelete),
		Arguments:  amqpwire.Table(q.AllArguments()),
	})
	return missing != nil, err
}

// DeleteQueue deletes a queue and returns how many messages went with it.
func (a *Actor) DeleteQueue(ctx context.Context, vhost, name string, ifEmpty, ifUnused bool) (int, error) {
	if _, err := a.Queue(vhost, name); err != nil {
		return 0, err
	}
	answer, err := a.call(ctx, vhost, &amqpwire.QueueDelete{Queue: name, IfEmpty: ifEmpty, IfUnused: ifUnused})
	if deleted, ok := answer.(*amqpwire.QueueDeleteOk); ok {
		return int(deleted.MessageCount), err
	}
	return 0, err
}

// PurgeQueue drops the messages that no consumer holds, and returns how many there were.
func (a *Actor) PurgeQueue(ctx context.Context, vhost, name string) (int, error) {
	if _, err := a.Queue(vhost, name); err != nil {
		return 0, err
	}
	answer, err := a.call(ctx, vhost, &amqpwire.QueuePurge{Queue: name})
	if purged, ok := answer.(*amqpwire.QueuePurgeOk); ok {
		return int(purged.MessageCount), err
	}
	return 0, err
}
