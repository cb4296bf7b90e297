package ui

import (
	"fmt"

	"warren/amqpwire"
	"warren/fsm/access"
	"warren/fsm/arguments"
	"warren/node/apijson"
	"warren/node/definitions"
	"warren/node/manage"
	"warren/node/ui/chart"
	"warren/node/ui/form"
)

var allExchanges = link{Label: "Exchanges", URL: "/exchanges"}

func exchangesPage(r *request) (*page, error) {
	exchanges, err := listOf(r, "exchange", r.actor.Exchanges)
	p := &page{template: "exchanges", Section: "Exchanges", Title: "Exchanges", Data: exchanges}
	p.offer(len(r.actor.VHostNames()) > 0, link{"Add exchange", address("/exchanges/new", "vhost", exchanges.VHost), "primary"})
	return p, err
}

func (r *request) exchange() (manage.Exchange, error) { return r.actor.Exchange(r.subject()) }

func exchangeLink(vhost, name string) link {
	return link{Label: exchangeName(name), URL: at("/exchange", vhost, name)}
}

// exchangeHeading is shared by the tabs of an exchange.
func (r *request) exchangeHeading(x manage.Exchange) *page {
	to := func(path string) string { return at(path, x.VHost, x.Name) }
	p := &page{
		Section: "Exchanges", Title: exchangeName(x.Name), Parent: allExchanges,
		Badges: badges("vhost "+x.VHost, x.Type, when(x.Durable, "durable"), when(x.AutoDelete, "auto-delete"), when(x.Internal, "internal")),
		Stats: []stat{
			{Label: "Published", Value: rate(x.Rates.Publish), Unit: "/s"},
			{Label: "Routed", Value: rate(x.Rates.Route), Unit: "/s"},
			{Label: "Unroutable", Value: count(x.Unroutable)},
		},
		Tabs: []link{{Label: "Routing", URL: to("/exchange")}},
	}
	if x.Type == arguments.DelayedMessage {
		p.Stats = append(p.Stats, stat{Label: "Delayed", Value: count(x.Delayed)})
	}
	if !x.Internal && r.actor.Allows(x.VHost, access.Write, x.Name) {
		p.Tabs = append(p.Tabs, link{Label: "Publish", URL: to("/exchange/publish")})
	}
	builtIn := x.Name == "" || definitions.Reserved(x.Name)
	p.offer(!builtIn && r.actor.Allows(x.VHost, access.Configure, x.Name), link{"Delete", to("/exchange/delete"), "danger"})
	return p
}

type exchangeView struct {
	manage.Exchange
	Chart    chart.Chart
	Map      *stop
	Test     routeTest
	Bindings list[manage.Binding]
	Settings settingsView
	MayBind  bool
}

func exchangePage(r *request) (*page, error) {
	x, err := r.exchange()
	if err != nil {
		return nil, err
	}
	v := exchangeView{
		Exchange: x,
		Chart:    rateChart(r.service.History(x.Meter), x.Rates, published, routed, unroutable),
		Test:     r.testRoute(x),
		Settings: settingsOf(x.VHost, x.Arguments, x.Policy),
		MayBind:  x.Name != "" && r.actor.Allows(x.VHost, access.Read, x.Name),
	}
	outgoing := declaredBindings(r.actor, x)
	incoming, err := r.actor.BindingsTo(x.VHost, definitions.ToExchange, x.Name)
	if err != nil {
		return nil, err
	}
	incoming = incoming.Where(func(b *manage.Binding) bool { return b.Source != x.Name })
	v.Map = drawRoutes(r.actor, x, outgoing, v.Test.reached)
	v.Bindings, err = listOfRows(r, "binding", incoming.Then(outgoing), bindingText)
	return r.exchangeHeading(x).with("exchange", v), err
}

// routeTest asks where a message would go. It is in the address, so the answer can be shared.
type routeTest struct {
	Key, Headers *form.Field
	Ran          bool
	Total        int
	Queues       []string // The first of them.
	reached      map[string]bool
}

