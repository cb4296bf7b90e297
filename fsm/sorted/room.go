package sorted

import "slices"

const (
	// window is how many neighbours give up a chunk between them. At the fill that roomFor allows,
	// that still leaves each some room for inserts.
	window = 16
	// keptChunks is the capacity up to which the slice of chunks is not worth shrinking.
	keptChunks = 8
)

// roomFor returns how many items a list of a length may have room for, whatever its history.
func roomFor(length int) int { return min(4*length+minChunk, length+length/7+3*maxChunk) }

// Memory is the most that a List of items of up to 64 bytes takes, beyond the List itself: some
// four times the items while it is short, and from 256 items 8/7 of them and three chunks. With
// no items it is what an emptied list keeps, a chunk for three. One never used takes nothing.
func Memory(items, itemBytes int64) int64 {
	const fixed, mostRounding = 8*keptChunks + 48, 1024
	chunks := int64(roomFor(int(items))) * (itemBytes + 1) // The odd byte pays for headers and pointers.
	return fixed + chunks + min(chunks/8, mostRounding)
}

// grow returns a last chunk that has room.
func (l *List[T]) grow() *chunk[T] {
	if l.pool == nil {
		l.pool = poolOf[T]()
	}
	if l.length <= maxChunk/2 {
		return l.gather(2 * l.length)
	}
	if (len(l.chunks)+1)*maxChunk > roomFor(l.length) {
		l.compact(len(l.chunks) - 1)
	}
	c := l.pool.get(maxChunk)
	l.chunks = append(l.chunks, c)
	return c
}

// gather moves all items into one chunk.
func (l *List[T]) gather(capacity int) *chunk[T] {
	c := l.pool.get(capacity)
	for _, old := range l.chunks {
		c.items = append(c.items, old.live()...)
		l.pool.put(old)
	}
	clear(l.chunks)
	l.chunks = append(l.chunks[:0], c)
	return c
}

// trim keeps the list within roomFor after a change at a chunk.
func (l *List[T]) trim(at int) {
	if len(l.chunks) > 0 && len(l.chunks)*cap(l.chunks[0].items) > roomFor(l.length) {
		l.compact(at)
	}
}

// compact gives up room, of which the list has too much. It looks near a chunk first.
func (l *List[T]) compact(near int) {
	if l.length <= maxChunk {
		l.gather(l.length)
		return
	}
	// A list with an eighth to spare has that much in some window too.
	windows := (len(l.chunks) + window - 1) / window
	for i := range windows {
		to := min(((near/window+i)%windows+1)*window, len(l.chunks))
		from := max(to-window, 0)
		if items := l.count(from, to); items <= (to-from-2)*maxChunk || windows == 1 {
			l.spread(from, to, items, to-from-1)
			return
		}
	}
}

func (l *List[T]) count(from, to int) (items int) {
	for _, c := range l.chunks[from:to] {
		items += c.len()
	}
	return items
}

// spread replaces a run of chunks with others that share its items evenly.
func (l *List[T]) spread(from, to, items, chunks int) {
	even := make([]*chunk[T], 0, window)
	share := 0 // What the last of them still lacks.
	for _, old := range l.chunks[from:to] {
		for rest := old.live(); len(rest) > 0; {
			if share == 0 {
				share = max(items/(chunks-len(even)), 1)
				items -= share
				even = append(even, l.pool.get(maxChunk))
			}
			c, n := even[len(even)-1], min(share, len(rest))
			c.items, rest, share = append(c.items, rest[:n]...), rest[n:], share-n
		}
		l.pool.put(old)
	}
	l.replace(from, to, even...)
}

// balance evens out a chunk and the next, if that leaves room worth the copying in both. Inserts
// at random places would otherwise leave chunks little more than half full.
func (l *List[T]) balance(at int) bool {
	if at < 0 || at+1 >= len(l.chunks) {
		return false
	}
	items := l.count(at, at+2)
	if items > 2*maxChunk-maxChunk/16 {
		return false
	}
	l.spread(at, at+2, items, 2)
	return true
}

// split cuts a full chunk in two.
func (l *List[T]) split(at, cut int) {
	left, right := l.writable(at, 0), l.pool.get(maxChunk)
	right.items = append(right.items, left.items[cut:]...)
	clear(left.items[cut:])
	left.items = left.items[:cut]
	l.chunks = slices.Insert(l.chunks, at+1, right)
}

// writable returns a chunk that no snapshot shares, with room for more items.
func (l *List[T]) writable(at, more int) *chunk[T] {
	old := l.chunks[at]
	if !old.frozen.Load() && old.len()+more <= cap(old.items) {
		return old
	}
	c := l.pool.get(max(old.len()+more, cap(old.items)))
	c.items = append(c.items, old.live()...)
	l.chunks[at] = c
	l.pool.put(old)
	return c
}

func (l *List[T]) dropChunk(at int) {
	c := l.chunks[at]
	if cap(c.items) == minChunk && !c.frozen.Load() {
		c.items, c.head = c.items[:0], 0 // Kept: a list that has just emptied will soon be used again.
		return
	}
	l.pool.put(c)
	if at > 0 || len(l.chunks) <= maxChunk {
		l.replace(at, at+1)
		return
	}
	l.chunks[0] = nil
	l.chunks = l.chunks[1:]
	if room := cap(l.chunks); room&(room-1) == 0 { // Now and then, let go of the part that is cut off.
		l.chunks = append(make([]*chunk[T], 0, room), l.chunks...)
	}
}

// replace exchanges a run of chunks for no more than it has.
func (l *List[T]) replace(from, to int, chunks ...*chunk[T]) {
	l.chunks = slices.Delete(l.chunks, from+copy(l.chunks[from:to], chunks), to)
	if room := cap(l.chunks); room > keptChunks && len(l.chunks) <= room/4 {
		l.chunks = append(make([]*chunk[T], 0, max(2*len(l.chunks), keptChunks)), l.chunks...)
	}
}
