package fsm

import (
	"bytes"
	"cmp"

	"warren/amqpwire"
	"warren/fsm/command"
	"warren/fsm/sorted"
)

// publish applies a Publish command whose payload is stored at a place.
func (m *Machine) publish(ch *channel, c *command.Command, place Ref) error {
	if ch.fanOut != nil {
		return m.finishPublish(ch)
	}
	e := &m.envelope
	x, err := m.receive(ch, c, place, e)
	if err != nil {
		return err
	}
	m.route(x, e)
	if m.router.held || !m.mayPublishFreely(ch.vhost, max(m.router.count(), 1)) {
		if err := m.admitPublish(ch.vhost); err != nil {
			return err
		}
	}
	taken := m.accept(ch, x, e, c.Flags)
	if ch.fanOut != nil {
		return errUnfinished
	}
	m.answerPublish(ch, x, taken)
	return nil
}

// admitPublish returns why what the router has found cannot take a client's message yet.
func (m *Machine) admitPublish(v *vhost) error {
	r := &m.router
	if r.held {
		return errHeld
	}
	var d demand
	d.add(v, &r.targets, nil, true)
	return m.roomToPublish(v, &d)
}

// accept gives a client's message to all that the router has found, and reports whether none refused
// it. If they are very many, it leaves the channel a fan-out.
func (m *Machine) accept(ch *channel, x *exchange, e *envelope, flags command.Flags) bool {
	m.countPublish(Published, ch, x)
	if m.router.count() == 0 {
		m.dropOrReturn(ch, x, e, flags&command.Mandatory != 0)
		return true
	}
	if m.countPublish(Routed, ch, x); m.isWide() {
		ch.fanOut = m.startFanOut(ch.vhost, e)
		ch.fanOut.exchange, ch.fanOut.roomIsSure = x.name, ch.mode == transactional
		return true
	}
	return m.distribute(e, &m.router.targets, ch.mode == transactional)
}

func (m *Machine) answerPublish(ch *channel, x *exchange, taken bool) {
	switch {
	case ch.mode != confirming:
	case taken:
		m.countPublish(Confirmed, ch, x)
		m.confirm(ch, Confirm)
	default:
		m.countPublish(Refused, ch, x)
		m.confirm(ch, Nack)
	}
}

// finishPublish goes on with a publish to very many queues.
func (m *Machine) finishPublish(ch *channel) error {
	f := ch.fanOut
	if !m.spread(ch.vhost, &ch.fanOut) {
		return errUnfinished
	}
	x := cmp.Or(ch.vhost.exchanges.Get(f.exchange), &exchange{vhost: ch.vhost}) // It may have been deleted since.
	m.answerPublish(ch, x, !f.refused)
	return nil
}

// receive opens a Publish command into e, and returns the exchange that it names.
func (m *Machine) receive(ch *channel, c *command.Command, place Ref, e *envelope) (*exchange, error) {
	*e = envelope{published: true}
	if err := e.open(c.Payload, place); err != nil {
		return nil, err
	}
	x := ch.lastExchange
	if x != nil && !x.deleted && x.name == string(e.Exchange) {
		return x, nil
	}
	switch x = sorted.GetBytes(&ch.vhost.exchanges, e.Exchange); {
	case x == nil:
		return nil, notFound(ch.vhost.exchangeResource(string(e.Exchange)))
	case x.internal:
		return nil, amqpwire.Errorf(amqpwire.AccessRefused, "cannot publish to internal %s", ch.vhost.exchangeResource(x.name))
	}
	ch.lastExchange = x
	return x, nil
}

func (m *Machine) dropOrReturn(ch *channel, x *exchange, e *envelope, mandatory bool) {
	if x.name == "" && bytes.HasPrefix(e.RoutingKey, []byte(replyToPrefix+".")) {
		return // As on RabbitMQ, nobody hears that the client who asked for a reply has gone.
	}
	m.noteUnroutable(x, e.RoutingKey)
	if !mandatory {
		m.countPublish(DroppedUnroutable, ch, x)
		return
	}
	m.countPublish(ReturnedUnroutable, ch, x)
	m.emit(Effect{To: ch.address, Kind: Return, Delivery: Delivery{Ref: e.ref}})
}

// confirmRun counts consecutive publishes of one channel that get the same answer.
type confirmRun struct {
	channel *channel
	kind    Kind
	count   uint32
}

func (m *Machine) confirm(ch *channel, kind Kind) {
	if m.confirms.channel != ch || m.confirms.kind != kind {
		m.flushConfirms()
		m.confirms.channel, m.confirms.kind = ch, kind
	}
	m.confirms.count++
}

func (m *Machine) flushConfirms() {
	if run := &m.confirms; run.count > 0 {
		m.out = append(m.out, Effect{To: run.channel.address, Kind: run.kind, Count: run.count})
		*run = confirmRun{}
	}
}
