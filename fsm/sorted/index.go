package sorted

import (
	"hash/maphash"
	"maps"
	"math/bits"
	"slices"
)

const (
	// shardSize is the most entries that shards have on average. It bounds what one change copies.
	shardSize = 1024
	// smallestMap is how many entries Go's smallest map has room for.
	smallestMap = 8
)

// Index is a hash map that gives memory back as it empties, which Go's never does. It has no
// order, and cannot be walked. The zero Index is empty.
//
// A large one is split into shards by linear hashing, so that it can be rebuilt a shard at a time.
type Index[K comparable, V any] struct {
	small shard[K, V]
	large *shards[K, V] // If set, it has the entries.
}

type shard[K comparable, V any] struct {
	entries map[K]V
	deleted int // Since the map was made. Each may have left room, or a tombstone, behind.
}

type shards[K comparable, V any] struct {
	all    []shard[K, V]
	length int
}

// seed keeps clients from choosing keys that fill one shard.
var seed = maphash.MakeSeed()

// Len returns the number of keys.
func (x *Index[K, V]) Len() int {
	if x.large == nil {
		return len(x.small.entries)
	}
	return x.large.length
}

// Get returns a key's value, or the zero value.
func (x *Index[K, V]) Get(key K) V { return x.shardOf(key).entries[key] }

// Lookup returns a key's value, and whether it has one.
func (x *Index[K, V]) Lookup(key K) (V, bool) {
	value, ok := x.shardOf(key).entries[key]
	return value, ok
}

// LookupBytes is Get without the cost of making a string.
func LookupBytes[V any](x *Index[string, V], key []byte) V {
	if x.large == nil {
		return x.small.entries[string(key)]
	}
	return x.large.at(maphash.Bytes(seed, key)).entries[string(key)]
}

func (x *Index[K, V]) shardOf(key K) *shard[K, V] {
	if x.large == nil {
		return &x.small
	}
	return x.large.of(key)
}

// Put sets a key's value.
func (x *Index[K, V]) Put(key K, value V) {
	s := x.shardOf(key)
	before := len(s.entries)
	s.put(key, value)
	if x.large != nil {
		x.large.length += len(s.entries) - before
	} else if before == shardSize {
		x.large, x.small = &shards[K, V]{[]shard[K, V]{x.small}, len(s.entries)}, shard[K, V]{}
	}
	if x.large != nil && x.large.length > shardSize*len(x.large.all) {
		x.large.split()
	}
}

// Delete removes a key, and reports whether it was there.
func (x *Index[K, V]) Delete(key K) bool {
	s := x.shardOf(key)
	before := len(s.entries)
	if delete(s.entries, key); len(s.entries) == before {
		return false
	}
	s.shrink()
	if large := x.large; large != nil {
		if large.length--; large.length < shardSize/4*len(large.all) {
			large.merge()
		}
		if len(large.all) == 1 {
			x.small, x.large = large.all[0], nil
		}
	}
	return true
}

func (s *shard[K, V]) put(key K, value V) {
	if s.entries == nil {
		s.entries = make(map[K]V)
	}
	s.entries[key] = value
}

// shrink rebuilds a map that has lost a third of what it was given.
func (s *shard[K, V]) shrink() {
	s.deleted++
	switch length := len(s.entries); {
	case length == 0:
		*s = shard[K, V]{}
	case length+s.deleted > smallestMap && 2*s.deleted > length:
		rebuilt := make(map[K]V, length) // Not maps.Clone, which keeps the size.
		maps.Copy(rebuilt, s.entries)
		*s = shard[K, V]{entries: rebuilt}
	}
}

func (s *shards[K, V]) of(key K) *shard[K, V] {
	if text, ok := any(key).(string); ok {
		return s.at(maphash.String(seed, text)) // As LookupBytes does.
	}
	return s.at(maphash.Comparable(seed, key))
}

func (s *shards[K, V]) at(hash uint64) *shard[K, V] {
	i := int(hash & (1<<bits.Len(uint(len(s.all)-1)) - 1))
	if i >= len(s.all) {
		i = parent(i)
	}
	return &s.all[i]
}

// parent returns the shard from which another is split off.
func parent(i int) int { return i &^ (1 << (bits.Len(uint(i)) - 1)) }

func (s *shards[K, V]) split() {
	from := parent(len(s.all))
	entries := s.all[from].entries
	half := func() shard[K, V] { return shard[K, V]{entries: make(map[K]V, len(entries)/2)} }
	s.all[from] = half()
	s.all = append(s.all, half())
	s.place(entries)
}

func (s *shards[K, V]) merge() {
	last := len(s.all) - 1
	entries := s.all[last].entries
	if s.all = slices.Delete(s.all, last, last+1); last < cap(s.all)/4 {
		s.all = slices.Clone(s.all)
	}
	s.place(entries)
}

func (s *shards[K, V]) place(entries map[K]V) {
	for key, value := range entries {
		s.of(key).put(key, value)
	}
}
