package sorted

import "testing"

func TestASeriesStaysAsItWasTaken(t *testing.T) {
	var series Series[int]
	next := 0
	for _, length := range []int{0, 3, 5, 1000, 1, 0, 300, 2000, 7} {
		var m Map[int, int]
		for range length {
			m.Put(next, next)
			next++
		}
		AddMap(&series, &m)
		for key := next - length; key < next; key += 2 {
			m.Delete(key)
			m.Put(-key, -1)
		}
	}
	if series.Len() != next {
		t.Fatalf("it has %d of %d items", series.Len(), next)
	}
	for i := range next {
		if got := series.At(i); got != i {
			t.Fatalf("item %d is %d", i, got)
		}
	}
}
