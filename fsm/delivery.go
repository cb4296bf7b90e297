package fsm

import (
	"warren/amqpwire"
	"warren/fsm/backlog"
	"warren/fsm/command"
	"warren/fsm/death"
)

// Delivery is a message as one client is to see it.
type Delivery struct {
	Tag                  uint64
	Ref                  Ref
	Consumer             string // Its tag.
	Redelivered, AutoAck bool

	bare    bool          // Its frames have no room for more headers.
	marks   backlog.Marks // With the returns only if x-delivery-count shows them.
	history *death.History
}

func (d *Delivery) describe(q *queue, message *backlog.Message) {
	d.Ref, d.marks, d.history = message.Ref, message.Marks, message.History
	if d.Redelivered = d.marks.Returns() > 0; !q.settings.CountDeliveries {
		d.marks = d.marks.Fresh()
	}
}

// peek returns up to count of the ready messages, from an offset, and changes nothing.
func (q *queue) peek(offset, count int) []Delivery {
	var deliveries []Delivery
	for message := range q.ready.Skip(offset) {
		if len(deliveries) >= count {
			break
		}
		var d Delivery
		d.describe(q, &message)
		deliveries = append(deliveries, d)
	}
	return deliveries
}

// Render sets into to the message that is stored at d.Ref, with the exchange, key and headers
// that it has gained since. It needs no lock, and allocates nothing for a plain message.
func (d *Delivery) Render(stored []byte, into *command.Message) error {
	if err := into.Parse(stored); err != nil || d.marks == 0 && d.history == nil {
		return err
	}
	p, err := amqpwire.ParseProperties(into.Properties)
	if err != nil {
		return err
	}
	gained := amqpwire.Table{}
	if returns := d.marks.Returns(); returns > 0 {
		gained["x-delivery-count"] = int64(returns)
	}
	if d.marks&backlog.Delayed != 0 {
		gained[delayHeader] = -requestedDelay(p.Headers) // So that publishing it again does not delay it.
	}
	if d.history != nil {
		d.history.AddHeaders(gained, into, &p)
		d.history.Reroute(into)
		p.Flags &^= amqpwire.HasExpiration
	}
	if !d.bare {
		p.Headers = p.Headers.With(gained)
		p.Flags |= amqpwire.HasHeaders
	}
	into.Properties = p.Append(make([]byte, 0, len(into.Properties)+len(p.Headers)+4))
	return nil
}
