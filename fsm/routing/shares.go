package routing

// share is a binding of a consistent hash, and the root of an AVL tree of them, in their order.
// Nil is the empty tree. A tree's shape depends on its history, and reaches no result.
type share[B Binding[B]] struct {
	binding B
	sides   [2]*share[B]
	total   uint64 // The weight of the whole tree.
	weight  uint32
	height  int32
}

// The sides of a share.
const (
	before = iota
	after
)

func (s *share[B]) buckets() uint64 {
	if s == nil {
		return 0
	}
	return s.total
}

func (s *share[B]) depth() int32 {
	if s == nil {
		return 0
	}
	return s.height
}

// owner returns the binding that has one of the tree's buckets.
func (s *share[B]) owner(bucket uint64) B {
	for {
		switch first := s.sides[before].buckets(); {
		case bucket < first:
			s = s.sides[before]
		case bucket < first+uint64(s.weight):
			return s.binding
		default:
			s, bucket = s.sides[after], bucket-first-uint64(s.weight)
		}
	}
}

func (s *share[B]) sideOf(b B) int {
	if b.Before(s.binding) {
		return before
	}
	return after
}

// with returns the new root, as do all that follow.
func (s *share[B]) with(added *share[B]) *share[B] {
	if s == nil {
		return added.summed()
	}
	side := s.sideOf(added.binding)
	s.sides[side] = s.sides[side].with(added)
	return s.balanced()
}

func (s *share[B]) without(b B) *share[B] {
	if side := s.sideOf(b); side == before || s.binding.Before(b) {
		s.sides[side] = s.sides[side].without(b)
		return s.balanced()
	}
	next := s.sides[after]
	if next == nil {
		return s.sides[before]
	}
	for next.sides[before] != nil {
		next = next.sides[before]
	}
	s.binding, s.weight = next.binding, next.weight
	s.sides[after] = s.sides[after].without(next.binding)
	return s.balanced()
}

func (s *share[B]) balanced() *share[B] {
	for side, tall := range s.sides {
		other := after - side
		if tall.depth() > s.sides[other].depth()+1 {
			if tall.sides[other].depth() > tall.sides[side].depth() {
				s.sides[side] = tall.raise(other)
			}
			return s.raise(side)
		}
	}
	return s.summed()
}

// raise rotates the tree, so that the share on one side becomes its root.
func (s *share[B]) raise(side int) *share[B] {
	root, other := s.sides[side], after-side
	s.sides[side] = root.sides[other]
	root.sides[other] = s.summed()
	return root.summed()
}

func (s *share[B]) summed() *share[B] {
	s.total = s.sides[before].buckets() + uint64(s.weight) + s.sides[after].buckets()
	s.height = 1 + max(s.sides[before].depth(), s.sides[after].depth())
	return s
}
