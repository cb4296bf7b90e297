package amqp

import (
	"crypto/rand"
	"encoding/base64"
	"strings"

	"warren/amqpwire"
	"warren/fsm/command"
	"warren/node/buffers"
	"warren/node/permit"
)

var errExpectedMethod = amqpwire.Errorf(amqpwire.UnexpectedFrame, "expected method frame, got non method frame instead")

func (ch *channel) handleMethod(id amqpwire.MethodID, payload []byte) error {
	switch id {
	case amqpwire.BasicPublishID:
		return ch.beginPublish(payload)
	case amqpwire.BasicAckID:
		return ch.settle(payload, &ch.conn.settling.ack)
	case amqpwire.BasicNackID:
		return ch.settle(payload, &ch.conn.settling.nack)
	case amqpwire.BasicRejectID:
		return ch.settle(payload, &ch.conn.settling.reject)
	}
	method, err := amqpwire.ParseMethod(payload)
	if err != nil {
		return err
	}
	switch method.(type) {
	case *amqpwire.ChannelOpen:
		return amqpwire.Errorf(amqpwire.ChannelError, "second 'channel.open' seen")
	case *amqpwire.ChannelClose:
		ch.forget(true)
	case *amqpwire.ChannelCloseOk: // For an earlier channel of this number, which both sides closed.
	case *amqpwire.TxCommit:
		return ch.commit()
	default:
		return ch.forward(method)
	}
	return nil
}

// settling has a struct to decode into for each method that settles, so that none is allocated.
type settling struct {
	ack    amqpwire.BasicAck
	nack   amqpwire.BasicNack
	reject amqpwire.BasicReject
}

func (ch *channel) settle(payload []byte, method amqpwire.Method) error {
	if err := amqpwire.DecodeMethod(payload, method); err != nil {
		return err
	}
	ch.conn.add(command.Command{Op: command.Method, Handle: ch.handle, Payload: payload})
	return nil
}

// forward passes a method to the state machine, once it is complete and permitted.
func (ch *channel) forward(method amqpwire.Method) error {
	c := ch.conn
	flags, err := ch.prepare(method)
	if err != nil {
		return err
	}
	if _, consume := method.(*amqpwire.BasicConsume); !consume || flags&command.NamedByNode == 0 {
		if err := permit.Method(c.server.Replica.Access(), c.client.user, c.client.vhost, method); err != nil {
			return err
		}
	}
	c.commands = command.AppendMethod(buffers.Grow(c.commands, 256), ch.handle, flags, method)
	return nil
}

// prepare fills in the names that a method leaves to the server, notes what later methods depend
// on, and refuses what the state machine does not take.
func (ch *channel) prepare(method amqpwire.Method) (flags command.Flags, err error) {
	switch m := method.(type) {
	case *amqpwire.ExchangeDeclare:
		stripLineBreaks(&m.Exchange)
	case *amqpwire.ExchangeDelete:
		stripLineBreaks(&m.Exchange)
	case *amqpwire.ExchangeBind:
		stripLineBreaks(&m.Source, &m.Destination)
	case *amqpwire.ExchangeUnbind:
		stripLineBreaks(&m.Source, &m.Destination)
	case *amqpwire.QueueDeclare:
		flags = ch.prepareDeclare(m)
	case *amqpwire.QueueBind:
		err = ch.resolveBinding(&m.Exchange, &m.Queue, &m.RoutingKey)
	case *amqpwire.QueueUnbind:
		err = ch.resolveBinding(&m.Exchange, &m.Queue, &m.RoutingKey)
	case *amqpwire.QueuePurge:
		err = ch.resolveQueue(&m.Queue)
	case *amqpwire.QueueDelete:
		err = ch.resolveQueue(&m.Queue)
	case *amqpwire.BasicGet:
		err = ch.resolveQueue(&m.Queue)
	case *amqpwire.BasicConsume:
		return ch.prepareConsume(m)
	case *amqpwire.BasicCancel:
		if ch.replies != nil && ch.replies.consumerTag == m.ConsumerTag {
			ch.replies = nil
		}
	case *amqpwire.BasicQos:
		if m.PrefetchSize != 0 {
			err = amqpwire.Errorf(amqpwire.NotImplemented, "prefetch_size!=0 (%d)", m.PrefetchSize)
		}
	case *amqpwire.BasicRecover:
		err = checkRecover(m.Requeue)
	case *amqpwire.BasicRecoverAsync:
		err = checkRecover(m.Requeue)
	case *amqpwire.ChannelFlow:
		if !m.Active {
			err = amqpwire.Errorf(amqpwire.NotImplemented, "active=false")
		}
	case *amqpwire.ConfirmSelect, *amqpwire.AccessRequest:
	case *amqpwire.TxSelect:
		if ch.tx == nil {
			ch.tx = new(transaction)
		}
	case *amqpwire.TxRollback:
		if ch.tx == nil {
			return 0, errNotTransactional
		}
		ch.clearTransaction()
	default:
		err = amqpwire.Errorf(amqpwire.CommandInvalid, "unimplemented method")
	}
	return flags, err
}

func checkRecover(requeue bool) error {
	if !requeue {
		return amqpwire.Errorf(amqpwire.NotImplemented, "requeue=false")
	}
	return nil
}

func (ch *channel) prepareDeclare(m *amqpwire.QueueDeclare) (flags command.Flags) {
	stripLineBreaks(&m.Queue)
	if m.Queue == "" && !m.Passive {
		m.Queue, flags = randomName("amq.gen-"), command.NamedByNode
	}
	ch.lastQueue = m.Queue
	return flags
}

func (ch *channel) prepareConsume(m *amqpwire.BasicConsume) (command.Flags, error) {
	if m.ConsumerTag == "" {
		m.ConsumerTag = randomName("amq.ctag-")
	}
	if m.Queue == directReplyQueue {
		return command.NamedByNode, ch.consumeReplies(m)
	}
	return 0, ch.resolveQueue(&m.Queue)
}

func (ch *channel) resolveQueue(name *string) error {
	stripLineBreaks(name)
	if *name == "" {
		if ch.lastQueue == "" {
			return amqpwire.Errorf(amqpwire.NotFound, "no previously declared queue")
		}
		*name = ch.lastQueue
	}
	return nil
}

// resolveBinding also takes an empty key to mean the queue's name, if that was left empty too.
func (ch *channel) resolveBinding(exchange, queue, key *string) error {
	stripLineBreaks(exchange)
	if *queue == "" && *key == "" {
		*key = ch.lastQueue
	}
	return ch.resolveQueue(queue)
}

var lineBreaks = strings.NewReplacer("\r", "", "\n", "")

func stripLineBreaks(names ...*string) {
	for _, name := range names {
		*name = lineBreaks.Replace(*name)
	}
}

func randomName(prefix string) string {
	var random [16]byte
	rand.Read(random[:])
	return prefix + base64.RawURLEncoding.EncodeToString(random[:])
}
