// Package sorted has the ordered collections that the state machine is built of.
//
// Their order follows from their contents alone, so replicas walk them alike, and a List can be
// frozen for a snapshot without copying its items.
package sorted

import (
	"iter"
	"sort"
)

// Item is a value with a place in an order.
type Item[T any] interface {
	Before(T) bool
}

// List holds items in order, and equal ones in the order of their arrival. It is cheapest as a
// queue; elsewhere a change costs a binary search and a move within one chunk. If T has no
// pointers, the garbage collector does not scan the items. The zero List is empty.
type List[T Item[T]] struct {
	chunks []*chunk[T] // Unless there is only one, each has the largest size and some item.
	length int
	pool   *pool[T]
}

// Len returns the number of items.
func (l *List[T]) Len() int { return l.length }

// First returns the first item of a list that has one. It is valid until the list changes, and
// must not be written to.
func (l *List[T]) First() *T {
	c := l.chunks[0]
	return &c.items[c.head]
}

// Append adds an item that the caller knows to come last.
func (l *List[T]) Append(item T) { *l.Extend() = item }

// Extend is Append without the copy: it adds a zero item, which the caller fills in at once.
func (l *List[T]) Extend() *T {
	var c *chunk[T]
	if len(l.chunks) > 0 {
		c = l.chunks[len(l.chunks)-1]
	}
	if c == nil || c.full() {
		c = l.grow()
	}
	c.items = c.items[:len(c.items)+1]
	l.length++
	return &c.items[len(c.items)-1]
}

// Insert adds an item in its place.
func (l *List[T]) Insert(item T) {
	if l.length == 0 || !item.Before(l.chunks[len(l.chunks)-1].last()) {
		l.Append(item)
		return
	}
	at, i := l.search(item.Before)
	if i == 0 && at > 0 && l.chunks[at-1].len() < maxChunk {
		at--
		i = l.chunks[at].len()
	}
	if l.chunks[at].len() == maxChunk {
		if l.balance(at) || l.balance(at-1) {
			l.Insert(item)
			return
		}
		// Cutting at i keeps chunks full under a run of inserts, such as those of one priority.
		l.split(at, max(i, maxChunk/2))
	}
	l.writable(at, 1).insert(i, item)
	l.length++
	l.trim(at)
}

// DropFirst removes the first item of a list that has one.
func (l *List[T]) DropFirst() {
	c := l.chunks[0]
	if !c.frozen.Load() {
		var zero T
		c.items[c.head] = zero
	}
	c.head++
	l.length--
	capacity := cap(c.items) // Once it is dropped, another list may have it.
	if c.head == len(c.items) {
		l.dropChunk(0)
	}
	if len(l.chunks)*capacity > roomFor(l.length) { // As in trim, which is too large to inline.
		l.compact(0)
	}
}

// PopFirst removes and returns the first item of a list that has one.
func (l *List[T]) PopFirst() T {
	item := *l.First()
	l.DropFirst()
	return item
}

// Find returns the first item that is neither before nor after the probe.
func (l *List[T]) Find(probe T) (item T, ok bool) {
	if at, i, ok := l.locate(probe); ok {
		return l.chunks[at].live()[i], true
	}
	return item, false
}

// Remove takes out the item that Find would return.
func (l *List[T]) Remove(probe T) (item T, ok bool) {
	at, i, ok := l.locate(probe)
	if !ok {
		return item, false
	}
	if at == 0 && i == 0 {
		return l.PopFirst(), true
	}
	c := l.writable(at, 0)
	item = c.remove(i)
	l.length--
	if c.len() == 0 {
		l.dropChunk(at)
	}
	l.trim(at)
	return item, true
}

func (l *List[T]) locate(probe T) (at, i int, ok bool) {
	if l.length == 0 {
		return 0, 0, false
	}
	if (*l.First()).Before(probe) {
		at, i = l.search(func(item T) bool { return !item.Before(probe) })
	}
	return at, i, at < len(l.chunks) && !probe.Before(l.chunks[at].live()[i])
}

// search finds the first item that satisfies a condition which all later ones satisfy too. The
// list must not be empty.
func (l *List[T]) search(reached func(T) bool) (at, i int) {
	at = sort.Search(len(l.chunks), func(at int) bool { return reached(l.chunks[at].last()) })
	if at == len(l.chunks) {
		return at, 0
	}
	live := l.chunks[at].live()
	return at, sort.Search(len(live), func(i int) bool { return reached(live[i]) })
}

// All yields the items in order. The list must not change meanwhile.
func (l *List[T]) All() iter.Seq[T] { return l.from(0, 0) }

// Skip is like All, but leaves out the first n items.
func (l *List[T]) Skip(n int) iter.Seq[T] {
	at := 0
	for ; at < len(l.chunks) && n >= l.chunks[at].len(); at++ {
		n -= l.chunks[at].len()
	}
	return l.from(at, max(n, 0))
}

// Seek returns the first item that is not before the probe.
func (l *List[T]) Seek(probe T) (item T, ok bool) {
	if at, i, _ := l.locate(probe); l.length > 0 && at < len(l.chunks) {
		return l.chunks[at].live()[i], true
	}
	return item, false
}

// From is like All, but leaves out the items that are before the probe.
func (l *List[T]) From(probe T) iter.Seq[T] {
	at, i, _ := l.locate(probe)
	return l.from(at, i)
}

func (l *List[T]) from(at, i int) iter.Seq[T] {
	return func(yield func(T) bool) {
		skip := i
		for _, c := range l.chunks[at:] {
			for _, item := range c.live()[skip:] {
				if !yield(item) {
					return
				}
			}
			skip = 0
		}
	}
}

// AppendTo appends the items to dst.
func (l *List[T]) AppendTo(dst []T) []T {
	for _, c := range l.chunks {
		dst = append(dst, c.live()...)
	}
	return dst
}

// Frozen is what a list held at one moment. Any goroutine may read it while the list goes on.
type Frozen[T any] [][]T

// Freeze shares the items, which the list copies a chunk at a time before it changes them.
// Readers may call it at the same time.
func (l *List[T]) Freeze() Frozen[T] {
	if l.length == 0 {
		return nil
	}
	frozen := make(Frozen[T], len(l.chunks))
	for at, c := range l.chunks {
		c.frozen.Store(true)
		frozen[at] = c.live()
	}
	return frozen
}

// FreezePart is Freeze for at most n items, after the first few.
func (l *List[T]) FreezePart(skip, n int) (frozen Frozen[T]) {
	for at := 0; at < len(l.chunks) && n > 0; at++ {
		c := l.chunks[at]
		if skip >= c.len() {
			skip -= c.len()
			continue
		}
		part := c.live()[skip:min(skip+n, c.len())]
		c.frozen.Store(true)
		frozen = append(frozen, part)
		skip, n = 0, n-len(part)
	}
	return frozen
}

// All yields the items in order.
func (f Frozen[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, items := range f {
			for _, item := range items {
				if !yield(item) {
					return
				}
			}
		}
	}
}
