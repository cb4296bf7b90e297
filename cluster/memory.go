package cluster

import "warren/cluster/storage"

const (
	// ampleMemory is the least Config.Memory at which the default sizes hold.
	ampleMemory = 256 << 20
	// leastMemory is where they stop shrinking.
	leastMemory = ampleMemory / 16
	// raftQueue is how many committed entries Raft hands over before they are applied.
	raftQueue = 128
)

// sizesFor returns the defaults, scaled down to fit a Config.Memory.
func sizesFor(memory int64) (tuning, storage.Options) {
	t := defaultTuning()
	if memory == 0 || memory >= ampleMemory {
		return t, storage.Options{}
	}
	memory = max(memory, leastMemory)
	scaled := func(size int) int { return int(int64(size) * memory / ampleMemory) }
	t.tight = true
	t.backlogBytes = int64(scaled(int(t.backlogBytes)))
	for _, size := range []*int{&t.socketBytes, &t.windowBytes, &t.appendBytes, &t.forwardBytes} {
		*size = scaled(*size)
	}
	return t, storage.Options{
		CacheBytes:   int64(scaled(storage.DefaultCacheBytes)),
		SortBytes:    memory / 32,
		OutlineBytes: t.backlogBytes / raftQueue,
	}
}
