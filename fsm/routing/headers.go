package routing

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"warren/amqpwire"
	"warren/fsm/command"
)

// MatchArgument is the binding argument that says how a headers exchange compares.
const MatchArgument = "x-match"

// MatchModes are the values of MatchArgument. The first is the default.
var MatchModes = []string{"all", "any", "all-with-x", "any-with-x"}

// Headers returns a table whose bindings match headers against their arguments.
func Headers[B Binding[B]]() Table[B] { return new(headers[B]) }

// headers is a trie of conditions: that a header has some value, or just that it is there. A
// binding that needs all of its conditions is one path, and one that needs any is a path for each.
type headers[B Binding[B]] struct{ root node[B] }

func (h *headers[B]) Add(b B) {
	_, args := b.Pattern()
	for _, path := range conditionPaths(args) {
		h.root.add(path, b)
	}
}

func (h *headers[B]) Remove(b B) {
	_, args := b.Pattern()
	for _, path := range conditionPaths(args) {
		h.root.remove(path, b)
	}
}

func conditionPaths(args amqpwire.Table) [][]string {
	mode, _ := args[MatchArgument].(string)
	var conditions []string
	for name, value := range amqpwire.RawTable(amqpwire.AppendTable(nil, args)).All() {
		if string(name) == MatchArgument || bytes.HasPrefix(name, []byte("x-")) && !strings.HasSuffix(mode, "-with-x") {
			continue
		}
		conditions = append(conditions, string(appendValue(appendName(nil, name), value)))
	}
	if strings.HasPrefix(mode, "any") {
		return slices.Collect(slices.Chunk(conditions, 1))
	}
	return [][]string{conditions}
}

func appendName(dst, name []byte) []byte {
	return append(append(dst, byte(len(name))), name...)
}

// appendValue gives the same bytes for values that differ only in width, and none for void.
func appendValue(dst []byte, v amqpwire.RawValue) []byte {
	if text, ok := v.Bytes(); ok {
		return append(append(dst, 's'), text...)
	}
	if n, ok := v.Int(); ok {
		return binary.BigEndian.AppendUint64(append(dst, 'i'), uint64(n))
	}
	value := v.Decode()
	switch number := value.(type) {
	case nil:
		return dst
	case float32:
		value = float64(number)
	}
	return amqpwire.AppendTable(dst, amqpwire.Table{"": value})
}

func (h *headers[B]) Match(m *command.Message, s *Scratch[B], out []B) []B {
	met := s.conditionsMet(m)
	for s.nodes = append(s.nodes[:0], &h.root); len(s.nodes) > 0; {
		n := s.nodes[len(s.nodes)-1]
		s.nodes = s.nodes[:len(s.nodes)-1]
		out = n.bindings.AppendTo(out)
		s.nodes = n.appendMet(s.nodes, met)
	}
	s.nodes, s.conditions = emptied(s.nodes), emptied(s.conditions)
	return out
}

// appendMet appends the children whose condition is met. With many headers it goes through the
// children instead, or a binding with as many would take quadratic time.
func (n *node[B]) appendMet(nodes []*node[B], met [][]byte) []*node[B] {
	if len(n.children) == 0 || len(met) > scanLimit*len(n.children) {
		for _, child := range n.children {
			if _, ok := slices.BinarySearchFunc(met, []byte(child.step), bytes.Compare); ok {
				nodes = append(nodes, child)
			}
		}
		return nodes
	}
	for _, condition := range met {
		if child := n.child(condition); child != nil {
			nodes = append(nodes, child)
		}
	}
	return nodes
}

// conditionsMet has no repeats, each of which would double the walk below it.
func (s *Scratch[B]) conditionsMet(m *command.Message) [][]byte {
	properties, _ := amqpwire.ParseProperties(m.Properties) // The node has validated them.
	s.text = s.text[:0]
	for name, value := range properties.Headers.All() {
		start := len(s.text)
		s.text = appendName(s.text, name)
		present := s.text[start:]
		s.text = appendValue(s.text, value)
		s.conditions = append(s.conditions, present, s.text[start:])
	}
	slices.SortFunc(s.conditions, bytes.Compare)
	return slices.CompactFunc(s.conditions, bytes.Equal)
}
