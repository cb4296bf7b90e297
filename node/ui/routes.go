package ui

import (
	"strings"

	"warren/fsm/arguments"
	"warren/node/definitions"
	"warren/node/manage"
)

// The picture of where an exchange leads stays small enough to read. The table has the rest.
const (
	maxStops       = 16
	maxKeysPerStop = 4
)

// stop is a queue or exchange in the picture.
type stop struct {
	link
	Kind      string   // "queue", or the type of an exchange.
	Keys      []string // Of the bindings that lead here.
	MoreKeys  int
	Alternate bool // It gets what matches no binding.
	Reached   bool // By the message that is being tested.
	Next      []*stop
	Omitted   int // Bindings from here that there was no room for.
}

type routeDrawer struct {
	actor   *manage.Actor
	reached map[string]bool
	drawn   map[string]bool // Each exchange is followed once, which also cuts cycles.
	room    int
}

func drawRoutes(actor *manage.Actor, x manage.Exchange, bindings manage.Rows[manage.Binding], reached map[string]bool) *stop {
	d := routeDrawer{actor, reached, map[string]bool{}, maxStops}
	root := &stop{link: exchangeLink(x.VHost, x.Name), Kind: x.Type}
	d.follow(root, x, bindings)
	return root
}

// declaredBindings leaves out the default exchange's, of which there is one for every queue.
func declaredBindings(actor *manage.Actor, x manage.Exchange) manage.Rows[manage.Binding] {
	if x.Name == "" {
		return manage.Rows[manage.Binding]{}
	}
	bindings, _ := actor.BindingsFrom(x.VHost, x.Name) // Whoever has the exchange may see them.
	return bindings
}

func (d *routeDrawer) follow(from *stop, x manage.Exchange, bindings manage.Rows[manage.Binding]) {
	d.drawn[x.Name] = true
	type end struct{ kind, name string }
	stops := map[end]*stop{}
	for _, b := range bindings.All() {
		to := end{b.DestinationType, b.Destination}
		if stops[to] == nil && d.room <= 0 {
			from.Omitted++
			continue
		}
		if stops[to] == nil {
			stops[to] = d.stopAt(x.VHost, to.kind, to.name)
			from.Next = append(from.Next, stops[to])
		}
		if x.Type != arguments.Fanout { // It ignores them.
			stops[to].addKey(*b)
		}
	}
	if name, ok := x.Policy.Apply(x.Arguments)[alternateExchange.key].(string); ok {
		alternate := d.stopAt(x.VHost, definitions.ToExchange, name)
		alternate.Alternate = true
		from.Next = append(from.Next, alternate)
	}
}

func (d *routeDrawer) stopAt(vhost, kind, name string) *stop {
	d.room--
	if kind == definitions.ToQueue {
		return &stop{link: link{Label: name, URL: at("/queue", vhost, name)}, Kind: kind, Reached: d.reached[name]}
	}
	s := &stop{link: exchangeLink(vhost, name), Kind: "missing"}
	if x, err := d.actor.Exchange(vhost, name); err == nil {
		if s.Kind = x.Type; !d.drawn[name] && d.room > 0 {
			d.follow(s, x, declaredBindings(d.actor, x))
		}
	}
	return s
}

func (s *stop) addKey(b manage.Binding) {
	if len(s.Keys) == maxKeysPerStop {
		s.MoreKeys++
		return
	}
	terms := badges(b.RoutingKey)
	for _, e := range entries(b.Arguments) {
		terms = append(terms, e.Name+"="+e.Value)
	}
	if len(terms) > 0 {
		s.Keys = append(s.Keys, clip(strings.Join(terms, " "), 80))
	}
}
