package sorted

import (
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
)

// Chunks come in sizes that double, so that a short list is small. Each is one item short of a
// power of two, which leaves room for the allocator's header.
const (
	minChunk = 3
	maxChunk = 255
	sizes    = 7
)

// chunk is a run of a list's items.
type chunk[T any] struct {
	items  []T         // The spare capacity is zero.
	head   int         // The items before it are gone.
	frozen atomic.Bool // A snapshot or a listing reads the items: they may be added to, but not changed.
}

func (c *chunk[T]) live() []T  { return c.items[c.head:] }
func (c *chunk[T]) len() int   { return len(c.items) - c.head }
func (c *chunk[T]) full() bool { return len(c.items) == cap(c.items) }
func (c *chunk[T]) last() T    { return c.items[len(c.items)-1] }

// insert needs room at one end, and moves the shorter side if both have some.
func (c *chunk[T]) insert(i int, item T) {
	if c.head > 0 && (i < c.len()/2 || c.full()) {
		copy(c.items[c.head-1:], c.live()[:i])
		c.head--
		c.live()[i] = item
		return
	}
	c.items = slices.Insert(c.items, c.head+i, item)
}

func (c *chunk[T]) remove(i int) T {
	live := c.live()
	item := live[i]
	if i < len(live)/2 {
		copy(live[1:], live[:i])
		clear(live[:1])
		c.head++
	} else {
		c.items = slices.Delete(c.items, c.head+i, c.head+i+1)
	}
	return item
}

// pool recycles the chunks of one item type, so that items passing through allocate nothing.
type pool[T any] [sizes]sync.Pool

var pools sync.Map // From item type to *pool.

func poolOf[T any]() *pool[T] {
	p, ok := pools.Load(reflect.TypeFor[T]())
	if !ok {
		p, _ = pools.LoadOrStore(reflect.TypeFor[T](), new(pool[T]))
	}
	return p.(*pool[T])
}

// sizeFor returns the smallest size that holds n items, or else the largest.
func sizeFor(n int) (size, capacity int) {
	for capacity = minChunk; capacity < min(n, maxChunk); capacity = 2*capacity + 1 {
		size++
	}
	return size, capacity
}

func (p *pool[T]) get(n int) *chunk[T] {
	size, capacity := sizeFor(n)
	if c, ok := p[size].Get().(*chunk[T]); ok {
		return c
	}
	return &chunk[T]{items: make([]T, 0, capacity)}
}

func (p *pool[T]) put(c *chunk[T]) {
	if c.frozen.Load() {
		return
	}
	clear(c.live())
	c.items, c.head = c.items[:0], 0
	size, _ := sizeFor(cap(c.items))
	p[size].Put(c)
}
