package resources

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

type memory struct {
	held      uint64 // From the operating system.
	live      uint64 // Heap that survived the last collection, and stacks.
	liveHeap  uint64
	scanned   uint64 // Heap with pointers, stacks and globals: what a collection costs.
	allocated uint64 // Ever.
}

func readMemory() memory {
	samples := [...]metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/stacks:bytes"},
		{Name: "/gc/heap/live:bytes"},
		{Name: "/gc/scan/total:bytes"},
		{Name: "/gc/heap/allocs:bytes"},
	}
	metrics.Read(samples[:])
	value := func(i int) uint64 { return samples[i].Value.Uint64() }
	return memory{held: value(0) - value(1), live: value(2) + value(3), liveHeap: value(3), scanned: value(4), allocated: value(5)}
}

// minGarbage is how much may be allocated between collections however small the heap.
const minGarbage = 48 << 20

// afterEachCollection calls do for as long as the process runs.
func afterEachCollection(do func()) {
	// An object with no pointer might share its allocation with one that lives on.
	runtime.AddCleanup(new(*byte), func(struct{}) {
		afterEachCollection(do)
		do()
	}, struct{}{})
}

// paceCollector sets the collector's next target, unless GOGC is set. Go's
// default lets garbage grow as large as the live heap, which suits a broker badly: log entries
// turn a small heap over many times a second, and a backlog makes a large one that has no
// pointers and so is cheap to collect.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	m := readMemory()
	garbage := max(minGarbage, m.scanned+m.liveHeap/8)
	const goMinHeap = 4 << 20 // Go scales this floor by the same percentage.
	debug.SetGCPercent(int(100 * garbage / max(m.liveHeap, goMinHeap)))
}

// idleReleaser gives memory back once a burst of work is over, which Go would take minutes to do.
type idleReleaser struct {
	allocated   uint64 // At the last check.
	releasedAt  uint64 // What allocated was at the last release.
	quietChecks int
}

func (r *idleReleaser) check() {
	const (
		quietBytes   = 256 << 10 // Per check.
		worthwhile   = 8 << 20
		checksToWait = 4
	)
	now := readMemory().allocated
	if r.quietChecks++; now-r.allocated > quietBytes {
		r.quietChecks = 0
	}
	r.allocated = now
	if r.quietChecks >= checksToWait && now-r.releasedAt > worthwhile {
		r.releasedAt = now
		runtime.GC() // Pooled buffers survive one collection.
		debug.FreeOSMemory()
	}
}
