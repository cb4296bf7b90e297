package cli

import (
	"encoding/json"
	"errors"
	"strings"
)

// pairs is a flag that may be repeated, for the fields of an AMQP table. A value that is JSON has
// that type, and any other is a string.
type pairs object

func (p pairs) Type() string   { return "NAME=VALUE" }
func (p pairs) String() string { return "" }

func (p pairs) Set(text string) error {
	name, value, ok := strings.Cut(text, "=")
	switch {
	case !ok || name == "":
		return errors.New("want NAME=VALUE")
	case json.Valid([]byte(value)):
		p[name] = json.RawMessage(value)
	default:
		p[name] = value
	}
	return nil
}
