package ui

import (
	"fmt"

	"warren/node/definitions"
	"warren/node/manage"
	"warren/node/paging"
	"warren/node/ui/form"
)

// suggestions is how many names a field offers. Any other can still be typed.
var suggestions = paging.Query{Page: 1, Size: 200}

func bindingText(b *manage.Binding) string {
	return b.Source + " " + b.Destination + " " + b.RoutingKey
}

func bindQueue(r *request) (*dialog, error) {
	q, err := r.queue()
	if err != nil {
		return nil, err
	}
	source := &form.Field{Name: "source", Label: "From exchange", Required: true}
	exchanges, err := r.actor.Exchanges(q.VHost, suggestions)
	source.Options = badges(definitions.Each(exchanges.Collect().Items, func(x manage.Exchange) string { return x.Name })...)
	d := newDialog("Queues", queueLink(q), "Bind this queue", "Bind", source)
	r.askBinding(d, source, func() definitions.Binding {
		return definitions.Binding{VHost: q.VHost, Source: exchangeCalled(source.Value), DestinationType: definitions.ToQueue, Destination: q.Name}
	})
	return d, err
}

func bindExchange(r *request) (*dialog, error) {
	x, err := r.exchange()
	if err != nil {
		return nil, err
	}
	kind := &form.Field{Name: "destination_type", Label: "Send to", Kind: form.Select, Options: []string{definitions.ToQueue, definitions.ToExchange}}
	destination := &form.Field{Name: "destination", Label: "Named", Required: true}
	queues, err := r.actor.Queues(x.VHost, suggestions)
	destination.Options = definitions.Each(queues.Collect().Items, func(q manage.Queue) string { return q.Name })
	d := newDialog("Exchanges", exchangeLink(x.VHost, x.Name), "Add a binding", "Bind", kind, destination)
	r.askBinding(d, destination, func() definitions.Binding {
		return definitions.Binding{VHost: x.VHost, Source: x.Name, DestinationType: kind.Value, Destination: destination.Value}
	})
	return d, err
}

// askBinding makes a dialog bind two ends, of which the user names one.
func (r *request) askBinding(d *dialog, otherEnd *form.Field, ends func() definitions.Binding) {
	key := &form.Field{Name: "routing_key", Label: "Routing key", Help: "For a topic exchange, * stands for one word and # for any number."}
	arguments := form.TableField("arguments", "Headers to match, and x-match")
	d.ask(key)
	d.Sections = append(d.Sections, form.Section{Title: "Arguments", Fields: []*form.Field{arguments}})
	d.act = func() (n notice, next string, err error) {
		b := ends()
		b.RoutingKey = key.Value
		if b.Arguments, err = arguments.Table(); err == nil {
			err = r.actor.Bind(r.Context(), b)
		}
		return done("Bound %s to %s.", quote(b.Destination), quote(b.Source)), d.Cancel, about(otherEnd.Name, err)
	}
}

// unbindURL returns the address that removes a binding and then returns to its source or, if
// from is "queue", to its destination.
func unbindURL(b manage.Binding, from string) string {
	return address("/exchange/unbind", "vhost", b.VHost, "name", b.Source,
		"type", b.DestinationType, "destination", b.Destination, "key", b.PropertiesKey, "from", from)
}

func unbind(r *request) (*dialog, error) {
	vhost, source := r.subject()
	b, err := r.actor.Binding(definitions.Binding{
		VHost: vhost, Source: source, DestinationType: r.query.Get("type"), Destination: r.query.Get("destination"),
	}, r.query.Get("key"))
	section, parent := "Exchanges", exchangeLink(vhost, source)
	if r.query.Get("from") == definitions.ToQueue {
		section, parent = "Queues", link{Label: b.Destination, URL: at("/queue", vhost, b.Destination)}
	}
	d := confirmation(section, parent, "Remove this binding?", "Unbind", fmt.Sprintf(
		"The %s %s will no longer get messages from %s by the key %s. No message is destroyed.",
		b.DestinationType, quote(b.Destination), quote(source), quote(b.RoutingKey)))
	d.act = func() (notice, string, error) {
		return done("Removed the binding."), d.Cancel, r.actor.Unbind(r.Context(), b.Binding, b.PropertiesKey)
	}
	return d, err
}
