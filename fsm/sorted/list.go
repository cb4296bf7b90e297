// Package sorted has the ordered collections that the state machine is built of.
//
// Their order follows from their contents alone, so replicas walk them alike, and a List can be
// frozen for a snapshot without copying its items.
package sorted

import (
	"iter"
	"slices"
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
	chunks []*chunk[T] // None is empty, unless it is the only one.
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
	if c == nil || len(c.items) == cap(c.items) {
		c = l.grow()
	}
	c.items = c.items[:len(c.items)+1]
	l.length++
	return &c.items[len(c.items)-1]
}

// grow returns a last chunk that has room.
func (l *List[T]) grow() *chunk[T] {
	last := len(l.chunks) - 1
	if last >= 0 && cap(l.chunks[last].items) < maxChunk {
		return l.relocate(last, 2*l.chunks[last].len())
	}
	if l.pool == nil {
		l.pool = poolOf[T]()
	}
	l.chunks = append(l.chunks, l.pool.get(l.length))
	return l.chunks[last+1]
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
}

// balance evens out a chunk and the next, if that leaves room worth the copying in both. Inserts
// at random places would otherwise leave chunks little more than half full.
func (l *List[T]) balance(at int) bool {
	if at < 0 || at+1 >= len(l.chunks) {
		return false
	}
	total := l.chunks[at].len() + l.chunks[at+1].len()
	if total > 2*maxChunk-maxChunk/16 {
		return false
	}
	left, right := l.pool.get(total/2), l.pool.get(total-total/2)
	for _, c := range l.chunks[at : at+2] {
		n := min(c.len(), total/2-left.len())
		left.items, right.items = append(left.items, c.live()[:n]...), append(right.items, c.live()[n:]...)
		l.pool.put(c)
	}
	l.chunks[at], l.chunks[at+1] = left, right
	return true
}

// split cuts a full chunk in two.
func (l *List[T]) split(at, cut int) {
	left := l.writable(at, 0)
	right := l.pool.get(maxChunk - cut)
	right.items = append(right.items, left.items[cut:]...)
	clear(left.items[cut:])
	left.items = left.items[:cut]
	l.chunks = slices.Insert(l.chunks, at+1, right)
}

// DropFirst removes the first item of a list that has one.
func (l *List[T]) DropFirst() {
	c := l.chunks[0]
	if !c.frozen {
		var zero T
		c.items[c.head] = zero
	}
	c.head++
	l.length--
	if c.head == len(c.items) {
		l.dropChunk(0)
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
	} else if !l.merge(at) {
		l.merge(at - 1)
	}
	return item, true
}

// merge joins a chunk and the next if both are sparse, so that memory follows the length.
func (l *List[T]) merge(at int) bool {
	if at < 0 || at+1 >= len(l.chunks) || l.chunks[at].len()+l.chunks[at+1].len() > maxChunk/2 {
		return false
	}
	next := l.chunks[at+1].live()
	c := l.relocate(at, l.chunks[at].len()+len(next))
	c.items = append(c.items, next...)
	l.dropChunk(at + 1)
	return true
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

// writable returns a chunk that no snapshot shares, with room for more items.
func (l *List[T]) writable(at, more int) *chunk[T] {
	if c := l.chunks[at]; !c.frozen && c.len()+more <= cap(c.items) {
		return c
	}
	return l.relocate(at, l.chunks[at].len()+more)
}

func (l *List[T]) relocate(at, capacity int) *chunk[T] {
	old, c := l.chunks[at], l.pool.get(capacity)
	c.items = append(c.items, old.live()...)
	l.chunks[at] = c
	l.pool.put(old)
	return c
}

func (l *List[T]) dropChunk(at int) {
	c := l.chunks[at]
	if len(l.chunks) == 1 && cap(c.items) == minChunk && !c.frozen {
		c.items, c.head = c.items[:0], 0 // Kept: a list that has just emptied will soon be used again.
		return
	}
	l.pool.put(c)
	if at == 0 && len(l.chunks) > maxChunk {
		l.chunks[0] = nil
		l.chunks = l.chunks[1:]
		return
	}
	l.chunks = slices.Delete(l.chunks, at, at+1)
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
func (l *List[T]) Freeze() Frozen[T] {
	if l.length == 0 {
		return nil
	}
	frozen := make(Frozen[T], len(l.chunks))
	for at, c := range l.chunks {
		c.frozen = true
		frozen[at] = c.live()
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
