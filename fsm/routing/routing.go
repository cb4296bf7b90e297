// Package routing finds the bindings of one exchange that a message matches, at a cost that does
// not grow with the bindings that it does not match.
package routing

import (
	"warren/amqpwire"
	"warren/fsm/command"
	"warren/fsm/sorted"
)

// Binding is what a Table returns for a match. Of two in one table, one comes before the other.
type Binding[B any] interface {
	sorted.Item[B]
	// Pattern returns the binding's key and arguments, which never change.
	Pattern() (key string, args amqpwire.Table)
}

func keyOf[B Binding[B]](b B) string {
	key, _ := b.Pattern()
	return key
}

// Table holds the bindings of one exchange.
type Table[B Binding[B]] interface {
	// Add takes a binding that the table does not have.
	Add(B)
	// Remove drops a binding that the table has.
	Remove(B)
	// Match appends the matching bindings to out, in no order and perhaps with repeats. It
	// changes nothing but the scratch space.
	Match(m *command.Message, s *Scratch[B], out []B) []B
}

// Scratch is working memory that one goroutine reuses between matches. Between them it points
// into no table, which it would keep alive, and is no larger than a message's properties.
type Scratch[B Binding[B]] struct {
	nodes, next []*node[B]
	hashes      Set[*node[B]]
	ends        Set[*node[B]] // Where keys have led, so that a thousand CC keys repeat no match.
	text        []byte
	conditions  [][]byte
}

// keptItems is the most that a slice of scratch space keeps room for.
const keptItems = 256

// emptied returns a slice that can be used again, and points to nothing.
func emptied[T any](items []T) []T {
	if cap(items) > keptItems {
		return nil
	}
	clear(items[:cap(items)])
	return items[:0]
}

// Fanout returns a table whose bindings match every message.
func Fanout[B Binding[B]]() Table[B] { return new(fanout[B]) }

type fanout[B Binding[B]] struct{ bindings sorted.List[B] }

func (f *fanout[B]) Add(b B)    { f.bindings.Insert(b) }
func (f *fanout[B]) Remove(b B) { f.bindings.Remove(b) }

func (f *fanout[B]) Match(_ *command.Message, _ *Scratch[B], out []B) []B {
	return f.bindings.AppendTo(out)
}

// Direct returns a table whose bindings match their own key.
func Direct[B Binding[B]]() Table[B] { return new(direct[B]) }

type direct[B Binding[B]] struct{ root node[B] }

func (d *direct[B]) Add(b B)    { d.root.add([]string{keyOf(b)}, b) }
func (d *direct[B]) Remove(b B) { d.root.remove([]string{keyOf(b)}, b) }

func (d *direct[B]) Match(m *command.Message, s *Scratch[B], out []B) []B {
	return s.matchKeys(m, out, func(key []byte) { s.end(d.root.child(key)) })
}

// matchKeys appends the bindings at which follow ends for any of the message's keys.
func (s *Scratch[B]) matchKeys(m *command.Message, out []B, follow func(key []byte)) []B {
	follow(m.RoutingKey)
	for key := range m.MoreKeys.All() {
		follow(key)
	}
	for _, n := range s.ends.Items {
		out = n.bindings.AppendTo(out)
	}
	s.ends.Reset()
	return out
}

func (s *Scratch[B]) end(n *node[B]) {
	if n != nil && n.bindings.Len() > 0 {
		s.ends.Add(n)
	}
}
