package arguments

import (
	"math"

	"warren/amqpwire"
	"warren/fsm/footprint"
)

// QueueMemory is the cost of a Queue, without the strings that it shares with its arguments.
const QueueMemory = 208

// What Go spends on a map of fields, and on a value that is held in an interface.
const (
	mapHeader   = 48
	smallMap    = 288 // Has room for smallFields.
	smallFields = 8
	mapField    = 92 // In a larger map that has just doubled.

	interfaceSize = 16
	boxedNumber   = 16
	boxedString   = 16
	boxedSlice    = 24
)

// Memory is the cost of a decoded table. An empty one costs nothing, and so should not be kept.
func Memory(table amqpwire.Table) int64 {
	if len(table) == 0 {
		return 0
	}
	total := int64(mapHeader + smallMap)
	if len(table) > smallFields {
		total = mapHeader + mapField*int64(len(table))
	}
	for name, value := range table {
		total += footprint.Strings(name) + valueMemory(value)
	}
	return total
}

func valueMemory(value any) int64 {
	switch v := value.(type) {
	case nil, bool, int8, uint8:
		return 0
	case string:
		return boxedString + footprint.Strings(v)
	case []byte:
		return boxedSlice + footprint.Bytes(len(v))
	case amqpwire.Table:
		return max(Memory(v), mapHeader)
	case []any:
		total := boxedSlice + footprint.Appended(len(v), interfaceSize)
		for _, element := range v {
			total += valueMemory(element)
		}
		return total
	}
	if n, ok := amqpwire.Int(value); ok && n >= 0 && n <= math.MaxUint8 {
		return 0 // The runtime keeps one copy of each.
	}
	return boxedNumber
}
