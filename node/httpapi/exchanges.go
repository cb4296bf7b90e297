package httpapi

import (
	"warren/node/definitions"
	"warren/node/manage"
)

type exchange struct {
	definitions.Exchange
	Policy  string         `json:"policy,omitempty"`
	Stats   map[string]any `json:"message_stats,omitempty"`
	Delayed *int64         `json:"messages_delayed,omitempty"`
}

func (r *request) describeExchange(e manage.Exchange) exchange {
	d := exchange{Exchange: manage.ExchangeDeclaration(&e.Exchange), Stats: r.messageStats(&e.Meter, e.Rates, exchangeCounters)}
	d.Policy, _ = e.Policy.Names()
	if e.Type == "x-delayed-message" {
		d.Delayed = new(e.Delayed)
	}
	return d
}

func listExchanges(r *request) (any, error) { return paged(r, r.Exchanges, r.describeExchange) }

func getExchange(r *request) (any, error) {
	e, err := r.Exchange(r.vhost(), r.exchange())
	return r.one(r.describeExchange(e), err)
}

func putExchange(r *request) (any, error) {
	e := definitions.Exchange{Durable: true}
	if err := r.decode(&e); err != nil {
		return nil, err
	}
	e.VHost, e.Name = r.vhost(), r.exchange()
	return stored(r.DeclareExchange(r.ctx(), e))
}

func deleteExchange(r *request) (any, error) {
	return done(r.DeleteExchange(r.ctx(), r.vhost(), r.exchange(), r.flag("if-unused")))
}
