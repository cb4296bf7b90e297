package fsm

import (
	"cmp"
	"slices"
)

// Usage is the state of the budget, in bytes.
type Usage struct {
	Memory int64 // What the state takes, by the machine's account.
	// PublishLimit is the account at which all publishers are blocked. Zero if no node has given its memory.
	PublishLimit int64
	Written      int64            // The count that commandpb.Resources speaks of.
	Voters       map[string]int64 // The memory that each has given, by node ID.
}

// Usage returns the state of the budget.
func (m *Machine) Usage() Usage {
	u := Usage{
		Memory:  m.standing() + m.account.ids + m.account.messages + m.account.deliveries,
		Written: m.budget.written, Voters: make(map[string]int64),
	}
	for v := range m.budget.voters.All() {
		u.PublishLimit, u.Voters[v.id] = publishLevel*m.budget.percent, v.memory
	}
	return u
}

// ShortOf reports whether some publisher is blocked for lack of memory or of disk, and a node is
// among those that have the least.
func (m *Machine) ShortOf(e EpochInfo) (memory, disk bool) {
	memory, disk = m.budget.full, m.diskRoom() < 0
	for b := range m.blockages {
		memory, disk = memory || b.Cause == LowOnMemory, disk || b.Cause == LowOnDisk
	}
	for other := range m.epochs.All() {
		memory = memory && (!other.Reported || other.Memory >= e.Memory)
	}
	return memory && e.Reported, disk && e.Reported && e.DiskUntil == m.budget.diskUntil
}

// Blocked is a blockage and how many connections it holds up.
type Blocked struct {
	Blockage
	Connections int
}

// Blockages returns what holds up connections now, the widest first.
func (m *Machine) Blockages() []Blocked {
	all := make([]Blocked, 0, len(m.blockages))
	for b, n := range m.blockages {
		all = append(all, Blocked{b, n})
	}
	slices.SortStableFunc(all, func(a, b Blocked) int {
		return cmp.Or(b.Connections-a.Connections, cmp.Compare(a.Error(), b.Error()))
	})
	return all
}
