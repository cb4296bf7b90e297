package frozen

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"warren/amqpwire"
)

// Quote writes a text as a string in Go's syntax.
func Quote(text string) string {
	return quote(text, "\"\\\a\b\f\n\r\t\v", `"\abfnrtv`, func(r rune, encoded string) string {
		switch {
		case len(encoded) == 1 && (r < ' ' || r > '~'):
			return fmt.Sprintf(`\x%02x`, encoded[0])
		case isPrint(r):
			return encoded
		case r <= 0xffff:
			return fmt.Sprintf(`\u%04x`, r)
		}
		return fmt.Sprintf(`\U%08x`, r)
	})
}

// QuoteJSON writes a text as a string in JSON, with what is special in HTML escaped.
func QuoteJSON(text string) string {
	return quote(text, "\"\\\b\f\n\r\t", `"\bfnrt`, func(r rune, encoded string) string {
		if r < ' ' || strings.ContainsRune("<>&\u2028\u2029", r) || r == utf8.RuneError && len(encoded) == 1 {
			return fmt.Sprintf(`\u%04x`, r)
		}
		return encoded
	})
}

// quote writes each special character as a backslash and its letter, and leaves others to spell.
func quote(text, special, letters string, spell func(r rune, encoded string) string) string {
	quoted := []byte{'"'}
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if i := strings.IndexByte(special, text[0]); i >= 0 {
			quoted = append(quoted, '\\', letters[i])
		} else {
			quoted = append(quoted, spell(r, text[:size])...)
		}
		text = text[size:]
	}
	return string(append(quoted, '"'))
}

// Literal writes a value of a decoded table in Go's syntax, as fmt's sharp flag does.
func Literal(value any) string {
	var parts []string
	switch v := value.(type) {
	case string:
		return Quote(v)
	case []any:
		for _, element := range v {
			parts = append(parts, nestedLiteral(element))
		}
		return "[]interface {}{" + strings.Join(parts, ", ") + "}"
	case amqpwire.Table:
		for _, name := range slices.Sorted(maps.Keys(v)) {
			parts = append(parts, Quote(name)+":"+nestedLiteral(v[name]))
		}
		return "amqpwire.Table{" + strings.Join(parts, ", ") + "}"
	case []byte:
		for _, b := range v {
			parts = append(parts, Literal(b))
		}
		return "[]byte{" + strings.Join(parts, ", ") + "}"
	case amqpwire.Decimal:
		return fmt.Sprintf("amqpwire.Decimal{Scale:%#x, Value:%#x}", v.Scale, v.Value)
	case uint8, uint16, uint32, amqpwire.Timestamp:
		return fmt.Sprintf("%#x", v)
	}
	return fmt.Sprint(value)
}

func nestedLiteral(value any) string {
	switch value.(type) {
	case nil:
		return "interface {}(nil)"
	case []byte:
		return "[]uint8" + strings.TrimPrefix(Literal(value), "[]byte")
	}
	return Literal(value)
}
