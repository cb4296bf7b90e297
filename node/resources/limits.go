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

func (l Limits) share(percent uint64) int64 { return int64(l.Memory / 100 * percent) }
