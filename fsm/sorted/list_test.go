package sorted

import (
	"math/rand/v2"
	"slices"
	"sort"
	"testing"
)

type item struct{ key, serial int }

func (a item) Before(b item) bool { return a.key < b.key }

// TestListAgainstASlice grows and shrinks a list at random, while frozen copies must stay as they were.
func TestListAgainstASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var list List[item]
	var model, frozenModel []item
	var frozen Frozen[item]
	for step := range 40_000 {
		probe := item{random.IntN(3000), step}
		if step%7 == 0 {
			probe.key = step / 10
		}
		at := sort.Search(len(model), func(i int) bool { return model[i].key >= probe.key })
		present := at < len(model) && model[at].key == probe.key
		if got, ok := list.Seek(probe); ok != (at < len(model)) || ok && got != model[at] {
			t.Fatalf("step %d: Seek gave %v, %v", step, got, ok)
		}
		if got, ok := list.Find(probe); ok != present || ok && got != model[at] {
			t.Fatalf("step %d: Find gave %v, %v", step, got, ok)
		}
		switch growing := step/5000%2 == 0; {
		case len(model) == 0 || growing && random.IntN(5) > 0:
			list.Insert(probe)
			model = slices.Insert(model, sort.Search(len(model), func(i int) bool { return model[i].key > probe.key }), probe)
		case random.IntN(4) == 0 || at == len(model):
			if got := list.PopFirst(); got != model[0] {
				t.Fatalf("step %d: popped %v, want %v", step, got, model[0])
			}
			model = model[1:]
		default:
			if got, ok := list.Remove(model[at]); !ok || got != model[at] {
				t.Fatalf("step %d: removed %v, want %v", step, got, model[at])
			}
			model = slices.Delete(model, at, at+1)
		}
		if room := list.room(); room > roomFor(list.Len()) {
			t.Fatalf("step %d: room for %d is kept for %d items", step, room, list.Len())
		}
		if step%211 != 0 {
			continue
		}
		for _, c := range list.chunks {
			if slices.ContainsFunc(c.items[len(c.items):cap(c.items)], func(spare item) bool { return spare != item{} }) {
				t.Fatalf("step %d: Extend would not give a zero item", step)
			}
		}
		skip := random.IntN(len(model) + 1)
		if list.Len() != len(model) || !slices.Equal(list.AppendTo(nil), model) || !slices.Equal(slices.Collect(list.Skip(skip)), model[skip:]) {
			t.Fatalf("step %d: the list differs", step)
		}
		at = sort.Search(len(model), func(i int) bool { return model[i].key >= probe.key })
		if !slices.Equal(slices.Collect(list.From(probe)), model[at:]) {
			t.Fatalf("step %d: From differs", step)
		}
		if !slices.Equal(slices.Collect(frozen.All()), frozenModel) {
			t.Fatalf("step %d: a frozen copy has changed", step)
		}
		frozen, frozenModel = list.Freeze(), slices.Clone(model)
	}
}

func (l *List[T]) room() (total int) {
	for _, c := range l.chunks {
		total += cap(c.items)
	}
	return total
}

func TestMapIsWalkedByKey(t *testing.T) {
	var m Map[string, int]
	for i, key := range []string{"c", "a", "b", "a", "d"} {
		m.Put(key, i)
	}
	m.Delete("d")
	m.Delete("missing")
	if got := m.Values(); !slices.Equal(got, []int{3, 2, 0}) || m.Get("a") != 3 || GetBytes(&m, []byte("b")) != 2 {
		t.Fatalf("got %v", got)
	}
}

func TestAWalkOfAMapCanBeResumed(t *testing.T) {
	var m Map[int, int]
	_, hasFirst := m.First()
	if _, hasNext := m.After(0); hasFirst || hasNext || len(slices.Collect(m.From(0))) > 0 {
		t.Fatal("an empty map has a value")
	}
	for key := 2; key <= 2000; key += 2 {
		m.Put(key, key)
	}
	if first, _ := m.First(); first != 2 {
		t.Errorf("the first is %d", first)
	}
	for key := range 2002 {
		if got, ok := m.After(key); ok != (key < 2000) || ok && got != key/2*2+2 {
			t.Fatalf("after %d: got %d, %v", key, got, ok)
		}
	}
	for key, want := range map[int][]int{1997: {1998, 2000}, 1998: {1998, 2000}, 2001: nil} {
		if got := slices.Collect(m.From(key)); !slices.Equal(got, want) {
			t.Errorf("from %d: got %v", key, got)
		}
	}
}
