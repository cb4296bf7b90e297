package fsm

import (
	"warren/amqpwire"
	"warren/fsm/command"
)

// method applies an AMQP method, answers it, and returns its ID.
func (m *Machine) method(ch *channel, c *command.Command) (amqpwire.MethodID, error) {
	id, err := amqpwire.PeekMethod(c.Payload)
	if err != nil {
		return id, err
	}
	if settles(id) {
		return id, m.acknowledge(ch, id, c.Payload)
	}
	method, err := amqpwire.ParseMethod(c.Payload)
	if err != nil {
		return id, err
	}
	answer, noWait, err := m.call(ch, method, c.Flags&command.NamedByNode != 0)
	m.effort.steps -= objectCost + len(c.Payload)/16
	if err == nil && !noWait {
		m.reply(ch.address, answer)
	}
	return id, err
}

func (m *Machine) call(ch *channel, method amqpwire.Method, namedByNode bool) (answer amqpwire.Method, noWait bool, err error) {
	switch r := method.(type) {
	case *amqpwire.ExchangeDeclare:
		return &amqpwire.ExchangeDeclareOk{}, r.NoWait, m.exchangeDeclare(ch.vhost, r)
	case *amqpwire.ExchangeDelete:
		return &amqpwire.ExchangeDeleteOk{}, r.NoWait, m.exchangeDelete(ch.vhost, r)
	case *amqpwire.ExchangeBind:
		return &amqpwire.ExchangeBindOk{}, r.NoWait, m.bind(ch, bindingSpec{r.Source, r.Destination, true, r.RoutingKey, r.Arguments})
	case *amqpwire.ExchangeUnbind:
		return &amqpwire.ExchangeUnbindOk{}, r.NoWait, m.unbind(ch, bindingSpec{r.Source, r.Destination, true, r.RoutingKey, r.Arguments})
	case *amqpwire.QueueDeclare:
		answer, err = m.queueDeclare(ch, r, namedByNode)
		return answer, r.NoWait, err
	case *amqpwire.QueueDelete:
		count, err := m.queueDelete(ch, r)
		return &amqpwire.QueueDeleteOk{MessageCount: count}, r.NoWait, err
	case *amqpwire.QueuePurge:
		count, err := m.queuePurge(ch, r.Queue)
		return &amqpwire.QueuePurgeOk{MessageCount: count}, r.NoWait, err
	case *amqpwire.QueueBind:
		return &amqpwire.QueueBindOk{}, r.NoWait, m.bind(ch, bindingSpec{r.Exchange, r.Queue, false, r.RoutingKey, r.Arguments})
	case *amqpwire.QueueUnbind:
		return &amqpwire.QueueUnbindOk{}, false, m.unbind(ch, bindingSpec{r.Exchange, r.Queue, false, r.RoutingKey, r.Arguments})
	case *amqpwire.BasicQos:
		return &amqpwire.BasicQosOk{}, false, m.qos(ch, r)
	case *amqpwire.BasicConsume:
		return &amqpwire.BasicConsumeOk{ConsumerTag: r.ConsumerTag}, r.NoWait, m.consume(ch, r, namedByNode)
	case *amqpwire.BasicCancel:
		if c := ch.consumers.Get(r.ConsumerTag); c != nil {
			m.cancel(c)
		}
		return &amqpwire.BasicCancelOk{ConsumerTag: r.ConsumerTag}, r.NoWait, nil
	case *amqpwire.BasicGet:
		got, err := m.get(ch, r)
		return &amqpwire.BasicGetEmpty{}, got, err
	case *amqpwire.BasicRecover:
		return &amqpwire.BasicRecoverOk{}, false, m.recover(ch)
	case *amqpwire.BasicRecoverAsync:
		return nil, true, m.recover(ch)
	case *amqpwire.ChannelFlow: // These two change nothing, but their answers must keep their place.
		return &amqpwire.ChannelFlowOk{Active: true}, false, nil
	case *amqpwire.AccessRequest:
		return &amqpwire.AccessRequestOk{}, false, nil
	case *amqpwire.ConfirmSelect:
		return &amqpwire.ConfirmSelectOk{}, r.NoWait, ch.selectMode(confirming)
	case *amqpwire.TxSelect:
		return &amqpwire.TxSelectOk{}, false, ch.selectMode(transactional)
	case *amqpwire.TxRollback:
		ch.uncommitted = uncommitted{}
		return &amqpwire.TxRollbackOk{}, false, nil
	}
	return nil, false, amqpwire.Errorf(amqpwire.CommandInvalid, "unexpected method %s", method.ID())
}
