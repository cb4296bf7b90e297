package manage

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"unsafe"

	"warren/amqpwire"
	"warren/cluster"
	"warren/fsm"
	"warren/fsm/access"
	"warren/fsm/command"
	"warren/fsm/refusal"
	"warren/node/apijson"
	"warren/node/definitions"
	"warren/node/intake"
	"warren/node/permit"
	"warren/node/replica"
	"warren/proto/adminpb"
)

const (
	// MaxPeek is the most messages that one Peek returns.
	MaxPeek = 10_000
	// Peek returns fewer messages than asked for rather than pass this, and so does Get.
	maxReadBytes = 128 << 20
	// readCost is for a few pieces of a body, and for the largest properties once they are decoded.
	readCost = 1 << 20
	// maxPropertiesSize is what fits a content header into the usual frame.
	maxPropertiesSize = 127 << 10
)

// Message is a message to publish, or one that was read from a queue.
type Message struct {
	Exchange   string
	RoutingKey string
	// Properties go by their names in the HTTP API, such as content_type and delivery_mode.
	// Under headers is an amqpwire.Table.
	Properties apijson.Table
	Body       []byte // Of a peek it is left in the log, for Open to read.
	stored     replica.Body

	Redelivered bool
	Remaining   int // How many messages are behind it.
}

func messageOf(m *command.Message, redelivered bool, remaining int) Message {
	return Message{string(m.Exchange), string(m.RoutingKey), decodeProperties(m.Properties), m.Body, replica.Body{}, redelivered, remaining}
}

// Size returns the size of the body.
func (m Message) Size() int { return len(m.Body) + m.stored.Len() }

// Open returns a reader of the body. That of a peek fails if the message is long gone.
func (m Message) Open() io.Reader {
	if m.Body != nil {
		return bytes.NewReader(m.Body)
	}
	return &m.stored
}

// admit checks a message as if it had come over AMQP.
func (a *Actor) admit(vhost string, m Message) (*command.Message, error) {
	if _, err := a.Exchange(vhost, m.Exchange); err != nil {
		return nil, err
	}
	properties, err := encodeProperties(m.Properties)
	if err := cmp.Or(err, definitions.CheckLength("routing_key", m.RoutingKey)); err != nil {
		return nil, err
	}
	if len(properties) > maxPropertiesSize {
		return nil, refusal.Field("headers", "properties and headers may take at most %d KiB", maxPropertiesSize>>10)
	}
	admitted := &command.Message{Exchange: []byte(m.Exchange), RoutingKey: []byte(m.RoutingKey), Properties: properties, Body: m.Body}
	_, err = intake.Check(admitted, a.name, func() bool { return a.hasTag(access.Impersonator) })
	return admitted, translate(cmp.Or(err, intake.CheckSize(uint64(len(m.Body)), a.service.config.MaxMessageSize)))
}

// Publish commits a message, and reports whether any queue took it.
func (a *Actor) Publish(ctx context.Context, vhost string, m Message) (routed bool, err error) {
	admitted, err := a.admit(vhost, m)
	if err != nil {
		return false, err
	}
	err = permit.Publish(a.access, a.name, vhost, m.Exchange, m.RoutingKey)
	for key := range admitted.MoreKeys.All() {
		err = cmp.Or(err, permit.Publish(a.access, a.name, vhost, m.Exchange, string(key)))
	}
	if err == nil {
		routed, err = a.service.replica.Publish(ctx, vhost, admitted)
	}
	return routed, translate(err)
}

// Route returns the names of the queues that a message would reach, without publishing it.
func (a *Actor) Route(vhost string, m Message) (queues []string, err error) {
	admitted, err := a.admit(vhost, m)
	if err == nil {
		a.service.replica.View(func(machine *fsm.Machine) { queues = machine.Route(vhost, admitted) })
	}
	return queues, err
}

func (a *Actor) mayRead(vhost, queue string) error {
	if _, err := a.Queue(vhost, queue); err != nil {
		return err
	}
	return a.permit(vhost, &amqpwire.BasicGet{Queue: queue})
}

