package sorted

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"

	"warren/fsm/footprint/heaptest"
)

type padded[P any] struct {
	key int
	_   P
}

func (a padded[P]) Before(b padded[P]) bool { return a.key < b.key }

// histories are ways for a list to come by a length.
func histories[P any]() map[string]func(l *List[padded[P]], length int) {
	type list = List[padded[P]]
	random := rand.New(rand.NewPCG(1, 2))
	fill := func(l *list, length int) {
		for key := range length {
			l.Append(padded[P]{key: key})
		}
	}
	return map[string]func(*list, int){
		"filled": fill,
		"drained": func(l *list, length int) {
			for fill(l, 3*length+300); l.Len() > length; {
				l.DropFirst()
			}
		},
		"inserted at random": func(l *list, length int) {
			for range length {
				l.Insert(padded[P]{key: random.Int()})
			}
		},
		"thinned at random": func(l *list, length int) {
			fill(l, 2*length+300)
			for _, key := range random.Perm(l.Len())[length:] {
				l.Remove(padded[P]{key: key})
			}
		},
		"thinned at the end, and then drained": func(l *list, length int) {
			fill(l, 4*length)
			for key := 2 * length; key < 4*length; key += 2 {
				l.Remove(padded[P]{key: key})
			}
			for l.Len() > length {
				l.DropFirst()
			}
		},
	}
}

func checkLists[P any](t *testing.T, history string, length int, most float64) {
	size, build := int64(reflect.TypeFor[padded[P]]().Size()), histories[P]()[history]
	name := fmt.Sprintf("%d items of %d bytes, %s", length, size, history)
	heaptest.Check(t, name, 1+20_000/(length+50), most, func() (any, int64) {
		l := new(List[padded[P]])
		build(l, length)
		return l, 48 + Memory(int64(length), size)
	})
}

func TestListsCostWhatTheyTake(t *testing.T) {
	for history := range histories[int]() {
		checkLists[[3]int](t, history, 50_000, 1.25)
		for _, length := range []int{1, 15, 63, 128, 1000} {
			checkLists[[3]*int](t, history, length, 4.7)
		}
	}
	checkLists[[3]int](t, "drained", 0, 4.7)
	for _, length := range []int{3, 15, 31, 63, 20_000} {
		checkLists[*int](t, "thinned at random", length, 4.7)
		checkLists[[4]*int](t, "thinned at random", length, 4.7)
		checkLists[[6]*int](t, "thinned at random", length, 4.7)
	}
}

func TestTheSliceOfChunksShrinks(t *testing.T) {
	var list List[item]
	for _, length := range []int{300 * maxChunk, 0} {
		used := heaptest.Measure(func() any {
			for range 8000 * maxChunk {
				list.Append(item{})
			}
			for list.Len() > length {
				list.DropFirst()
			}
			return nil
		})
		if spare := used - int64(16*list.room()+64*len(list.chunks)); spare > 32<<10 || cap(list.chunks) > 4*len(list.chunks)+keptChunks {
			t.Errorf("%d chunks keep %d bytes more, and room for %d", len(list.chunks), spare, cap(list.chunks))
		}
	}
}

func TestMapsCostWhatTheyTake(t *testing.T) {
	keys := make([]string, 60_000)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	for _, c := range []struct{ peak, length int }{
		{1, 1}, {9, 9}, {15, 10}, {113, 76}, {897, 600}, {60_000, 60_000}, {60_000, 40_500}, {60_000, 3000}, {1000, 0},
	} {
		heaptest.Check(t, fmt.Sprintf("%+v", c), 1+20_000/c.peak, 3, func() (any, int64) {
			m := new(Map[string, *int])
			for _, key := range keys[:c.peak] {
				m.Put(key, nil)
			}
			for _, key := range keys[c.length:c.peak] {
				m.Delete(key)
			}
			return m, MapMemory + MapEntryMemory*int64(m.Len())
		})
	}
}

// BenchmarkSwing fills a queue and empties it.
func BenchmarkSwing(b *testing.B) {
	for _, length := range []int{1, 10, 100, 500, 2000} {
		b.Run(strconv.Itoa(length), func(b *testing.B) {
			var list List[padded[[3]int]]
			b.ReportAllocs()
			for b.Loop() {
				for range length {
					list.Extend()
				}
				for range length {
					list.DropFirst()
				}
			}
		})
	}
}
