// Package resources watches the node's memory and disk, and says when publishers must wait.
package resources

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shirou/gopsutil/v4/disk"

	"warren/cluster/wake"
	"warren/fsm"
)

const (
	checkInterval = 250 * time.Millisecond

	// Past the first share, the heap is larger than the machine's account explains, and the budget
	// is lowered until it would stay under the second.
	watchedHeapPercent, mostHeapPercent = 60, 70
	// A cluster of format 1 has no budget. Past these shares of live memory it blocks publishers, and
	// then stops whatever else may be growing.
	memoryAlarmPercent, outOfMemoryPercent = 40, 50

	// An alarm clears only this far inside its limit, so that it does not flap.
	clearMarginPercent = 5
)

// Usage is one reading. Sizes are in bytes. Where there is a budget, the replica puts its figures
// in place of those that the memory alarm goes by.
type Usage struct {
	Memory      uint64 // Held from the operating system.
	MemoryLive  uint64 // What the alarm goes by: the part that is not garbage.
	MemoryLimit uint64 // The alarm's threshold.
	MemoryAlarm bool
	OutOfMemory bool

	DiskFree      uint64
	DiskFreeLimit uint64
	DiskAlarm     bool
}

// ShortOfDisk reports whether the free space is near enough to its limit for garbage to matter.
func (u Usage) ShortOfDisk() bool {
	const garbageBytes = 512 << 20 // More than gathers between snapshots.
	return u.DiskFree < u.DiskFreeLimit+garbageBytes
}

// Monitor keeps a recent Usage.
type Monitor struct {
	dataDir string
	limits  Limits
	reading sync.Mutex
	usage   atomic.Pointer[Usage]

	// Only a collection tells how much is live, and a queue can grow a lot before the next check.
	collected wake.Signal
}

// NewMonitor takes a first reading, and tunes the process's collector to the memory budget.
func NewMonitor(dataDir string, limits Limits) (*Monitor, error) {
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), limits.ceiling()))
	m := &Monitor{dataDir: dataDir, limits: limits, collected: wake.New()}
	paceCollector()
	afterEachCollection(func() {
		paceCollector()
		m.collected.Raise()
	})
	m.usage.Store(new(Usage))
	return m, m.read()
}

// Usage returns the latest reading.
func (m *Monitor) Usage() Usage { return *m.usage.Load() }

// Refresh takes a reading that counts all memory in use, at the cost of a collection.
func (m *Monitor) Refresh() error {
	runtime.GC()
	return m.read()
}

// StateRoom returns how much memory the state may take, and how much for now, given what the
// machine has charged for it.
func (m *Monitor) StateRoom(account int64) (most, now int64) {
	most, live := m.limits.State(), int64(m.Usage().MemoryLive)
	if live <= m.limits.share(watchedHeapPercent) {
		return most, most
	}
	return most, min(max(account+m.limits.share(mostHeapPercent)-live, most/4), most)
}

// Run calls report after each reading, until ctx ends. It returns whether memory holds anyone up.
func (m *Monitor) Run(ctx context.Context, report func() (pressed bool)) error {
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	var idle idleReleaser
	for ticks, pressed := 0, false; ; {
		select {
		case <-ticker.C:
			if ticks++; pressed && ticks%4 == 0 {
				runtime.GC() // With publishers blocked, nothing else may show that memory has been freed.
			}
			idle.check()
		case <-m.collected:
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := m.read(); err != nil {
			return err
		}
		pressed = report()
	}
}

func (m *Monitor) read() error {
	m.reading.Lock()
	defer m.reading.Unlock()
	space, err := disk.Usage(m.dataDir)
	if err != nil {
		return fmt.Errorf("read the free space of %s: %w", m.dataDir, err)
	}
	before, memory := m.Usage(), readMemory()
	now := Usage{
		Memory:        memory.held,
		MemoryLive:    memory.live,
		MemoryLimit:   m.limits.Memory / 100 * memoryAlarmPercent,
		DiskFree:      space.Free,
		DiskFreeLimit: m.limits.DiskFree,
	}
	now.MemoryAlarm = exceeds(now.MemoryLive, now.MemoryLimit, before.MemoryAlarm)
	now.OutOfMemory = exceeds(now.MemoryLive, m.limits.Memory/100*outOfMemoryPercent, before.OutOfMemory)
	now.DiskAlarm = exceeds(now.DiskFreeLimit, now.DiskFree, before.DiskAlarm)
	m.usage.Store(&now)
	return nil
}

func exceeds(amount, limit uint64, didBefore bool) bool {
	if didBefore {
		amount += amount / 100 * clearMarginPercent
	}
	return amount > limit
}

// Alarm returns why all publishers must wait, or "". It uses RabbitMQ's words where it has any,
// since clients see them in connection.blocked.
func (u Usage) Alarm() string {
	switch {
	case u.OutOfMemory:
		return fsm.OutOfMemory
	case u.MemoryAlarm && u.DiskAlarm:
		return "low on disk & memory"
	case u.MemoryAlarm:
		return fsm.LowOnMemory
	case u.DiskAlarm:
		return fsm.LowOnDisk
	}
	return ""
}
