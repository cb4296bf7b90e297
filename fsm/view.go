package fsm

import (
	"slices"

	"warren/fsm/arguments"
	"warren/fsm/backlog"
	"warren/fsm/command"
	"warren/fsm/policy"
	"warren/fsm/sorted"
	"warren/fsm/view"
)

func listingOf[Thing, View any](things *sorted.Series[Thing], describe func(Thing, *View) bool) view.Listing[View] {
	return view.Listing[View]{Len: things.Len(), Read: func(i int, into *View) bool { return describe(things.At(i), into) }}
}

// gather collects from each of the virtual hosts that exists.
func gather[Thing any](m *Machine, vhosts []string, add func(*sorted.Series[Thing], *vhost)) *sorted.Series[Thing] {
	things := new(sorted.Series[Thing])
	for _, name := range vhosts {
		if v := m.vhosts.Get(name); v != nil {
			add(things, v)
		}
	}
	return things
}

func (m *Machine) findQueue(vhost, name string) *queue {
	if v := m.vhosts.Get(vhost); v != nil {
		return v.queues.Get(name)
	}
	return nil
}

func (m *Machine) findExchange(vhost, name string) *exchange {
	if v := m.vhosts.Get(vhost); v != nil {
		return v.exchanges.Get(name)
	}
	return nil
}

func (c *Counters) traffic() view.Traffic {
	return view.Traffic{
		Published:       c[Published],
		Routed:          c[Routed],
		Confirmed:       c[Confirmed],
		Unroutable:      c[ReturnedUnroutable] + c[DroppedUnroutable],
		Returned:        c[ReturnedUnroutable],
		Delivered:       c[Delivered] + c[DeliveredAutoAck] + c[Got] + c[GotAutoAck],
		Consumed:        c[Delivered],
		ConsumedAutoAck: c[DeliveredAutoAck],
		Got:             c[Got],
		GotAutoAck:      c[GotAutoAck],
		GotEmpty:        c[GotEmpty],
		Redelivered:     c[Redelivered],
		Acked:           c[Acked],
	}
}

// VHostMeter returns the traffic of a virtual host. Its depth is for the caller to add up.
func (m *Machine) VHostMeter(name string) view.Meter {
	if v := m.vhosts.Get(name); v != nil {
		return view.Meter{ID: v.name, Traffic: v.counters.traffic()}
	}
	return view.Meter{}
}

// Policies returns the policies of a virtual host.
func (m *Machine) Policies(vhost string) *policy.Set {
	if v := m.vhosts.Get(vhost); v != nil {
		return v.policies
	}
	return nil
}

// Unroutable returns the keys that have lately matched no queue, the latest first.
func (m *Machine) Unroutable() []Unroutable { return slices.Clone(m.unroutable) }

// Queues lists the queues of some virtual hosts, those of each by name.
func (m *Machine) Queues(vhosts []string) view.Listing[view.Queue] {
	return listingOf(gather(m, vhosts, func(all *sorted.Series[*queue], v *vhost) { sorted.AddMap(all, &v.queues) }), (*queue).describe)
}

// Queue describes one queue.
func (m *Machine) Queue(vhost, name string) (q view.Queue, found bool) {
	found = m.findQueue(vhost, name).describe(&q)
	return q, found
}

func (q *queue) describe(into *view.Queue) bool {
	if q == nil || q.deleted {
		return false
	}
	ready, held, stuck := q.ready.Totals, q.held(), q.stuck()
	*into = view.Queue{
		Meter: view.Meter{
			ID:      q.id,
			Traffic: q.counters.traffic(),
			Depth:   view.Depth{Ready: ready.Messages, Unacked: q.unacked.Messages, Delayed: held.Messages - ready.Messages, DeadLetters: stuck.Messages},
		},
		VHost: q.vhost.name, Name: q.name, Type: q.kind, Durable: q.durable, AutoDelete: q.autoDelete, Parking: q.isParking(),
		Arguments: q.args, Policy: q.policy, Consumers: q.consumers.Len(), DeliveryLimit: q.settings.DeliveryLimit,
		ReadyBytes: ready.BodyBytes, UnackedBytes: q.unacked.BodyBytes, DelayedBytes: held.BodyBytes - ready.BodyBytes,
		DeadLetterBytes: stuck.BodyBytes,
	}
	if q.owner != nil {
		into.Owner = new(view.Connection)
		q.owner.describe(into.Owner)
	}
	return true
}

