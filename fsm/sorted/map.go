package sorted

import (
	"cmp"
	"iter"
	"slices"
)

// Map is a hash map that is walked in the order of its keys. The zero Map is empty.
type Map[K cmp.Ordered, V any] struct {
	values map[K]V
	order  List[pair[K, V]]
}

type pair[K cmp.Ordered, V any] struct {
	key   K
	value V
}

func (p pair[K, V]) Before(other pair[K, V]) bool { return p.key < other.key }

// Len returns the number of keys.
func (m *Map[K, V]) Len() int { return len(m.values) }

// Get returns a key's value, or the zero value.
func (m *Map[K, V]) Get(key K) V { return m.values[key] }

// GetBytes is Get without the cost of making a string.
func GetBytes[V any](m *Map[string, V], key []byte) V { return m.values[string(key)] }

// Put sets a key's value.
func (m *Map[K, V]) Put(key K, value V) {
	if m.values == nil {
		m.values = make(map[K]V)
	}
	m.Delete(key)
	m.values[key] = value
	m.order.Insert(pair[K, V]{key, value})
}

// Delete removes a key, if it is there.
func (m *Map[K, V]) Delete(key K) {
	if _, ok := m.values[key]; ok {
		delete(m.values, key)
		m.order.Remove(pair[K, V]{key: key})
	}
}

// All yields the values in the order of their keys. The map must not change meanwhile.
func (m *Map[K, V]) All() iter.Seq[V] { return m.Skip(0) }

// Skip is like All, but leaves out the first n values.
func (m *Map[K, V]) Skip(n int) iter.Seq[V] {
	return func(yield func(V) bool) {
		for p := range m.order.Skip(n) {
			if !yield(p.value) {
				return
			}
		}
	}
}

// Values returns a copy of what All yields, for a caller that changes the map as it goes.
func (m *Map[K, V]) Values() []V {
	return slices.AppendSeq(make([]V, 0, m.Len()), m.All())
}
