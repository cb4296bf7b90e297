package resources

import (
	"fmt"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Limits are in bytes.
type Limits struct {
	Memory   uint64 // Zero until Complete sets it.
	DiskFree uint64
}

// Complete takes the cgroup's limit, or else the machine's memory, if none was given.
func (l *Limits) Complete() (err error) {
	if l.Memory != 0 {
		return nil
	}
	if l.Memory, err = memlimit.FromSystem(); err != nil {
		return fmt.Errorf("cannot tell the machine's memory; set --memory-limit: %w", err)
	}
	if cgroup, err := memlimit.FromCgroup(); err == nil && cgroup > 0 {
		l.Memory = min(l.Memory, cgroup)
	}
	return nil
}

// The memory is shared out in three. What is left is for the program itself, a snapshot that is
// being written, and garbage.

// State is the share of the replicated state.
func (l Limits) State() int64 { return l.share(50) }

// Log is the share of the log's caches, and of entries on their way between nodes.
func (l Limits) Log() int64 { return l.share(14) }

// InFlight is the share of what clients are sending or being sent.
func (l Limits) InFlight() int64 { return l.share(14) }

// ceiling is what the collector works harder rather than let Go's memory pass. That leaves out the
// program's code, which matters to a small node, and a large message can overshoot it.
func (l Limits) ceiling() int64 {
	const mostForCode = 16 << 20
	return l.share(85) - min(l.share(6), mostForCode)
}

func (l Limits) share(percent uint64) int64 { return int64(l.Memory / 100 * percent) }