// Get takes up to count messages from the head of a queue, and settles them. Their bodies must
// then be held, so it takes fewer if the node has no room for more.
func (a *Actor) Get(ctx context.Context, vhost, queue string, count int, settle replica.Settle) (iter.Seq2[Message, error], error) {
	if err := cmp.Or(a.mayRead(vhost, queue), checkCount("count", count)); err != nil {
		return nil, err
	}
	a.Reserve(readCost)
	size, limit := int64(0), min(maxReadBytes, a.service.loan.most()-readCost)
	fetched, err := a.service.replica.Get(ctx, vhost, queue, count, settle, func(more int64) bool {
		if size > 0 && (size >= maxReadBytes || limit < maxReadBytes && size+more > limit) {
			return false
		}
		size += more
		a.Reserve(more)
		return true
	})
	return func(yield func(Message, error) bool) {
		for _, f := range fetched {
			if !yield(messageOf(&f.Message, f.Redelivered, f.Remaining), nil) {
				return
			}
		}
	}, translate(err)
}

func checkCount(field string, n int) error {
	if n < 0 {
		return refusal.Field(field, "'%s' must not be negative", field)
	}
	return nil
}

// Peek reads up to count ready messages, from an offset in the order of delivery, and changes
// nothing. Each is read only when its turn comes.
func (a *Actor) Peek(vhost, queue string, offset, count int) (iter.Seq2[Message, error], error) {
	if err := cmp.Or(a.mayRead(vhost, queue), checkCount("offset", offset), checkCount("count", count)); err != nil {
		return nil, err
	}
	// Clients count on nobody else reading an exclusive queue, as for the replies to their calls.
	if q, _ := a.Queue(vhost, queue); q.Owner != nil && q.Owner.Client.User != a.name && !a.IsAdministrator() {
		return nil, refusal.Deny("queue '%s' in vhost '%s' is exclusive to another user's connection", queue, vhost)
	}
	if count > MaxPeek {
		return nil, refusal.Field("count", "'count' may be at most %d: use offset for the rest", MaxPeek)
	}
	a.Reserve(readCost + int64(count)*int64(unsafe.Sizeof(fsm.Delivery{})))
	var deliveries []fsm.Delivery
	var ready int
	a.service.replica.View(func(m *fsm.Machine) { deliveries, ready = m.Peek(vhost, queue, offset, count) })
	return func(yield func(Message, error) bool) {
		for i, size := 0, 0; i < len(deliveries) && size < maxReadBytes; i++ {
			var head command.Message
			body, err := a.service.replica.Open(&deliveries[i], &head)
			if errors.Is(err, cluster.ErrReclaimed) {
				continue // It has been consumed meanwhile.
			} else if err != nil {
				yield(Message{}, err)
				return
			}
			size += len(head.Properties) + body.Len()
			head.Body = nil
			m := messageOf(&head, deliveries[i].Redelivered, ready-offset-i-1)
			if m.stored = body; !yield(m, nil) {
				return
			}
		}
	}, nil
}

// Redrive moves up to count dead messages, or all if count is zero, back to the queues that
// they died in, or else to the queue named to. What it cannot move stays where it is.
func (a *Actor) Redrive(ctx context.Context, vhost, queue, to string, count int) (fsm.Redriven, error) {
	if err := cmp.Or(a.mayRead(vhost, queue), checkCount("count", count)); err != nil {
		return fsm.Redriven{}, err
	}
	result, err := a.service.admin(ctx, &adminpb.Command{Kind: &adminpb.Command_Redrive{Redrive: &adminpb.Redrive{
		Vhost: vhost, Queue: []byte(queue), To: []byte(to), Count: uint64(count), User: a.name,
	}}})
	if err != nil {
		return fsm.Redriven{}, err
	}
	redriven := *result.(*fsm.Redriven)
	if redriven.Moved == 0 && redriven.Forbidden > 0 {
		err = refusal.Deny("write access to the queues that these messages died in refused for user '%s'", a.name)
	}
	return redriven, err
}
