package ui

import (
	"maps"
	"slices"
	"strings"

	"warren/amqpwire"
	"warren/fsm/policy"
	"warren/fsm/refusal"
	"warren/node/apijson"
	"warren/node/ui/form"
)

type settingKind int

const (
	numberSetting settingKind = iota
	textSetting
	exchangeSetting
	flagSetting
)

// setting is a key of a policy or, with x- before it, an argument of a queue.
type setting struct {
	group, key, label string
	kind              settingKind
	unit, help        string
	choices           []string
}

var alternateExchange = setting{
	"Exchanges", "alternate-exchange", "Alternate exchange", exchangeSetting, "", "Takes the messages that match no binding.", nil,
}

var settings = []setting{
	{"Length and expiry", "max-length", "Maximum length", numberSetting, "messages", "The most ready messages that the queue holds.", nil},
	{"Length and expiry", "max-length-bytes", "Maximum size", numberSetting, "bytes", "The most that their bodies may add up to.", nil},
	{"Length and expiry", "overflow", "When full", textSetting, "", "Drop the oldest message, or refuse the new one.",
		[]string{"drop-head", "reject-publish", "reject-publish-dlx"}},
	{"Length and expiry", "message-ttl", "Message time to live", numberSetting, "ms", "A message expires after waiting this long.", nil},
	{"Length and expiry", "expires", "Delete when unused for", numberSetting, "ms", "The queue goes, with its messages.", nil},

	{"Dead letters", "dead-letter-exchange", "Dead-letter exchange", exchangeSetting, "",
		"Takes rejected, expired and dropped messages. Enter " + defaultExchange + " for the default exchange.", nil},
	{"Dead letters", "dead-letter-routing-key", "Dead-letter routing key", textSetting, "", "Replaces the message’s own key.", nil},
	{"Dead letters", "delivery-limit", "Delivery limit", numberSetting, "", "How often a message may come back before it dies; -1 for no limit.", nil},
	{"Dead letters", "dead-letter-strategy", "Strategy", textSetting, "", "With at-least-once, overflow that has nowhere to go is parked too.",
		[]string{"at-most-once", "at-least-once"}},

	{"Retry with backoff", "delayed-retry-min", "First delay", numberSetting, "ms", "A requeued message waits this long times its attempts.", nil},
	{"Retry with backoff", "delayed-retry-max", "Longest delay", numberSetting, "ms", "The delay grows no further.", nil},
	{"Retry with backoff", "delayed-retry-multiplier", "Multiplier", numberSetting, "×", "Makes each delay this many times the last.", nil},
	{"Retry with backoff", "delayed-retry-type", "Applies to", textSetting, "", "Rejects and lost channels are failed; nacks are returned.",
		[]string{"all", "failed", "returned", "disabled"}},

	{"Deduplication", "message-deduplication", "Drop duplicates", flagSetting, "", "By the x-deduplication-header header, or else message_id.", nil},
	{"Deduplication", "cache-ttl", "Remember an ID for", numberSetting, "ms", "Two minutes unless set.", nil},
	{"Deduplication", "cache-size", "Remember at most", numberSetting, "IDs", "The oldest is forgotten first.", nil},

	{"Delivery", "max-priority", "Highest priority", numberSetting, "", "Up to 255. Higher priorities are delivered first.", nil},
	{"Delivery", "single-active-consumer", "Single active consumer", flagSetting, "", "Feed one consumer at a time, and the next if it leaves.", nil},
	{"Delivery", "consumer-timeout", "Consumer timeout", numberSetting, "ms", "Close a channel that holds a message for longer.", nil},

	alternateExchange,
}

func queueArguments() []setting {
	return slices.DeleteFunc(slices.Clone(settings), func(s setting) bool { return s.key == alternateExchange.key })
}

func policySettings(operator bool) []setting {
	keys := policy.Keys(operator)
	return slices.DeleteFunc(slices.Clone(settings), func(s setting) bool { return !slices.Contains(keys, s.key) })
}

func (s setting) field(name string, current apijson.Table) *form.Field {
	f := &form.Field{Name: name, Code: name, Label: s.label, Unit: s.unit, Help: s.help, Options: s.choices}
	if s.kind == flagSetting {
		f.Options = []string{"true", "false"}
	}
	if f.Options != nil {
		f.Kind, f.Blank = form.Select, "Not set"
	}
	switch value := current[name].(type) {
	case nil:
	case string:
		if f.Value = value; s.kind == exchangeSetting {
			f.Value = exchangeName(value)
		}
	default:
		f.Value = form.FormatValue(value)
	}
	return f
}

func (s setting) parse(f *form.Field) (any, error) {
	switch s.kind {
	case exchangeSetting:
		return exchangeCalled(f.Value), nil
	case flagSetting:
		return f.On(), nil
	case textSetting:
		return f.Value, nil
	}
	switch number, _ := form.ParseValue(f.Value); number.(type) {
	case int64, float64:
		return number, nil
	}
	return nil, refusal.Field(f.Name, "enter a number, without units or separators")
}

// askSettings adds a field for each setting, named with a prefix, and one for whatever else is in
// the current table. The function that it returns reads them all back.
func (d *dialog) askSettings(offered []setting, prefix string, current apijson.Table) func() (apijson.Table, error) {
	fields, rest := make([]*form.Field, len(offered)), maps.Clone(current)
	for i, s := range offered {
		if fields[i] = s.field(prefix+s.key, current); fields[i].Value != "" {
			delete(rest, fields[i].Name)
		}
		if i == 0 || offered[i-1].group != s.group {
			d.Sections = append(d.Sections, form.Section{Title: s.group})
		}
		section := &d.Sections[len(d.Sections)-1]
		section.Fields = append(section.Fields, fields[i])
	}
	other := form.TableField("arguments", "Other settings")
	other.SetTable(rest)
	d.Sections = append(d.Sections, form.Section{Title: "Other", Fields: []*form.Field{other}})

	return func() (apijson.Table, error) {
		table, err := other.Table()
		for i, f := range fields {
			if err == nil && strings.TrimSpace(f.Value) != "" {
				table[f.Name], err = offered[i].parse(f)
			}
		}
		return table, err
	}
}

// settingsView is what governs a queue or exchange.
type settingsView struct {
	VHost                  string
	Policy, OperatorPolicy string
	InForce                []settingInForce
}

type settingInForce struct {
	entry
	Unit     string
	ByPolicy bool
}

func settingsOf(vhost string, declared amqpwire.Table, effective *policy.Effective) settingsView {
	v := settingsView{VHost: vhost}
	v.Policy, v.OperatorPolicy = effective.Names()
	inForce := effective.Apply(declared)
	for _, e := range entries(inForce) {
		row := settingInForce{entry: e, ByPolicy: !amqpwire.Equal(inForce[e.Name], declared[e.Name])}
		if i := slices.IndexFunc(settings, func(s setting) bool { return "x-"+s.key == e.Name }); i >= 0 {
			row.Unit = settings[i].unit
		}
		v.InForce = append(v.InForce, row)
	}
	return v
}
