package form

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"warren/amqpwire"
	"warren/fsm/refusal"
	"warren/node/apijson"
)

// TableField returns a field for a field table, which is typed as one name = value per line.
func TableField(name, label string) *Field {
	return &Field{
		Name: name, Label: label, Kind: Lines,
		Help: `One name = value per line. Numbers, true, false and JSON keep their type; write "42" for text.`,
	}
}

// Table returns what a TableField holds.
func (f *Field) Table() (apijson.Table, error) {
	table := apijson.Table{}
	for i, line := range strings.Split(f.Value, "\n") {
		name, text, found := strings.Cut(line, "=")
		name = strings.TrimSpace(name)
		switch _, repeated := table[name]; {
		case name == "" && !found:
			continue
		case name == "" || !found:
			return nil, refusal.Field(f.Name, "line %d should read name = value", i+1)
		case len(name) > amqpwire.MaxShortString:
			return nil, refusal.Field(f.Name, "the name on line %d is longer than %d bytes", i+1, amqpwire.MaxShortString)
		case repeated:
			return nil, refusal.Field(f.Name, "line %d sets '%s' a second time", i+1, name)
		}
		value, err := ParseValue(text)
		if err != nil {
			return nil, refusal.Field(f.Name, "line %d: %v", i+1, err)
		}
		table[name] = value
	}
	return table, nil
}

// SetTable is the reverse of Table.
func (f *Field) SetTable(table apijson.Table) {
	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(table)) {
		fmt.Fprintf(&lines, "%s = %s\n", name, FormatValue(table[name]))
	}
	f.Value = lines.String()
}

// ParseValue reads JSON as the value that it stands for, and anything else as text.
func ParseValue(text string) (any, error) {
	if text = strings.TrimSpace(text); !json.Valid([]byte(text)) {
		return text, nil
	}
	var wrapped apijson.Table
	err := wrapped.UnmarshalJSON([]byte(`{"value":` + text + `}`))
	return wrapped["value"], err
}

// FormatValue is the reverse of ParseValue. It quotes only text that would be misread bare.
func FormatValue(value any) string {
	value = apijson.Value(value)
	text, isText := value.(string)
	if isText && text != "" && text == strings.TrimSpace(text) && !strings.Contains(text, "\n") && !json.Valid([]byte(text)) {
		return text
	}
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false) // The template escapes it.
	_ = encoder.Encode(value)    // What apijson.Value returns always encodes.
	return strings.TrimSuffix(encoded.String(), "\n")
}
