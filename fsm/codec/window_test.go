package codec

import (
	"io"
	"slices"
	"testing"

	"warren/fsm/sorted"
)

type number int

func (n number) Before(other number) bool { return n < other }

// tree has lists on both sides of its branches, and numbers all that it holds differently.
type tree struct {
	id            number
	before, after sorted.List[number]
	branches      sorted.Map[number, *tree]
}

func grow(depth int, last *number) *tree {
	next := func() number { *last++; return *last }
	t := &tree{id: next()}
	for range int(t.id) % 4 * 100 {
		t.before.Append(next())
	}
	for range depth {
		branch := grow(depth-1, last)
		t.branches.Put(branch.id, branch)
	}
	for range int(t.id) % 3 {
		t.after.Append(next())
	}
	return t
}

// look returns the objects and the items of lists that a window takes, and where it ends.
func look(t *testing.T, root *tree, from Position, room int) (objects, items []number, next Position) {
	c := NewWindow(from, room)
	note := func(_ *Coder, n *number, _ *struct{}) { items = append(items, *n) }
	var code func(*tree)
	code = func(t *tree) {
		objects = append(objects, t.id)
		List(c, &t.before, note)
		Each(c, Within(c, &t.branches), code)
		List(c, &t.after, note)
	}
	code(root)
	if err := c.Flush(io.Discard); err != nil {
		t.Fatal(err)
	}
	return objects, items, c.Next()
}

func TestWindowsHoldEveryItemOnceAndKeepToTheirRoom(t *testing.T) {
	const depth = 3
	var last number
	root := grow(depth, &last)
	for _, room := range []int{0, 1, 7, objectCost, 100, 257, 1000, 1 << 20} {
		var all []number
		seen := map[number]bool{}
		for from, more := Position(nil), true; more; more = len(from) > 0 {
			objects, items, next := look(t, root, from, room)
			if cost := len(items) + objectCost*(len(objects)-depth-1); cost > max(room, 1) {
				t.Fatalf("a window with room for %d took %d", room, cost)
			}
			if len(next) > 0 && slices.Compare(next, from) <= 0 {
				t.Fatalf("a window with room for %d went from %v to %v", room, from, next)
			}
			for _, id := range objects {
				if !seen[id] {
					seen[id], all = true, append(all, id)
				}
			}
			all, from = append(all, items...), next
		}
		slices.Sort(all)
		if got := len(all); got != int(last) || len(slices.Compact(all)) != got {
			t.Errorf("windows with room for %d held %d things, %d of them different; want %d", room, got, len(slices.Compact(all)), last)
		}
	}
}

// The state changes between windows, so a position may lead to what is gone.
func TestAWindowGoesOnFromAPositionThatIsGone(t *testing.T) {
	var last number
	root := grow(1, &last)
	for _, from := range []Position{{0, 999}, {1, 999}, {1, 1 << 63, 0, 0}, {1, 0, 9, 0}, {1, 0, 0, 999, 5, 5}, {1}} {
		if _, items, next := look(t, root, from, 1<<20); !slices.Contains(items, last) || len(next) > 0 {
			t.Errorf("the window from %v lacks the last item, or ends at %v", from, next)
		}
	}
}
