package routing

import (
	"warren/amqpwire"
	"warren/fsm/footprint"
)

// The kinds of table, by the types of their exchanges.
const (
	DirectKind         = "direct"
	FanoutKind         = "fanout"
	TopicKind          = "topic"
	HeadersKind        = "headers"
	ConsistentHashKind = "x-consistent-hash"
)

// TableMemory is the cost of a table that has no bindings.
const TableMemory = 256

const (
	listedMemory = 32  // A place in a list that is a quarter full.
	shareMemory  = 48  // A share of a consistent hash.
	nodeMemory   = 104 // A node of a trie and the pointer to it, without its step.
	endMemory    = 200 // Where a path branches off, and the list in which it ends.
)

// Memory is the most that one binding, held by a pointer, adds to a table of a kind. It adds less
// where it shares the start of its path with another, which may be removed at any time.
func Memory(kind, key string, args amqpwire.Table) (total int64) {
	switch kind {
	case FanoutKind:
		return listedMemory
	case ConsistentHashKind:
		return shareMemory
	case TopicKind:
		return pathMemory(words(key))
	case HeadersKind:
		for _, path := range conditionPaths(args) {
			total += pathMemory(path)
		}
		return total
	}
	return pathMemory([]string{key})
}

func pathMemory(path []string) int64 {
	return endMemory + nodeMemory*int64(len(path)) + footprint.Strings(path...)
}
