package fsm

import (
	"bytes"

	"warren/amqpwire"
	"warren/fsm/arguments"
	"warren/fsm/backlog"
	"warren/fsm/command"
	"warren/fsm/death"
	"warren/fsm/sorted"
)

// publish applies a Publish command whose payload ends at an offset in the entry.
func (m *Machine) publish(ch *channel, c *command.Command, end uint32) error {
	e := &m.envelope
	x, err := m.receive(ch, c, end, e)
	if err != nil {
		return err
	}
	m.countPublish(Published, ch, x)
	taken := true
	if m.route(x, e) {
		m.countPublish(Routed, ch, x)
		taken = m.distribute(e, ch.mode == transactional)
	} else {
		m.dropOrReturn(ch, x, e, c.Flags&command.Mandatory != 0)
	}
	switch {
	case ch.mode != confirming:
	case taken:
		m.countPublish(Confirmed, ch, x)
		m.confirm(ch, Confirm)
	default:
		m.countPublish(Refused, ch, x)
		m.confirm(ch, Nack)
	}
	return nil
}

// receive opens a Publish command into e, and returns the exchange that it names.
func (m *Machine) receive(ch *channel, c *command.Command, end uint32, e *envelope) (*exchange, error) {
	size := uint32(len(c.Payload))
	*e = envelope{published: true}
	if err := e.open(c.Payload, Ref{Index: m.at.Index, Offset: end - size, Size: size}); err != nil {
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

// distribute gives a message to all that the router has found, and reports whether none refused
// it. A transaction has made sure of the room beforehand, and so is refused by none.
func (m *Machine) distribute(e *envelope, roomIsSure bool) bool {
	for _, x := range m.router.delayers {
		m.delay(x, e)
	}
	taken := true
	for _, q := range m.router.queues {
		switch {
		case m.isDuplicate(q, e):
			m.countQueue(Deduplicated, q)
		case !roomIsSure && m.refuses(q, e):
			if taken = false; !e.published {
				m.parkRefused(q, e)
			}
		default:
			m.remember(q, e)
			m.enqueue(q, e)
		}
	}
	return taken
}

// isFull reports whether a message would take the queue past a length limit.
func (m *Machine) isFull(q *queue, e *envelope) bool {
	totals := &q.ready.Totals
	return q.settings.Exceeded(totals.Messages+1, totals.BodyBytes+int64(len(e.Body))) &&
		(q.ready.Len() > 0 || m.nextConsumer(q) == nil)
}

// refuses turns a message away from a full queue that does not drop its head.
func (m *Machine) refuses(q *queue, e *envelope) bool {
	if !q.settings.Limited() || q.settings.Overflow == arguments.DropHead || !m.isFull(q, e) {
		return false
	}
	q.counters[Refused]++
	if q.settings.Overflow == arguments.RejectPublishDLX {
		m.liveBytes += int64(e.ref.Size)
		m.earnFor(e)
		m.die(q, e.message(), death.MaxLength)
	}
	return true
}

func (e *envelope) message() backlog.Message {
	return backlog.Message{Slot: backlog.Slot{Ref: e.ref, BodySize: uint32(len(e.Body)), Marks: e.marks}, History: e.history}
}

// enqueue adds a message to a queue, or hands it straight to a consumer that is waiting.
func (m *Machine) enqueue(q *queue, e *envelope) {
	s := q.settings
	priority := s.DefaultPriority
	if e.hasPriority {
		priority = min(e.priority, s.MaxPriority)
	}
	q.arrivals++
	message := e.message()
	message.Place = backlog.Place(priority, q.arrivals)
	// As unsigned numbers, arguments.None is longer than any duration.
	if ttl := int64(min(uint64(e.ttl), uint64(s.MessageTTL))); ttl != arguments.None {
		message.Deadline = m.now + ttl
	}
	m.liveBytes += int64(e.ref.Size)
	q.counters[Published]++

	if q.ready.Len() == 0 {
		if c := m.nextConsumer(q); c != nil {
			m.deliverTo(c, &message)
			return
		}
	}
	q.ready.Add(&message)
	if message.Deadline != 0 || s.Limited() {
		m.touch(q)
		m.earnFor(e)
	}
}

// earnFor leaves out a message that is moved in bulk, which would pay for moving the next.
func (m *Machine) earnFor(e *envelope) {
	if e.published {
		m.budget.earn(e.ref)
	}
}

// isDuplicate never holds for a dead letter, which may be back from a round of retry queues.
func (m *Machine) isDuplicate(q *queue, e *envelope) bool {
	if q.seen == nil || e.history != nil {
		return false
	}
	id, ok := e.deduplicationID()
	return ok && q.seen.TakenAfter(id, m.now-q.settings.CacheTTL)
}

func (m *Machine) remember(q *queue, e *envelope) {
	if q.seen == nil || e.history != nil {
		return
	}
	if id, ok := e.deduplicationID(); ok {
		if q.seen.Add(id, m.now); q.remembersTooMany() {
			q.seen.DropOldest()
		}
		m.schedule(q, q.nextDue())
	}
}

func (q *queue) remembersTooMany() bool {
	return q.settings.CacheSize != arguments.None && int64(q.seen.Len()) > q.settings.CacheSize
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
