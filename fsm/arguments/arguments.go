// Package arguments checks the x-arguments of queues, exchanges, bindings and consumers, and turns
// them into settings. Its errors are worded as RabbitMQ's, because clients match on them.
package arguments

import (
	"fmt"
	"slices"
	"strings"

	"warren/amqpwire"
)

const (
	// None is the value of a limit or duration that is not set.
	None = -1
	// MaxDuration is ten years in milliseconds, the most that RabbitMQ takes.
	MaxDuration = 315_360_000_000
)

// Resource names a queue or exchange in an error.
type Resource struct {
	Kind, Name, VHost string
}

func (r Resource) String() string {
	return fmt.Sprintf("%s '%s' in vhost '%s'", r.Kind, r.Name, r.VHost)
}

// parser keeps the first error, and takes an invalid argument as not given.
type parser struct {
	of   Resource
	args amqpwire.Table
	err  error
}

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.err = amqpwire.Errorf(amqpwire.PreconditionFailed, format, args...)
	}
}

func (p *parser) invalid(name, format string, args ...any) {
	p.fail("invalid arg '%s' for %s: %s", name, p.of, fmt.Sprintf(format, args...))
}

// typed returns an argument that is given and has the right type.
func typed[T any](p *parser, name, want string) (T, bool) {
	value, given := p.args[name]
	v, ok := value.(T)
	if given && !ok {
		p.invalid(name, "expected %s, got %s", want, typeName(value))
	}
	return v, ok
}

func (p *parser) integer(name string, least, most, otherwise int64) int64 {
	value, given := p.args[name]
	n, ok := amqpwire.Int(value)
	switch {
	case !given:
	case !ok:
		p.invalid(name, "expected integer, got %s", typeName(value))
	case n < least:
		p.invalid(name, "%d is less than %d", n, least)
	case n > most:
		p.invalid(name, "%d is more than %d", n, most)
	default:
		return n
	}
	return otherwise
}

// choice returns one of the choices, by default the first.
func (p *parser) choice(name string, choices ...string) string {
	value, given := typed[string](p, name, "longstr")
	if given && slices.Contains(choices, value) {
		return value
	}
	if given {
		p.invalid(name, "expected one of %s, got '%s'", strings.Join(choices, ", "), value)
	}
	return choices[0]
}

// shortString returns a name or routing key.
func (p *parser) shortString(name string) (string, bool) {
	value, given := typed[string](p, name, "longstr")
	if len(value) > amqpwire.MaxShortString {
		p.invalid(name, "longer than %d bytes", amqpwire.MaxShortString)
		return "", false
	}
	return value, given
}

// exchangeName has RabbitMQ's own wording for a wrong type.
func (p *parser) exchangeName(name string) (string, bool) {
	value, given := p.args[name]
	if _, ok := value.(string); given && !ok {
		p.fail("invalid type '%s' for arg '%s' in %s", typeName(value), name, p.of)
	}
	return p.shortString(name)
}

// timeout takes what is no positive integer as none, since RabbitMQ refuses no value here.
func (p *parser) timeout() int64 {
	if n, ok := amqpwire.Int(p.args["x-consumer-timeout"]); ok && n > 0 {
		return min(n, MaxDuration)
	}
	return None
}

// typeName returns RabbitMQ's name for the type of a field.
func typeName(value any) string {
	switch value.(type) {
	case bool:
		return "bool"
	case int8:
		return "byte"
	case uint8:
		return "unsignedbyte"
	case int16:
		return "short"
	case uint16:
		return "unsignedshort"
	case int32:
		return "signedint"
	case uint32:
		return "unsignedint"
	case int64, int:
		return "long"
	case float32:
		return "float"
	case float64:
		return "double"
	case amqpwire.Decimal:
		return "decimal"
	case string:
		return "longstr"
	case []byte:
		return "binary"
	case []any:
		return "array"
	case amqpwire.Timestamp:
		return "timestamp"
	case amqpwire.Table:
		return "table"
	}
	return "void"
}
