package arguments

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"warren/amqpwire"
	"warren/fsm/footprint/heaptest"
)

func TestTablesCostWhatTheyTake(t *testing.T) {
	fields := func(count int, value any) amqpwire.Table {
		table := amqpwire.Table{}
		for i := range count {
			table[fmt.Sprint("f", i)] = value
		}
		return table
	}
	array := func(count int, value any) amqpwire.Table { return fields(1, slices.Repeat([]any{value}, count)) }
	for name, table := range map[string]amqpwire.Table{
		"ordinary":             {"x-queue-type": "quorum", "x-message-ttl": 60_000, "x-dead-letter-exchange": "dead"},
		"just past small":      fields(9, 1.5),
		"a full map":           fields(14, "text"),
		"a map that has grown": fields(897, nil),
		"a wide map":           fields(2000, []byte("b")),
		"a long string":        fields(1, strings.Repeat("x", 32<<10+1)),
		"voids":                array(1025, nil),
		"numbers":              array(33, amqpwire.Timestamp(1e9)),
		"empty tables":         array(500, amqpwire.Table{}),
		"empty arrays":         array(500, []any{}),
		"tiny tables":          array(500, amqpwire.Table{"": nil}),
	} {
		encoded := amqpwire.RawTable(amqpwire.AppendTable(nil, table))
		heaptest.Check(t, name, int(4<<20/Memory(table)), 2.2, func() (any, int64) {
			decoded, _ := encoded.Decode()
			return decoded, Memory(decoded)
		})
	}
	if cost := Memory(amqpwire.Table{}); cost != 0 {
		t.Errorf("an empty table costs %d", cost)
	}
}

func TestSettingsCostWhatTheyTake(t *testing.T) {
	args := amqpwire.Table{"x-dead-letter-exchange": "dead", "x-overflow": "reject-publish"}
	heaptest.Check(t, "a queue", 10_000, 1.5, func() (any, int64) {
		q, _ := ParseQueue(queue, Quorum, args)
		return q, QueueMemory
	})
}
