// Package intake checks a published message before it enters the log, whether it came by AMQP
// or HTTP, so that the state machine can trust what it stores.
package intake

import (
	"math"
	"strconv"

	"warren/amqpwire"
	"warren/fsm/command"
)

// maxExpiration is RabbitMQ's limit: ten years in milliseconds.
const maxExpiration = 315_360_000_000

// Check validates the properties of a message from user, copies the keys of its CC and BCC
// headers to m.MoreKeys, and removes BCC. It returns the properties as they will be stored.
// Its errors are *amqpwire.Error.
func Check(m *command.Message, user string, mayImpersonate func() bool) (amqpwire.Properties, error) {
	p, err := amqpwire.ParseProperties(m.Properties)
	if err != nil {
		return p, err
	}
	if p.Flags&amqpwire.HasUserID != 0 && string(p.UserID) != user && !mayImpersonate() {
		return p, amqpwire.Errorf(amqpwire.PreconditionFailed,
			"user_id property set to '%s' but authenticated user was '%s'", string(p.UserID), user)
	}
	if p.Flags&amqpwire.HasExpiration != 0 {
		if err := checkExpiration(string(p.Expiration)); err != nil {
			return p, err
		}
	}
	if len(p.Headers) > 0 {
		err = checkHeaders(m, &p)
	}
	return p, err
}

// CheckSize refuses a body of more than limit bytes.
func CheckSize(size uint64, limit int) error {
	if size > uint64(limit) {
		return amqpwire.Errorf(amqpwire.PreconditionFailed,
			"message size %d is larger than configured max size %d", size, limit)
	}
	return nil
}

func checkExpiration(text string) error {
	var problem string
	switch ms, err := strconv.ParseInt(text, 10, 64); {
	case err != nil:
		problem = "it must be a whole number of milliseconds"
	case ms < 0:
		problem = "it must not be negative"
	case ms > maxExpiration:
		problem = "it must be at most ten years"
	default:
		return nil
	}
	return amqpwire.Errorf(amqpwire.PreconditionFailed, "invalid expiration '%s': %s", text, problem)
}

func checkHeaders(m *command.Message, p *amqpwire.Properties) error {
	if err := p.Headers.Validate(); err != nil {
		return err
	}
	blind := false
	for name, value := range p.Headers.All() {
		if string(name) != "CC" && string(name) != "BCC" {
			continue
		}
		keys, ok := value.Decode().([]any)
		if !ok {
			return amqpwire.Errorf(amqpwire.PreconditionFailed,
				"invalid message: the header '%s' must be an array of routing keys", string(name))
		}
		for _, key := range keys {
			// RabbitMQ skips what is not a string, and no binding has a longer key.
			if key, ok := key.(string); ok && len(key) <= math.MaxUint8 {
				m.MoreKeys = m.MoreKeys.With([]byte(key))
			}
		}
		blind = blind || string(name) == "BCC"
	}
	if blind {
		p.Headers = p.Headers.With(nil, "BCC")
		m.Properties = p.Append(nil)
	}
	return nil
}
