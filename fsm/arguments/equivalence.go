package arguments

import (
	"fmt"

	"warren/amqpwire"
)

// The arguments that a redeclare must repeat, in the order that they are compared.
var (
	queueIdentity = []string{
		"x-expires", "x-message-ttl", "x-dead-letter-exchange", "x-dead-letter-routing-key",
		"x-dead-letter-strategy", "x-max-length", "x-max-length-bytes", "x-max-priority", "x-overflow",
		"x-queue-mode", "x-single-active-consumer", "x-delivery-limit",
		"x-delayed-retry-type", "x-delayed-retry-min", "x-delayed-retry-max", "x-delayed-retry-multiplier",
		"x-message-deduplication", "x-cache-ttl", "x-cache-size",
	}
	exchangeIdentity = []string{"alternate-exchange", "x-delayed-type"}
)

// SameField refuses a redeclare that changes a flag or a type.
func SameField[T comparable](of Resource, name string, received, current T) error {
	if received == current {
		return nil
	}
	return inequivalent(of, name, fmt.Sprintf("'%v'", received), fmt.Sprintf("'%v'", current))
}

// SameQueue refuses a redeclare that changes a known argument other than the type.
func SameQueue(of Resource, received, current amqpwire.Table) error {
	return same(of, queueIdentity, received, current)
}

// SameExchange refuses a redeclare that changes a known argument.
func SameExchange(of Resource, received, current amqpwire.Table) error {
	return same(of, exchangeIdentity, received, current)
}

func same(of Resource, names []string, received, current amqpwire.Table) error {
	for _, name := range names {
		a, hasA := received[name]
		b, hasB := current[name]
		_, intA := amqpwire.Int(a)
		_, intB := amqpwire.Int(b)
		switch {
		case hasA == hasB && amqpwire.Equal(a, b):
		case hasA == hasB && (intA && intB || typeName(a) == typeName(b)):
			return inequivalent(of, name, fmt.Sprintf("'%v'", a), fmt.Sprintf("'%v'", b))
		default:
			return inequivalent(of, name, describe(a, hasA), describe(b, hasB))
		}
	}
	return nil
}

func describe(value any, given bool) string {
	if !given {
		return "none"
	}
	return fmt.Sprintf("the value '%v' of type '%s'", value, typeName(value))
}

func inequivalent(of Resource, name, received, current string) error {
	return amqpwire.Errorf(amqpwire.PreconditionFailed,
		"inequivalent arg '%s' for %s: received %s but current is %s", name, of, received, current)
}
