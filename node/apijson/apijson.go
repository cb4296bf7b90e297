// Package apijson reads and writes values as RabbitMQ's management API and its tools do: a
// flag or number may come quoted, tags as one string, and an empty object as an empty array.
package apijson

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"strconv"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"warren/fsm/refusal"
)

// Decode reads a JSON document in UTF-8, or in whatever a byte order mark announces. Its
// errors are refusals that name the line or field, and quote no value: it may be a password.
func Decode(data []byte, into any) error {
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), data)
	if err != nil {
		return refusal.Field("", "not UTF-8 text: save it as UTF-8")
	}
	return Unmarshal(text, into)
}

// Unmarshal is Decode for text that is known to be UTF-8.
func Unmarshal(text []byte, into any) error {
	err := json.Unmarshal(text, into)
	if err == nil {
		return nil
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return refusal.Field("", "not JSON: line %d: %v", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := mismatch.Field[strings.LastIndex(mismatch.Field, ".")+1:]
		if field == "" {
			return refusal.Field("", "expected %s", describe(mismatch.Type))
		}
		return refusal.Field(field, "'%s' must be %s", field, describe(mismatch.Type))
	}
	return refusal.Field("", "%v", err)
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a string"
	case reflect.Slice:
		return "an array"
	case reflect.Map, reflect.Struct:
		return "an object"
	default:
		return "a whole number in range"
	}
}

// mismatch returns the one error to which package json adds the field's name.
func mismatch[T any]() error {
	return &json.UnmarshalTypeError{Value: "value", Type: reflect.TypeFor[T]()}
}

func isNull(data []byte) bool { return string(data) == "null" }

func unquote(data []byte) string { return strings.Trim(string(data), `"`) }

// Flag is a boolean that may be quoted.
type Flag bool

// UnmarshalJSON implements json.Unmarshaler.
func (f *Flag) UnmarshalJSON(data []byte) error {
	text := unquote(data)
	if text != "true" && text != "false" && !isNull(data) {
		return mismatch[Flag]()
	}
	*f = text == "true"
	return nil
}

// Number is an integer that may be quoted.
type Number int64

// UnmarshalJSON implements json.Unmarshaler.
func (n *Number) UnmarshalJSON(data []byte) error {
	value, err := strconv.ParseInt(unquote(data), 10, 64)
	if err != nil && !isNull(data) {
		return mismatch[Number]()
	}
	*n = Number(value)
	return nil
}

// Tags is a list of words, given as an array or as one string with commas.
type Tags []string

// ParseTags splits a string at its commas.
func ParseTags(text string) Tags {
	tags := Tags{}
	for tag := range strings.SplitSeq(text, ",") {
		if tag = strings.TrimSpace(tag); tag != "" {
			tags = append(tags, tag)
		}
	}
	return tags
}

// UnmarshalJSON implements json.Unmarshaler.
func (t *Tags) UnmarshalJSON(data []byte) error {
	list := make([]string, 1)
	if json.Unmarshal(data, &list[0]) != nil && json.Unmarshal(data, &list) != nil {
		return mismatch[Tags]()
	}
	*t = ParseTags(strings.Join(list, ","))
	return nil
}

// MarshalJSON writes an array, even for nil.
func (t Tags) MarshalJSON() ([]byte, error) { return json.Marshal(append([]string{}, t...)) }
