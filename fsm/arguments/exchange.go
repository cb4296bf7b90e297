package arguments

import (
	"slices"
	"strconv"

	"warren/amqpwire"
	"warren/fsm/routing"
)

// The types of exchange.
const (
	Direct         = routing.DirectKind
	Fanout         = routing.FanoutKind
	Topic          = routing.TopicKind
	Headers        = routing.HeadersKind
	ConsistentHash = routing.ConsistentHashKind
	DelayedMessage = "x-delayed-message"
)

var routingTypes = []string{Direct, Fanout, Topic, Headers, ConsistentHash}

// Exchange is how an exchange behaves.
type Exchange struct {
	Routing                  string // Its type, or the x-delayed-type of a delayed one.
	Delays                   bool
	Alternate                string
	HasAlternate             bool
	HashHeader, HashProperty string
}

// ParseExchange returns the settings of an exchange of a type. With an error about the first
// invalid argument, it returns what the valid ones give.
func ParseExchange(of Resource, kind string, args amqpwire.Table) (Exchange, error) {
	p := parser{of: of, args: args}
	x := Exchange{Routing: kind, Delays: kind == DelayedMessage}
	if x.Delays {
		x.Routing, _ = args["x-delayed-type"].(string)
	}
	switch known := slices.Contains(routingTypes, x.Routing); {
	case !known && x.Delays:
		p.fail("Invalid argument, 'x-delayed-type' must be an existing exchange type")
	case !known:
		p.fail("unknown exchange type '%s'", kind)
	}
	x.Alternate, x.HasAlternate = p.exchangeName("alternate-exchange")
	if x.Routing == ConsistentHash {
		x.HashHeader, x.HashProperty = p.hashSubject()
	}
	return x, p.err
}

func (p *parser) hashSubject() (header, property string) {
	header, byHeader := p.shortString("hash-header")
	property, byProperty := p.shortString("hash-property")
	switch {
	case byHeader && byProperty:
		p.fail("hash-header and hash-property are mutually exclusive")
	case byProperty && !slices.Contains(routing.HashProperties, property):
		p.fail("Unsupported property: %s", property)
	}
	return header, property
}

// CheckBinding refuses a binding that the exchange could not route by.
func (x *Exchange) CheckBinding(key string, args amqpwire.Table) error {
	var p parser
	switch x.Routing {
	case Headers:
		value, given := args[routing.MatchArgument]
		if mode, _ := value.(string); given && !slices.Contains(routing.MatchModes, mode) {
			p.fail("Invalid x-match field: expected all, any, all-with-x or any-with-x, got %s", describe(value, true))
		}
	case ConsistentHash:
		if weight, err := strconv.ParseInt(key, 10, 64); err != nil || weight < 1 || weight > routing.MaxWeight {
			p.fail("The binding key must be an integer from 1 to %d, got '%s'", routing.MaxWeight, key)
		}
	}
	return p.err
}
