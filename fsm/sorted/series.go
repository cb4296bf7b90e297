package sorted

import (
	"cmp"
	"sort"
)

// Series is what some lists and maps held at one moment, one after the other. It shares the items
// of long ones, so that taking it is quick. The zero Series is empty.
type Series[T any] struct {
	runs   []run[T]
	copied []T
}

type run[T any] struct {
	end    int
	shared func(fromEnd int) T // Nil for items that are copied.
	copied int                 // Where those end.
}

// Len returns the number of items.
func (s *Series[T]) Len() int {
	if len(s.runs) == 0 {
		return 0
	}
	return s.runs[len(s.runs)-1].end
}

// At returns the item at an index.
func (s *Series[T]) At(i int) T {
	r := s.runs[sort.Search(len(s.runs), func(at int) bool { return s.runs[at].end > i })]
	if r.shared != nil {
		return r.shared(r.end - i)
	}
	return s.copied[r.copied-(r.end-i)]
}

// AddList appends the items of a list.
func AddList[T Item[T]](s *Series[T], l *List[T]) { add(s, l, func(item T) T { return item }) }

// AddMap appends the values of a map.
func AddMap[K cmp.Ordered, V any](s *Series[V], m *Map[K, V]) {
	add(s, &m.order, func(p pair[K, V]) V { return p.value })
}

func add[I Item[I], T any](s *Series[T], l *List[I], value func(I) T) {
	if l.Len() > maxChunk {
		for _, items := range l.Freeze() {
			s.runs = append(s.runs, run[T]{end: s.Len() + len(items), shared: func(fromEnd int) T { return value(items[len(items)-fromEnd]) }})
		}
		return
	}
	if l.Len() == 0 {
		return
	}
	if len(s.runs) == 0 || s.runs[len(s.runs)-1].shared != nil {
		s.runs = append(s.runs, run[T]{end: s.Len()})
	}
	for item := range l.All() {
		s.copied = append(s.copied, value(item))
	}
	last := &s.runs[len(s.runs)-1]
	last.end, last.copied = last.end+l.Len(), len(s.copied)
}
