package codec

import (
	"iter"
	"slices"

	"warren/fsm/sorted"
)

// objectCost is what an object takes of a window's room, beside its bytes. An item of a list
// takes one.
const objectCost = 64

// Position is a place in the nested collections that a Coder is given. For each level it has two
// numbers: which of the enclosing object's collections, and which item in that. The empty Position
// is the start, and follows the end.
type Position []uint64

// window passes a stretch of the items of all collections, in the order in which they are coded.
type window struct {
	ahead Position // What is left of the way to the first item.
	at    Position // Of the object being coded.
	seen  uint64   // How many collections that object has had.

	room    int
	begun   bool
	charged int      // How many of the Coder's bytes have been paid for.
	next    Position // Set once the room is used up.
}

// NewWindow returns a writer that leaves out the items before a position, and those for which it
// then has no room. Whatever is in no collection, or encloses an item, is always written. Its
// output cannot be read back.
func NewWindow(from Position, room int) *Coder {
	return &Coder{window: &window{ahead: from, room: room}}
}

// Windowed reports whether the Coder leaves items out.
func (c *Coder) Windowed() bool { return c.window != nil }

// Next returns where a window has ended. Over an unchanged state, windows that each start there
// hold every item.
func (c *Coder) Next() Position { return c.window.next }

// Collection is a sorted.List or a sorted.Map.
type Collection[T any] interface {
	Len() int
	Skip(n int) iter.Seq[T]
}

// Within yields the objects that a Coder takes: all, unless it is a window. Each must be coded
// before the next is asked for.
func Within[T any](c *Coder, objects Collection[T]) iter.Seq[T] {
	w := c.window
	if w == nil {
		return objects.Skip(0)
	}
	return func(yield func(T) bool) {
		length := objects.Len()
		Int(c, &length)
		collection, i := w.open(length)
		if i == length {
			return
		}
		outer := w.at
		defer func() { w.at, w.seen = outer, collection+1 }()
		for object := range objects.Skip(i) {
			if len(w.ahead) == 0 && w.take(c, 1, objectCost) == 0 {
				w.end(outer, collection, i)
				return
			}
			w.at, w.seen = append(w.at[:len(outer)], collection, uint64(i)), 0
			if !yield(object) || w.next != nil {
				return
			}
			w.ahead = nil // If some was left, it led to something that is gone.
			i++
		}
	}
}

// freeze shares the items of a list that a Coder takes.
func freeze[T sorted.Item[T]](c *Coder, l *sorted.List[T]) sorted.Frozen[T] {
	w := c.window
	if w == nil {
		return l.Freeze()
	}
	collection, first := w.open(l.Len())
	if first == l.Len() {
		return nil
	}
	w.ahead = nil
	taken := w.take(c, l.Len()-first, 1)
	if first+taken < l.Len() {
		w.end(w.at, collection, first+taken)
	}
	return l.FreezePart(first, taken)
}

// open numbers the next collection, and returns its first item in the window, or else its length.
func (w *window) open(length int) (collection uint64, first int) {
	collection = w.seen
	w.seen++
	switch {
	case w.next != nil, len(w.ahead) >= 2 && collection < w.ahead[0]:
		return collection, length
	case len(w.ahead) < 2 || collection > w.ahead[0]:
		w.ahead = nil
	case w.ahead[1] >= uint64(length):
		w.ahead, first = nil, length
	default:
		w.ahead, first = w.ahead[2:], int(w.ahead[1])
	}
	return collection, first
}

// take returns for how many of some items there is room. There always is for the very first.
func (w *window) take(c *Coder, items, cost int) int {
	if w.begun {
		w.room -= c.Size() - w.charged
	} else {
		w.room = max(w.room, cost)
	}
	w.begun, w.charged = true, c.Size()
	items = min(items, max(w.room, 0)/cost)
	w.room -= items * cost
	return items
}

func (w *window) end(outer Position, collection uint64, item int) {
	w.next = append(slices.Clone(outer), collection, uint64(item))
}
