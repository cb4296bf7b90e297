package storage

import (
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

const (
	recentSlots = 1 << 14
	// entryOverhead is about what a cached entry costs beside its data.
	entryOverhead = 128
	// maxWindows keeps the search through all windows short.
	maxWindows = 64
)

// recentEntries holds the newest entries, up to limit bytes, but always the last one.
// Reading takes no lock.
type recentEntries struct {
	slots [recentSlots]atomic.Pointer[raft.Log]
	limit int64

	mu           sync.Mutex
	oldest, next uint64
	bytes        int64
}

func (c *recentEntries) get(index uint64) *raft.Log {
	if entry := c.slots[index%recentSlots].Load(); entry != nil && entry.Index == index {
		return entry
	}
	return nil
}

// add takes entries that follow the last one added, or any after clear.
func (c *recentEntries) add(entries []*raft.Log) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, entry := range entries {
		cost := int64(len(entry.Data)) + entryOverhead
		for c.oldest < c.next && (c.bytes+cost > c.limit || c.next-c.oldest == recentSlots) {
			c.evict()
		}
		if c.oldest == c.next {
			c.oldest = entry.Index
		}
		kept := *entry // The original lives inside one of Raft's futures.
		c.slots[entry.Index%recentSlots].Store(&kept)
		c.next, c.bytes = entry.Index+1, c.bytes+cost
	}
}

func (c *recentEntries) evict() {
	entry := c.slots[c.oldest%recentSlots].Swap(nil)
	c.bytes -= int64(len(entry.Data)) + entryOverhead
	c.oldest++
}

func (c *recentEntries) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.oldest < c.next {
		c.evict()
	}
}

// windowCache holds the windows read last, up to limit bytes, but always the newest one.
// Reading takes no lock.
type windowCache struct {
	newestFirst atomic.Pointer[[]*window]
	loads       atomic.Uint64
	limit       int64
	mu          sync.Mutex
}

func (c *windowCache) list() []*window {
	if windows := c.newestFirst.Load(); windows != nil {
		return *windows
	}
	return nil
}

func (c *windowCache) add(w *window) {
	c.mu.Lock()
	defer c.mu.Unlock()
	windows, bytes := []*window{w}, w.cost()
	for _, older := range c.list() {
		if bytes += older.cost(); bytes > c.limit || len(windows) == maxWindows {
			break
		}
		windows = append(windows, older)
	}
	c.newestFirst.Store(&windows)
	c.loads.Add(1)
}

func (c *windowCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.newestFirst.Store(nil)
}
