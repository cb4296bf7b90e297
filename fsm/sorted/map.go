package sorted

import (
	"cmp"
	"iter"
	"slices"
)

// What a Map costs whose keys are strings or numbers and whose values are pointers, without what
// either points to.
const (
	MapMemory      = 384 // Once. An emptied map keeps about half of it.
	MapEntryMemory = 176
)

// Map is a hash map that is walked in the order of its keys. The zero Map is empty.
type Map[K cmp.Ordered, V any] struct {
	values Index[K, V]
	order  List[pair[K, V]]
}

type pair[K cmp.Ordered, V any] struct {
	key   K
	value V
}

func (p pair[K, V]) Before(other pair[K, V]) bool { return p.key < other.key }

// Len returns the number of keys.
func (m *Map[K, V]) Len() int { return m.order.Len() }

// Get returns a key's value, or the zero value.
func (m *Map[K, V]) Get(key K) V { return m.values.Get(key) }

// GetBytes is Get without the cost of making a string.
func GetBytes[V any](m *Map[string, V], key []byte) V { return LookupBytes(&m.values, key) }

// Put sets a key's value.
func (m *Map[K, V]) Put(key K, value V) {
	m.Delete(key)
	m.values.Put(key, value)
	m.order.Insert(pair[K, V]{key, value})
}

// Delete removes a key, if it is there.
func (m *Map[K, V]) Delete(key K) {
	if m.values.Delete(key) {
		m.order.Remove(pair[K, V]{key: key})
	}
}

// First returns the value of the least key.
func (m *Map[K, V]) First() (value V, ok bool) {
	if m.Len() == 0 {
		return value, false
	}
	return m.order.First().value, true
}

// After returns the value of the least key that is greater than the given one.
func (m *Map[K, V]) After(key K) (value V, ok bool) {
	for p := range m.order.From(pair[K, V]{key: key}) {
		if p.key != key {
			return p.value, true
		}
	}
	return value, false
}

// All yields the values in the order of their keys. The map must not change meanwhile.
func (m *Map[K, V]) All() iter.Seq[V] { return m.Skip(0) }

// Skip is like All, but leaves out the first n values.
func (m *Map[K, V]) Skip(n int) iter.Seq[V] { return valuesOf(m.order.Skip(n)) }

// From is like All, but leaves out the values of lesser keys.
func (m *Map[K, V]) From(key K) iter.Seq[V] { return valuesOf(m.order.From(pair[K, V]{key: key})) }

func valuesOf[K cmp.Ordered, V any](pairs iter.Seq[pair[K, V]]) iter.Seq[V] {
	return func(yield func(V) bool) {
		for p := range pairs {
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