// Peek returns up to count of a queue's ready messages from an offset, and how many are ready.
func (m *Machine) Peek(vhost, queue string, offset, count int) (deliveries []Delivery, ready int) {
	if q := m.findQueue(vhost, queue); q != nil {
		return q.peek(offset, count), q.ready.Len()
	}
	return nil, 0
}

// Exchanges lists the exchanges of some virtual hosts, those of each by name.
func (m *Machine) Exchanges(vhosts []string) view.Listing[view.Exchange] {
	return listingOf(gather(m, vhosts, func(all *sorted.Series[*exchange], v *vhost) { sorted.AddMap(all, &v.exchanges) }), (*exchange).describe)
}

// Exchange describes one exchange.
func (m *Machine) Exchange(vhost, name string) (x view.Exchange, found bool) {
	found = m.findExchange(vhost, name).describe(&x)
	return x, found
}

func (x *exchange) describe(into *view.Exchange) bool {
	if x == nil || x.deleted {
		return false
	}
	_, due := x.vhost.waitlisted(x.name, x.id)
	*into = view.Exchange{
		Meter: view.Meter{ID: x.id, Traffic: x.counters.traffic(), Depth: view.Depth{Delayed: x.delayed.Totals.Messages + due.Messages}},
		VHost: x.vhost.name, Name: x.name, Type: x.kind, Durable: x.durable, AutoDelete: x.autoDelete, Internal: x.internal,
		Arguments: x.args, Policy: x.policy,
	}
	return true
}

// Route returns the names of the queues that a message would reach once any delay is over.
func (m *Machine) Route(vhost string, message *command.Message) (queues []string) {
	x := m.findExchange(vhost, string(message.Exchange))
	if x == nil {
		return nil
	}
	var r router
	r.route(x, &envelope{Message: *message, marks: backlog.Delayed, ttl: arguments.None})
	for _, q := range r.queues {
		if !q.deleted {
			queues = append(queues, q.name)
		}
	}
	slices.Sort(queues)
	return queues
}

// Bindings lists the bindings of some virtual hosts, by source.
func (m *Machine) Bindings(vhosts []string) view.Listing[view.Binding] {
	return listingOf(gather(m, vhosts, func(all *sorted.Series[*binding], v *vhost) {
		for x := range v.exchanges.All() {
			sorted.AddList(all, &x.bindings)
		}
	}), (*binding).describe)
}

// BindingsFrom lists the bindings whose source is an exchange.
func (m *Machine) BindingsFrom(vhost, exchange string) view.Listing[view.Binding] {
	bindings := new(sorted.Series[*binding])
	if x := m.findExchange(vhost, exchange); x != nil {
		sorted.AddList(bindings, &x.bindings)
	}
	return listingOf(bindings, (*binding).describe)
}

// BindingsTo lists the bindings that lead to a queue or an exchange.
func (m *Machine) BindingsTo(vhost, name string, toExchange bool) view.Listing[view.Binding] {
	bindings := new(sorted.Series[*binding])
	if x := m.findExchange(vhost, name); x != nil && toExchange {
		sorted.AddList(bindings, &x.inbound)
	} else if q := m.findQueue(vhost, name); q != nil && !toExchange {
		sorted.AddList(bindings, &q.bindings)
	}
	return listingOf(bindings, (*binding).describe)
}

func (b *binding) describe(into *view.Binding) bool {
	*into = view.Binding{VHost: b.source.vhost.name, Source: b.source.name, ToExchange: b.exchange != nil}
	if into.RoutingKey, into.Arguments = b.Pattern(); into.ToExchange {
		into.Destination = b.exchange.name
	} else {
		into.Destination = b.queue.name
	}
	return !b.isRuined()
}
