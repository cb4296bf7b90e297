// Package resources watches the node's memory and disk, and says when publishers must wait.
package resources

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/shirou/gopsutil/v4/disk"

	"warren/cluster/wake"
	"warren/fsm"
)

const (
	checkInterval = 250 * time.Millisecond

	// Live memory may take this share of the budget. The rest is for the collector, a snapshot,
	// and the second copy of the state that installing one needs.
	memoryAlarmPercent = 40
	// Past this share, something other than messages may be growing, and must be stopped too.
	outOfMemoryPercent = 50
	// The collector works harder rather than let the process pass this share.
	memoryCeilingPercent = 85

	// An alarm clears only this far inside its limit, so that it does not flap.
	clearMarginPercent = 5
)

// Usage is one reading. Sizes are in bytes.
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
	logger  *slog.Logger
	usage   atomic.Pointer[Usage]

	// Only a collection tells how much is live, and a queue can grow a lot before the next check.
	collected wake.Signal
}

// NewMonitor takes a first reading, and tunes the process's collector to the memory budget.
func NewMonitor(dataDir string, limits Limits, logger *slog.Logger) (*Monitor, error) {
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), int64(limits.Memory/100*memoryCeilingPercent)))
	m := &Monitor{dataDir: dataDir, limits: limits, logger: logger, collected: wake.New()}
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

// Run calls report after each reading, with the reason for an alarm or "", until ctx ends.
func (m *Monitor) Run(ctx context.Context, report func(alarm string)) error {
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	var idle idleReleaser
	for ticks := 0; ; {
		select {
		case <-ticker.C:
			if ticks++; m.Usage().MemoryAlarm && ticks%4 == 0 {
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
		report(m.Usage().alarm())
	}
}

func (m *Monitor) read() error {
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

	switch alarm := now.alarm(); {
	case alarm == before.alarm():
	case alarm == "":
		m.logger.Info("alarm cleared: this node no longer blocks publishers")
	default:
		m.logger.Warn("alarm: blocking publishers on all nodes", "reason", alarm,
			"memory", now.MemoryLive, "memory_limit", now.MemoryLimit, "disk_free", now.DiskFree, "disk_free_limit", now.DiskFreeLimit)
	}
	return nil
}

func exceeds(amount, limit uint64, didBefore bool) bool {
	if didBefore {
		amount += amount / 100 * clearMarginPercent
	}
	return amount > limit
}

// alarm uses RabbitMQ's words where it has any, since clients see them in connection.blocked.
func (u Usage) alarm() string {
	switch {
	case u.OutOfMemory:
		return fsm.OutOfMemory
	case u.MemoryAlarm && u.DiskAlarm:
		return "low on disk & memory"
	case u.MemoryAlarm:
		return "low on memory"
	case u.DiskAlarm:
		return "low on disk"
	}
	return ""
}
