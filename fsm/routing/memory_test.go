package routing

import (
	"fmt"
	"strings"
	"testing"

	"warren/amqpwire"
	"warren/fsm/command"
	"warren/fsm/footprint/heaptest"
)

var newTable = map[string]func() Table[*bound]{
	DirectKind: Direct[*bound], FanoutKind: Fanout[*bound], TopicKind: Topic[*bound], HeadersKind: Headers[*bound],
	ConsistentHashKind: func() Table[*bound] { return ConsistentHash[*bound]("", "") },
}

func TestBindingsCostWhatTheyTake(t *testing.T) {
	key := func(format string) func(int) *bound {
		return func(id int) *bound { return &bound{id: id, key: strings.ReplaceAll(format, "$", fmt.Sprint(id))} }
	}
	conditions := func(mode string, count int) func(int) *bound {
		return func(id int) *bound {
			b := &bound{id: id, args: amqpwire.Table{MatchArgument: mode}}
			for i := range count {
				b.args[fmt.Sprint("h", i)] = id
			}
			return b
		}
	}
	for _, c := range []struct {
		name, kind string
		most       float64
		draw       func(id int) *bound
	}{
		{"fanout", FanoutKind, 4, key("")},
		{"weights", ConsistentHashKind, 2, key("1")},
		{"keys", DirectKind, 2, key("orders.$")},
		{"topics", TopicKind, 2.2, key("orders.$.#")},
		{"the longest topics", TopicKind, 2, key("$" + strings.Repeat(".", 248))},
		{"forks of nine", TopicKind, 4, func(id int) *bound { return &bound{id: id, key: fmt.Sprint(id/9, ".", id%9)} }},
		{"all headers", HeadersKind, 2, conditions("all", 5)},
		{"any headers", HeadersKind, 2, conditions("any", 20)},
	} {
		for _, size := range []struct{ peak, left int }{{1, 1}, {900, 900}, {900, 605}, {900, 70}} {
			bindings, cost := make([]*bound, size.peak), int64(TableMemory)
			for id := range bindings {
				if bindings[id] = c.draw(id); id < size.left {
					cost += Memory(c.kind, bindings[id].key, bindings[id].args)
				}
			}
			heaptest.Check(t, fmt.Sprint(c.name, size), 1+int(min(1<<20/cost, 20_000/int64(size.peak))), c.most+2/float64(size.left), func() (any, int64) {
				table := newTable[c.kind]()
				for _, b := range bindings {
					table.Add(b)
				}
				for _, b := range bindings[size.left:] {
					table.Remove(b)
				}
				return table, cost
			})
		}
	}
}

func TestScratchKeepsNeitherAWideMatchNorItsTable(t *testing.T) {
	for _, kind := range []string{DirectKind, TopicKind, HeadersKind} {
		for _, width := range []int{1, 10_000} {
			used := heaptest.Measure(func() any {
				table, s, m := newTable[kind](), new(Scratch[*bound]), new(command.Message)
				headers := amqpwire.Table{}
				for id := range 10_000 {
					name := fmt.Sprint(id)
					table.Add(&bound{id: id, key: name, args: amqpwire.Table{name: nil}})
					if id < width {
						m.MoreKeys, headers[name] = m.MoreKeys.With([]byte(name)), nil
					}
				}
				m.Properties = (&amqpwire.Properties{Flags: amqpwire.HasHeaders, Headers: amqpwire.AppendTable(nil, headers)}).Append(nil)
				if got := len(table.Match(m, s, nil)); got < width {
					t.Errorf("%s: %d matches", kind, got)
				}
				return s
			})
			if used > 128<<10 {
				t.Errorf("%s: %d bytes are kept after %d matches", kind, used, width)
			}
		}
	}
}
