package access

import (
	"slices"
	"strings"

	"github.com/google/btree"
)

// key names an entry by up to three names, and orders it by the first that differs.
type key [3]string

type row[V any] struct {
	key    key
	value  V
	memory int64
}

func (r row[V]) before(other row[V]) bool {
	for i, name := range r.key {
		if order := strings.Compare(name, other.key[i]); order != 0 {
			return order < 0
		}
	}
	return false
}

// table is an ordered map whose copies share what neither has changed. The zero table is empty,
// and can be read.
type table[V any] struct {
	rows   *btree.BTreeG[row[V]]
	memory int64
}

// fork makes a copy of a table into one that can be written without changing the original.
func (t *table[V]) fork() {
	const degree = 16
	if t.rows == nil {
		t.rows = btree.NewWithFreeListG(degree, row[V].before, btree.NewFreeListG[row[V]](0))
		return
	}
	original := *t.rows // Clone writes to its receiver, which others may be reading.
	t.rows = original.Clone()
}

// get returns the zero value for a missing key.
func (t *table[V]) get(k key) (value V) {
	if t.rows != nil {
		r, _ := t.rows.Get(row[V]{key: k})
		value = r.value
	}
	return value
}

// put takes what the value costs, and returns the one that it replaces.
func (t *table[V]) put(k key, value V, memory int64) (old V) {
	memory += rowMemory
	replaced, _ := t.rows.ReplaceOrInsert(row[V]{k, value, memory})
	t.memory += memory - replaced.memory
	return replaced.value
}

// take removes a key, and returns its value.
func (t *table[V]) take(k key) (V, bool) {
	r, found := t.rows.Delete(row[V]{key: k})
	t.memory -= r.memory
	return r.value, found
}

// keysUnder returns the keys that begin with some names.
func (t *table[V]) keysUnder(names ...string) (keys []key) {
	var first row[V]
	copy(first.key[:], names)
	t.rows.AscendGreaterOrEqual(first, func(r row[V]) bool {
		under := slices.Equal(r.key[:len(names)], names)
		if under {
			keys = append(keys, r.key)
		}
		return under
	})
	return keys
}

// values returns a new list, in the order of the keys.
func (t *table[V]) values() (values []V) {
	if t.rows != nil {
		values = slices.Grow(values, t.rows.Len())
		t.rows.Ascend(func(r row[V]) bool {
			values = append(values, r.value)
			return true
		})
	}
	return values
}
