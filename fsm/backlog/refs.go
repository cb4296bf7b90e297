package backlog

import (
	"iter"
	"slices"

	"warren/fsm/sorted"
)

// Refs gathers the references that a snapshot holds, without copying them.
type Refs struct {
	lists  []func(yield func(Ref) bool) bool
	single []Ref
}

// Add adds one reference.
func (r *Refs) Add(ref Ref) { r.single = append(r.single, ref) }

// Note adds the reference of each item in a list.
func Note[T any](refs *Refs, items sorted.Frozen[T], ref func(T) Ref) {
	if len(items) == 0 {
		return
	}
	refs.lists = append(refs.lists, func(yield func(Ref) bool) bool {
		for item := range items.All() {
			if !yield(ref(item)) {
				return false
			}
		}
		return true
	})
}

// All yields a reference once for each place that holds it.
func (r *Refs) All() iter.Seq[Ref] {
	return func(yield func(Ref) bool) {
		for _, list := range r.lists {
			if !list(yield) {
				return
			}
		}
		slices.Values(r.single)(yield)
	}
}

func slotRef(s Slot) Ref { return s.Ref }
