package ui

import (
	"cmp"
	"fmt"
	"html/template"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"warren/amqpwire"
	"warren/fsm/policy"
	"warren/fsm/view"
	"warren/node/ui/form"
)

var functions = template.FuncMap{
	"address":       address,
	"asset":         asset,
	"at":            at,
	"named":         named,
	"count":         count,
	"plural":        plural,
	"rate":          rate,
	"size":          size,
	"duration":      duration,
	"since":         since,
	"entries":       entries,
	"exchangeName":  exchangeName,
	"clientName":    clientName,
	"policyNames":   policyNames,
	"connectionURL": func(c view.Connection) string { return connectionLink(c).URL },
	"unbindURL":     unbindURL,
}

// integer widens an integer of any type, since templates cannot convert.
func integer(n any) int64 { return reflect.ValueOf(n).Convert(reflect.TypeFor[int64]()).Int() }

func count(n any) string { return humanize.Comma(integer(n)) }

func size(n any) string { return humanize.IBytes(uint64(integer(n))) }

// plural returns a count and its noun, such as "1 queue" or "1,200 queues".
func plural(n any, noun string) string {
	return count(n) + " " + english.PluralWord(int(min(integer(n), 2)), noun, "")
}

func rate(perSecond float64) string {
	if perSecond < 10 {
		return humanize.FtoaWithDigits(math.Round(perSecond*10)/10, 1)
	}
	return count(int64(math.Round(perSecond)))
}

// duration rounds down to the largest unit that fits twice.
func duration(d time.Duration) string {
	for _, unit := range []struct {
		length time.Duration
		name   string
	}{{24 * time.Hour, "days"}, {time.Hour, "h"}, {time.Minute, "min"}} {
		if d >= 2*unit.length {
			return fmt.Sprintf("%d %s", d/unit.length, unit.name)
		}
	}
	return fmt.Sprintf("%d s", max(d, 0)/time.Second)
}

func since(unixMillis int64) string { return duration(time.Since(time.UnixMilli(unixMillis))) }

func quote(name string) string { return "“" + name + "”" }

// clip shortens text to about limit bytes.
func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

// sentence gives the text of an error a capital and a full stop.
func sentence(text string) string {
	first, width := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[width:], ".") + "."
}

// defaultExchange is what people and permissions call the exchange with the empty name.
const defaultExchange = "amq.default"

func exchangeName(name string) string { return cmp.Or(name, defaultExchange) }

// exchangeCalled is the reverse of exchangeName.
func exchangeCalled(name string) string {
	if name == defaultExchange {
		return ""
	}
	return name
}

func policyNames(e *policy.Effective) []string {
	regular, operator := e.Names()
	return slices.DeleteFunc([]string{regular, operator}, func(name string) bool { return name == "" })
}

// entry is a line of a table of names and values.
type entry struct{ Name, Value string }

// entries lists a field table by name.
func entries(table map[string]any) []entry {
	var list []entry
	for _, name := range slices.Sorted(maps.Keys(table)) {
		list = append(list, entry{name, readable(table[name])})
	}
	return list
}

func readable(value any) string {
	if seconds, ok := value.(amqpwire.Timestamp); ok && seconds < 1<<37 { // Beyond that it is not in seconds.
		return time.Unix(int64(seconds), 0).UTC().Format("2006-01-02 15:04:05 UTC")
	}
	return form.FormatValue(value)
}
