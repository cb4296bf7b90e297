package replica

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"warren/amqpwire"
	"warren/cluster"
	"warren/fsm"
	"warren/fsm/command"
	"warren/proto/commandpb"
)

// ownChannel is a short-lived channel through which the node does for the HTTP API what a client
// would do over AMQP. It checks no permissions.
type ownChannel struct {
	*mailbox
	commands []byte
	lone     []byte // Set while commands are those of a lone parcel.
	lastSeen uint64 // The last delivery that the caller was given.
	closed   bool
}

// openChannel returns a channel whose opening travels with its first commands. The caller must
// close it.
func (r *Replica) openChannel(ctx context.Context, vhost string) (*ownChannel, error) {
	open, err := proto.Marshal(&commandpb.Channel{Vhost: vhost})
	if err != nil {
		return nil, err
	}
	box, err := r.newMailbox(ctx)
	if err != nil {
		return nil, err
	}
	opening := command.Command{Op: command.OpenChannel, Handle: box.handle, Payload: open}
	return &ownChannel{mailbox: box, commands: opening.Append(nil)}, nil
}

func (ch *ownChannel) add(method amqpwire.Method) {
	ch.commands = command.AppendMethod(ch.commands, ch.handle, 0, method)
}

func (ch *ownChannel) submit() {
	ch.session.own.submit(submission{Parcel: Parcel{ch.commands, ch.lone}}, false)
	ch.commands, ch.lone = nil, nil
}

func (ch *ownChannel) close() {
	if !ch.closed {
		ch.closed = true
		ch.commands = command.AppendNumber(ch.commands, command.CloseChannel, ch.handle, ch.lastSeen)
		ch.submit()
	}
}

// finish closes the channel and shows each effect up to then to visit.
func (ch *ownChannel) finish(ctx context.Context, visit func(fsm.Effect)) error {
	ch.close()
	for {
		effect, err := ch.next(ctx)
		if err != nil || effect.Kind == fsm.Closed {
			return err
		}
		visit(effect)
	}
}

// Call applies a method that declares, binds, purges or deletes, and returns its answer. A
// refusal is an *amqpwire.Error.
func (r *Replica) Call(ctx context.Context, vhost string, method amqpwire.Method) (amqpwire.Method, error) {
	ch, err := r.openChannel(ctx, vhost)
	if err != nil {
		return nil, err
	}
	ch.add(method)
	var answer amqpwire.Method
	err = ch.finish(ctx, func(e fsm.Effect) { answer, _ = e.Detail.(amqpwire.Method) })
	return answer, err
}

// ErrRejected means that a queue was full and refused a message.
var ErrRejected = errors.New("a queue is at its length limit and rejected the message")

// Publish commits a message that has passed intake.Check, and reports whether a queue took it.
func (r *Replica) Publish(ctx context.Context, vhost string, m *command.Message) (routed bool, err error) {
	if alarm := r.Alarm(); alarm != nil {
		return false, amqpwire.Errorf(amqpwire.ResourceError, "publishing is blocked: %s", alarm.Reason)
	}
	ch, err := r.openChannel(ctx, vhost)
	if err != nil {
		return false, err
	}
	ch.add(&amqpwire.ConfirmSelect{NoWait: true})
	head := command.AppendPublish(ch.commands, ch.handle, command.Mandatory, m, len(m.Body))
	const closeRoom = 32
	p := NewParcel(len(head) + len(m.Body) + closeRoom)
	ch.commands, ch.lone = append(append(p.Commands, head...), m.Body...), p.lone
	var returned, rejected bool
	err = ch.finish(ctx, func(e fsm.Effect) {
		returned = returned || e.Kind == fsm.Return
		rejected = rejected || e.Kind == fsm.Nack
	})
	if err == nil && rejected {
		err = ErrRejected
	}
	return err == nil && !returned, err
}

// Settle says what Get does with the messages that it has fetched.
type Settle int

// The ways to settle.
const (
	Requeue Settle = iota // Put them back, flagged as redelivered.
	Ack                   // Remove them.
	Reject                // Dead-letter or drop them.
)

// Fetched is a message that Get took from a queue.
type Fetched struct {
	Message     command.Message
	Redelivered bool
	Remaining   int // Messages still ready behind it.
}

const (
	getsPerCommit = 256
	// fetchedOverhead is what even an empty message costs on its way to the caller.
	fetchedOverhead = 1 << 10
)

// Get takes up to count messages from the head of a queue and settles them. It asks admit before
// it loads each, and stops at the first whose size is not admitted.
func (r *Replica) Get(ctx context.Context, vhost, queue string, count int, settle Settle, admit func(size int64) bool) ([]Fetched, error) {
	ch, err := r.openChannel(ctx, vhost)
	if err != nil {
		return nil, err
	}
	defer ch.close()
	fetched, lastSeen, err := r.fetch(ctx, ch, queue, count, admit)
	if err != nil {
		return nil, err
	}
	ch.lastSeen = lastSeen
	switch {
	case ch.lastSeen == 0:
	case settle == Ack:
		ch.add(&amqpwire.BasicAck{DeliveryTag: ch.lastSeen, Multiple: true})
	default:
		ch.add(&amqpwire.BasicNack{DeliveryTag: ch.lastSeen, Multiple: true, Requeue: settle == Requeue})
	}
	// From here on the messages may be gone, so the caller gets them whatever becomes of ctx.
	return fetched, ch.finish(context.WithoutCancel(ctx), func(fsm.Effect) {})
}

func (r *Replica) fetch(ctx context.Context, ch *ownChannel, queue string, count int, admit func(int64) bool) (fetched []Fetched, lastSeen uint64, err error) {
	for asked := 0; len(fetched) < count; {
		if asked == len(fetched) {
			for range min(count-asked, getsPerCommit) {
				ch.add(&amqpwire.BasicGet{Queue: queue})
				asked++
			}
			ch.submit()
		}
		effect, err := ch.next(ctx)
		if _, empty := effect.Detail.(*amqpwire.BasicGetEmpty); empty || err != nil {
			return fetched, lastSeen, err
		}
		if effect.Kind != fsm.Deliver {
			continue
		}
		if !admit(fetchedOverhead + int64(effect.Delivery.Ref.Size)) {
			break
		}
		m, err := r.Keep(&effect.Delivery)
		if errors.Is(err, cluster.ErrReclaimed) {
			break // The queue has been deleted.
		} else if err != nil {
			return nil, 0, err
		}
		fetched = append(fetched, Fetched{*m, effect.Delivery.Redelivered, int(effect.Count)})
		lastSeen = effect.Delivery.Tag
	}
	return fetched, lastSeen, nil
}
