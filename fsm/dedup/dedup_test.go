package dedup

import (
	"fmt"
	"testing"

	"warren/fsm/footprint/heaptest"
)

func TestAnIDThatIsTakenAgainOutlivesItsFirstEntry(t *testing.T) {
	var c Cache
	c.Add(ID{1}, 10)
	c.Add(ID{2}, 20)
	c.Add(ID{1}, 30)
	c.DropOldest()
	c.DropOldest()
	if !c.TakenAfter(ID{1}, 29) || c.TakenAfter(ID{2}, 0) || c.Oldest() != 30 {
		t.Errorf("%d are left, from %d", c.Len(), c.Oldest())
	}
}

func TestACacheCostsWhatItTakes(t *testing.T) {
	for _, c := range []struct{ peak, passed, length int }{
		{1, 0, 1}, {15, 0, 10}, {113, 0, 76}, {225, 0, 151}, {897, 0, 600}, {800, 50_000, 800}, {800, 50_000, 540},
		{50_000, 0, 50_000}, {59_000, 0, 59_000}, {50_000, 300_000, 50_000}, {50_000, 300_000, 35_000}, {100_000, 0, 5000},
	} {
		heaptest.Check(t, fmt.Sprintf("%+v", c), 1+20_000/(c.peak+c.passed/10), 2.5, func() (any, int64) {
			cache := new(Cache)
			for i := range c.peak + c.passed {
				if cache.Len() == c.peak {
					cache.DropOldest()
				}
				cache.Add(ID{uint64(i)}, int64(i))
			}
			for cache.Len() > c.length {
				cache.DropOldest()
			}
			return cache, CacheMemory + EntryMemory*int64(cache.Len())
		})
	}
}
