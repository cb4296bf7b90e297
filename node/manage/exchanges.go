package manage

import (
	"cmp"
	"context"

	"warren/amqpwire"
	"warren/fsm"
	"warren/fsm/access"
	"warren/fsm/view"
	"warren/node/definitions"
	"warren/node/paging"
	"warren/node/rates"
)

// Exchange is an exchange and its rates. The default exchange has the empty name.
type Exchange struct {
	view.Exchange
	Rates rates.Rates
}

func (s *Service) withExchangeRates(e *view.Exchange) Exchange {
	return Exchange{*e, s.recorder.Rates(e.ID)}
}

// Exchanges lists exchanges, by virtual host and name unless q sorts them.
func (a *Actor) Exchanges(vhost string, q paging.Query) (Selection[Exchange], error) {
	vhosts, err := a.scope(vhost)
	if err != nil {
		return Selection[Exchange]{}, err
	}
	columns := withMeter(a.service, func(e *view.Exchange) *view.Meter { return &e.Meter }, paging.Columns[view.Exchange]{
		"name":        func(e *view.Exchange) paging.Key { return paging.Text(e.Name) },
		"type":        func(e *view.Exchange) paging.Key { return paging.Text(e.Type) },
		"durable":     func(e *view.Exchange) paging.Key { return paging.Flag(e.Durable) },
		"auto_delete": func(e *view.Exchange) paging.Key { return paging.Flag(e.AutoDelete) },
		"internal":    func(e *view.Exchange) paging.Key { return paging.Flag(e.Internal) },
		"policy":      func(e *view.Exchange) paging.Key { name, _ := e.Policy.Names(); return paging.Text(name) },
	})
	return pageOf(a.service.exchanges(vhosts), q, columns, a.service.withExchangeRates)
}

// Exchange returns one exchange.
func (a *Actor) Exchange(vhost, name string) (Exchange, error) {
	return find(a, "exchange", vhost, name, (*fsm.Machine).Exchange, a.service.withExchangeRates)
}

// DeclareExchange creates an exchange, or checks that the one of that name is the same.
func (a *Actor) DeclareExchange(ctx context.Context, e definitions.Exchange) (created bool, err error) {
	if err := cmp.Or(access.CheckName(cmp.Or(e.Name, "amq.default")), definitions.CheckLength("type", e.Type)); err != nil {
		return false, err
	}
	_, missing := a.Exchange(e.VHost, e.Name)
	_, err = a.call(ctx, e.VHost, &amqpwire.ExchangeDeclare{
		Exchange:   e.Name,
		Type:       cmp.Or(e.Type, "direct"),
		Durable:    bool(e.Durable),
		AutoDelete: bool(e.AutoDelete),
		Internal:   bool(e.Internal),
		Arguments:  amqpwire.Table(e.Arguments),
	})
	return missing != nil, err
}

// DeleteExchange deletes an exchange and its bindings.
func (a *Actor) DeleteExchange(ctx context.Context, vhost, name string, ifUnused bool) error {
	if _, err := a.Exchange(vhost, name); err != nil {
		return err
	}
	_, err := a.call(ctx, vhost, &amqpwire.ExchangeDelete{Exchange: name, IfUnused: ifUnused})
	return err
}
