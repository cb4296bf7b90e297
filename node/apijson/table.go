package apijson

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"warren/amqpwire"
)

// Table is a field table as a JSON object. Whole numbers are read as int64.
type Table amqpwire.Table

// TableOf decodes a table that the broker has encoded itself.
func TableOf(encoded []byte) Table {
	table, _ := amqpwire.RawTable(encoded).Decode()
	return Table(table)
}

// Encode returns the table as AMQP writes it.
func (t Table) Encode() []byte { return amqpwire.AppendTable(nil, amqpwire.Table(t)) }

// UnmarshalJSON refuses what a field table cannot hold.
func (t *Table) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return err
	}
	if list, isList := value.([]any); value == nil || isList && len(list) == 0 {
		value = map[string]any{}
	}
	value, err := toField(value, 1)
	if err != nil {
		return err
	}
	table, ok := value.(amqpwire.Table)
	if !ok {
		return mismatch[Table]()
	}
	*t = Table(table)
	return nil
}

func toField(value any, depth int) (field any, err error) {
	if depth > amqpwire.MaxTableDepth {
		return nil, fmt.Errorf("a table is nested more than %d deep", amqpwire.MaxTableDepth)
	}
	switch v := value.(type) {
	case json.Number:
		if n, err := v.Int64(); err == nil {
			return n, nil
		}
		return v.Float64()
	case []any:
		for i := range v {
			if v[i], err = toField(v[i], depth+1); err != nil {
				return nil, err
			}
		}
	case map[string]any:
		for key := range v {
			if len(key) > amqpwire.MaxShortString {
				return nil, fmt.Errorf("the key '%.20s...' is longer than %d bytes", key, amqpwire.MaxShortString)
			}
			if v[key], err = toField(v[key], depth+1); err != nil {
				return nil, err
			}
		}
		return amqpwire.Table(v), nil
	}
	return value, nil
}

// MarshalJSON writes an object, even for nil.
func (t Table) MarshalJSON() ([]byte, error) { return t.AppendJSON(nil), nil }

// AppendJSON appends the table with its keys in order.
func (t Table) AppendJSON(dst []byte) []byte {
	keys := make([]string, 0, 8) // On the stack for most tables.
	for key := range t {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	dst = append(dst, '{')
	for i, key := range keys {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(AppendString(dst, key), ':')
		if text, ok := t[key].(string); ok {
			dst = AppendString(dst, Text(text))
		} else if n, ok := amqpwire.Int(t[key]); ok {
			dst = strconv.AppendInt(dst, n, 10)
		} else {
			dst = appendEncoded(dst, Value(t[key]))
		}
	}
	return append(dst, '}')
}

// AppendString appends s in quotes.
func AppendString(dst []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return appendEncoded(dst, s)
		}
	}
	return append(append(append(dst, '"'), s...), '"')
}

func appendEncoded(dst []byte, value any) []byte {
	encoded, _ := json.Marshal(value) // Strings and what Value returns always encode.
	return append(dst, encoded...)
}

// Value returns a field of a table in a form that package json can write.
func Value(field any) any {
	switch v := field.(type) {
	case amqpwire.Table:
		object := make(map[string]any, len(v))
		for key, value := range v {
			object[key] = Value(value)
		}
		return object
	case []any:
		list := make([]any, len(v))
		for i, value := range v {
			list[i] = Value(value)
		}
		return list
	case string:
		return Text(v)
	case []byte:
		return Text(string(v))
	case amqpwire.Decimal:
		return float64(v.Value) / math.Pow10(int(v.Scale))
	case float32:
		return float(float64(v), 32)
	case float64:
		return float(v, 64)
	}
	return field
}

// Text returns s itself or, as RabbitMQ does for what JSON cannot carry, its base64.
func Text(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return "Not UTF-8, base64 is: " + base64.StdEncoding.EncodeToString([]byte(s))
}

// float keeps a decimal point, so that the number is a float again when it is read back.
func float(f float64, bits int) any {
	text := strconv.FormatFloat(f, 'g', -1, bits)
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return text
	}
	if !strings.ContainsAny(text, ".e") {
		text += ".0"
	}
	return json.Number(text)
}
