package amqp

import (
	"warren/amqpwire"
	"warren/fsm/command"
)

// directReplyQueue is the name under which a client consumes direct replies and asks for them.
const directReplyQueue = "amq.rabbitmq.reply-to"

// directReplies is a channel's consumer of direct replies, and the hidden queue behind it.
type directReplies struct {
	consumerTag string
	queue       []byte
}

func (ch *channel) consumeReplies(m *amqpwire.BasicConsume) error {
	switch {
	case ch.replies != nil:
		return amqpwire.Errorf(amqpwire.PreconditionFailed, "reply consumer already set")
	case !m.NoAck:
		return amqpwire.Errorf(amqpwire.PreconditionFailed, "reply consumer cannot acknowledge")
	}
	m.Queue = randomName(directReplyQueue + ".")
	ch.replies = &directReplies{m.ConsumerTag, []byte(m.Queue)}
	return nil
}

// addressReplies points a request's reply_to at the channel's hidden queue.
func (ch *channel) addressReplies(m *command.Message, properties *amqpwire.Properties) error {
	if string(properties.ReplyTo) != directReplyQueue {
		return nil
	}
	if ch.replies == nil {
		return amqpwire.Errorf(amqpwire.PreconditionFailed, "fast reply consumer does not exist")
	}
	properties.ReplyTo = ch.replies.queue
	m.Properties = properties.Append(nil)
	return nil
}
