package httpapi

import (
	"net/url"

	"warren/fsm/refusal"
	"warren/node/definitions"
	"warren/node/manage"
)

func listBindings(r *request) (any, error) {
	bindings, err := r.Bindings(r.vhost())
	return listedRows(r, bindings, err)
}

func listBindingsFromExchange(r *request) (any, error) {
	bindings, err := r.BindingsFrom(r.vhost(), r.exchange())
	return listedRows(r, bindings, err)
}

func listBindingsToExchange(r *request) (any, error) {
	bindings, err := r.BindingsTo(r.vhost(), definitions.ToExchange, r.exchange())
	return listedRows(r, bindings, err)
}

func listBindingsToQueue(r *request) (any, error) {
	bindings, err := r.BindingsTo(r.vhost(), definitions.ToQueue, r.path("name"))
	return listedRows(r, bindings, err)
}

var destinationTypes = map[string]string{"q": definitions.ToQueue, "e": definitions.ToExchange}

// withEnds gives an endpoint the virtual host, source and destination that the path names.
func withEnds(serve func(*request, definitions.Binding) (any, error)) endpoint {
	return func(r *request) (any, error) {
		destinationType, ok := destinationTypes[r.path("type")]
		if !ok {
			return nil, refusal.Missing("a binding leads to q/NAME or e/NAME")
		}
		return serve(r, definitions.Binding{VHost: r.vhost(), Source: r.exchange(), Destination: r.path("name"), DestinationType: destinationType})
	}
}

func listBindingsBetween(r *request, ends definitions.Binding) (any, error) {
	bindings, err := r.BindingsBetween(ends)
	return listedRows(r, bindings, err)
}

func bind(r *request, b definitions.Binding) (any, error) {
	var body definitions.Binding
	if err := r.decode(&body); err != nil {
		return nil, err
	}
	b.RoutingKey, b.Arguments = body.RoutingKey, body.Arguments
	if err := r.Bind(r.ctx(), b); err != nil {
		return nil, err
	}
	r.writer.Header().Set("Location", url.PathEscape(b.Destination)+"/"+url.QueryEscape(manage.PropertiesKey(b)))
	return stored(true, nil)
}

func getBinding(r *request, ends definitions.Binding) (any, error) {
	return r.one(r.Binding(ends, r.path("key")))
}

func unbind(r *request, ends definitions.Binding) (any, error) {
	return done(r.Unbind(r.ctx(), ends, r.path("key")))
}
