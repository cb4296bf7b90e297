package manage

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"strings"

	"warren/amqpwire"
	"warren/fsm"
	"warren/fsm/refusal"
	"warren/fsm/view"
	"warren/node/apijson"
	"warren/node/definitions"
)

// Binding is a binding, and the key that tells it from others between the same two ends.
type Binding struct {
	definitions.Binding
	PropertiesKey string `json:"properties_key"`
}

func declarationOf(b *view.Binding) definitions.Binding {
	d := definitions.Binding{
		Source:          b.Source,
		VHost:           b.VHost,
		Destination:     b.Destination,
		DestinationType: definitions.ToQueue,
		RoutingKey:      b.RoutingKey,
		Arguments:       apijson.Table(b.Arguments),
	}
	if b.ToExchange {
		d.DestinationType = definitions.ToExchange
	}
	return d
}

// PropertiesKey is RabbitMQ's for a binding without arguments. With them it ends in a hash of
// Warren's own.
func PropertiesKey(b definitions.Binding) string {
	key := strings.ReplaceAll(url.QueryEscape(b.RoutingKey), "~", "%7E")
	if len(b.Arguments) > 0 {
		// JSON, unlike AMQP, writes equal numbers of different widths alike.
		hash := sha256.Sum256(b.Arguments.AppendJSON(nil))
		return key + "~" + base64.RawURLEncoding.EncodeToString(hash[:9])
	}
	if key == "" {
		return "~"
	}
	return key
}

func (s *Service) bindings(take func(*fsm.Machine) view.Listing[view.Binding]) Rows[Binding] {
	return Convert(list(s, take), func(b *view.Binding) Binding {
		d := declarationOf(b)
		return Binding{d, PropertiesKey(d)}
	})
}

// implicitBinding is the one that every queue has from the default exchange.
func implicitBinding(vhost, queue string) Binding {
	d := declarationOf(&view.Binding{VHost: vhost, Destination: queue, RoutingKey: queue})
	return Binding{d, PropertiesKey(d)}
}

func (s *Service) implicitBindings(vhosts []string) Rows[Binding] {
	return Convert(s.queues(vhosts), func(q *view.Queue) Binding { return implicitBinding(q.VHost, q.Name) })
}

// Bindings lists all bindings, those of the default exchange first.
func (a *Actor) Bindings(vhost string) (Rows[Binding], error) {
	vhosts, err := a.scope(vhost)
	if err != nil {
		return Rows[Binding]{}, err
	}
	declared := a.service.bindings(func(m *fsm.Machine) view.Listing[view.Binding] { return m.Bindings(vhosts) })
	return a.service.implicitBindings(vhosts).Then(declared), nil
}

// BindingsFrom lists the bindings whose source is an exchange.
func (a *Actor) BindingsFrom(vhost, exchange string) (Rows[Binding], error) {
	if err := a.see(vhost); err != nil {
		return Rows[Binding]{}, err
	}
	if exchange == "" {
		return a.service.implicitBindings([]string{vhost}), nil
	}
	return a.service.bindings(func(m *fsm.Machine) view.Listing[view.Binding] { return m.BindingsFrom(vhost, exchange) }), nil
}

// BindingsTo lists the bindings to a destination of type definitions.ToQueue or ToExchange.
func (a *Actor) BindingsTo(vhost, destinationType, name string) (Rows[Binding], error) {
	if err := a.see(vhost); err != nil {
		return Rows[Binding]{}, err
	}
	toExchange := destinationType == definitions.ToExchange
	declared := a.service.bindings(func(m *fsm.Machine) view.Listing[view.Binding] { return m.BindingsTo(vhost, name, toExchange) })
	if _, err := a.Queue(vhost, name); toExchange || err != nil {
		return declared, nil
	}
	return RowsOf([]Binding{implicitBinding(vhost, name)}).Then(declared), nil
}

// BindingsBetween lists the bindings that have the virtual host and the ends of b.
func (a *Actor) BindingsBetween(b definitions.Binding) (Rows[Binding], error) {
	all, err := a.BindingsTo(b.VHost, b.DestinationType, b.Destination)
	return all.Where(func(candidate *Binding) bool { return candidate.Source == b.Source }), err
}

// Binding returns the binding that has the virtual host and the ends of b, and a key.
func (a *Actor) Binding(b definitions.Binding, propertiesKey string) (Binding, error) {
	between, err := a.BindingsBetween(b)
	if err != nil {
		return Binding{}, err
	}
	for _, candidate := range between.All() {
		if candidate.PropertiesKey == propertiesKey {
			return *candidate, nil
		}
	}
	// Some tools pass the routing key itself, having escaped it only once.
	for _, candidate := range between.All() {
		if len(candidate.Arguments) == 0 && candidate.RoutingKey == propertiesKey {
			return *candidate, nil
		}
	}
	return Binding{}, refusal.Missing("no such binding from '%s' to '%s' in vhost '%s'", b.Source, b.Destination, b.VHost)
}

// Bind adds a binding, if it is not there yet.
func (a *Actor) Bind(ctx context.Context, b definitions.Binding) error {
	if err := b.Check(); err != nil {
		return err
	}
	arguments := amqpwire.Table(b.Arguments)
	var method amqpwire.Method = &amqpwire.QueueBind{Exchange: b.Source, Queue: b.Destination, RoutingKey: b.RoutingKey, Arguments: arguments}
	if b.DestinationType == definitions.ToExchange {
		method = &amqpwire.ExchangeBind{Source: b.Source, Destination: b.Destination, RoutingKey: b.RoutingKey, Arguments: arguments}
	}
	_, err := a.call(ctx, b.VHost, method)
	return err
}

// Unbind removes the binding that Binding returns.
func (a *Actor) Unbind(ctx context.Context, ends definitions.Binding, propertiesKey string) error {
	b, err := a.Binding(ends, propertiesKey)
	if err != nil {
		return err
	}
	arguments := amqpwire.Table(b.Arguments)
	var method amqpwire.Method = &amqpwire.QueueUnbind{Exchange: b.Source, Queue: b.Destination, RoutingKey: b.RoutingKey, Arguments: arguments}
	if b.DestinationType == definitions.ToExchange {
		method = &amqpwire.ExchangeUnbind{Source: b.Source, Destination: b.Destination, RoutingKey: b.RoutingKey, Arguments: arguments}
	}
	_, err = a.call(ctx, b.VHost, method)
	return err
}
