// Package heaptest checks costs against the real heap. Its callers must not run in parallel.
package heaptest

import (
	"runtime"
	"testing"
)

// Measure returns how much of the heap stays in use for what build returns.
func Measure(build func() any) int64 {
	before := InUse()
	kept := build()
	defer runtime.KeepAlive(kept)
	defer runtime.KeepAlive(build)
	return InUse() - before
}

// InUse returns the size of all that can be reached.
func InUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The first only moves what the pools hold aside.
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// Check builds copies of something, and fails unless the cost that build gives for each is at
// least what it takes, and at most so many times that.
func Check(t *testing.T, name string, copies int, most float64, build func() (kept any, cost int64)) {
	t.Helper()
	const noise = 16 << 10 // What the runtime allocates or frees meanwhile.
	var cost int64
	all := make([]any, copies)
	used := Measure(func() any {
		for i := range all {
			kept, one := build()
			all[i], cost = kept, cost+one
		}
		return nil
	})
	ratio := float64(cost) / float64(used)
	t.Logf("%s: takes %d bytes and costs %.2f times that", name, used/int64(copies), ratio)
	if cost < used-noise || float64(cost) > most*float64(used+noise) {
		t.Errorf("%s: the cost is not 1 to %v times what it takes", name, most)
	}
}
