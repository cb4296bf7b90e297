package routing

import "slices"

// scanLimit is the size up to which scanning beats hashing.
const scanLimit = 16

// Set remembers what a walk has visited, in order. The zero Set is empty.
type Set[T comparable] struct {
	Items []T
	index map[T]struct{} // Of Items, once they pass scanLimit.
}

// Add appends an item that is not there yet.
func (s *Set[T]) Add(item T) {
	if len(s.Items) < scanLimit {
		if !slices.Contains(s.Items, item) {
			s.Items = append(s.Items, item)
		}
		return
	}
	if s.index == nil {
		s.index = make(map[T]struct{})
	}
	for _, known := range s.Items[len(s.index):] {
		s.index[known] = struct{}{}
	}
	if _, ok := s.index[item]; !ok {
		s.Items = append(s.Items, item)
	}
}

// Reset empties the set, and keeps its memory unless that has grown large.
func (s *Set[T]) Reset() {
	if cap(s.Items) > keptItems {
		*s = Set[T]{}
		return
	}
	if len(s.index) > 0 {
		clear(s.index)
	}
	clear(s.Items)
	s.Items = s.Items[:0]
}