func (r *request) testRoute(x manage.Exchange) routeTest {
	t := routeTest{
		Key:     &form.Field{Name: "routing_key", Label: "Routing key", Value: r.query.Get("routing_key")},
		Headers: form.TableField("headers", "Headers"),
	}
	if t.Headers.Value = r.query.Get("headers"); !r.query.Has("routing_key") {
		return t
	}
	headers, err := t.Headers.Table()
	if err != nil {
		t.Headers.Error = explain(err)
		return t
	}
	queues, err := r.actor.Route(x.VHost, manage.Message{
		Exchange: x.Name, RoutingKey: t.Key.Value, Properties: apijson.Table{"headers": amqpwire.Table(headers)},
	})
	if err != nil {
		t.Key.Error = explain(err)
		return t
	}
	t.Ran, t.Total, t.Queues, t.reached = true, len(queues), queues[:min(len(queues), rowsPerPage)], map[string]bool{}
	for _, name := range queues {
		t.reached[name] = true
	}
	return t
}

func addExchange(r *request) (*dialog, error) {
	name, vhost := nameField(""), r.vhostField()
	kind := &form.Field{
		Name: "type", Label: "Type", Kind: form.Select, Options: definitions.ExchangeTypes,
		Help: "Direct matches the routing key exactly, topic by pattern, headers by header values; fanout matches always.",
	}
	durable := form.Tick("durable", "Durable", "Clients that declare this exchange must say the same.", true)
	autoDelete := form.Tick("auto_delete", "Auto-delete", "Delete the exchange when its last binding goes.", false)
	internal := form.Tick("internal", "Internal", "Only other exchanges can send to it.", false)
	d := newDialog("Exchanges", allExchanges, "Add an exchange", "Add exchange", name, vhost, kind, durable, autoDelete, internal)
	readArguments := d.askSettings(exchangeArguments(), "", nil)
	d.act = func() (notice, string, error) {
		table, err := readArguments()
		if err != nil {
			return notice{}, "", err
		}
		if _, set := table[delayedType]; !set && kind.Value == arguments.DelayedMessage {
			table[delayedType] = arguments.Direct
		}
		created, err := r.actor.DeclareExchange(r.Context(), definitions.Exchange{
			Name: name.Value, VHost: vhost.Value, Type: kind.Value, Arguments: table,
			Durable: apijson.Flag(durable.On()), AutoDelete: apijson.Flag(autoDelete.On()), Internal: apijson.Flag(internal.On()),
		})
		return declared("exchange", name.Value, created), at("/exchange", vhost.Value, name.Value), about("name", err)
	}
	return d, nil
}

const delayedType = "x-delayed-type"

func exchangeArguments() []setting {
	alternate := alternateExchange
	alternate.group = "Routing"
	return []setting{alternate, {
		"Routing", delayedType, "Route after the delay as", textSetting, "", "For an x-delayed-message exchange. Direct unless set.",
		[]string{arguments.Direct, arguments.Fanout, arguments.Headers, arguments.Topic, arguments.ConsistentHash},
	}}
}

func deleteExchange(r *request) (*dialog, error) {
	x, err := r.exchange()
	consequence := fmt.Sprintf("This removes %s and %s from it. Its queues keep their messages.",
		quote(x.Name), plural(declaredBindings(r.actor, x).Len(), "binding"))
	if x.Delayed > 0 {
		consequence += fmt.Sprintf(" It destroys %s.", plural(x.Delayed, "delayed message"))
	}
	d := confirmation("Exchanges", exchangeLink(x.VHost, x.Name), "Delete this exchange?", "Delete exchange", consequence)
	d.act = func() (notice, string, error) {
		return done("Deleted the exchange %s.", quote(x.Name)), allExchanges.URL, r.actor.DeleteExchange(r.Context(), x.VHost, x.Name, false)
	}
	return d, err
}
