package backlog

import (
	"warren/fsm/death"
	"warren/fsm/sorted"
)

// The sizes of the items of lists, on a 64-bit processor.
const (
	slotBytes    = 32
	waiterBytes  = 56
	extraBytes   = 16 // A history's place, a deadline or an expiry.
	pointerBytes = 8

	extrasMemory  = 224
	waitingMemory = 112
	sharedMemory  = 16
)

func listMemory(items int, itemBytes int64) int64 {
	if items == 0 {
		return 0 // What an emptied list keeps is part of its owner's cost.
	}
	return sorted.Memory(int64(items), itemBytes)
}

// Memory is the cost of the messages. Mortal ones pay in advance for the place of a history, so that
// a full queue can be dead-lettered whole.
func (r *Ready) Memory(mortal bool) int64 {
	total := listMemory(r.slots.Len(), slotBytes)
	if mortal {
		total += listMemory(r.slots.Len(), extraBytes)
	} else if r.extras != nil {
		total += listMemory(r.extras.histories.Len(), extraBytes)
	}
	if x := r.extras; x != nil {
		total += extrasMemory + 2*listMemory(x.deadlines.Len(), extraBytes) +
			listMemory(x.distinct.list.Len(), pointerBytes) + x.distinct.memory
	}
	return total
}

// Memory is the cost of the messages. It accepts a nil Waiting.
func (w *Waiting) Memory() int64 {
	if w == nil || w.Totals.Messages == 0 {
		return 0
	}
	return waitingMemory + listMemory(w.plain.Len(), slotBytes) + listMemory(w.others.Len(), waiterBytes) + w.histories
}

// historyPool keeps one copy of each history that some messages have. Which of them share a
// pointer would otherwise depend on whether a replica has been restored, and could not be charged.
type historyPool struct {
	list   sorted.List[*sharedHistory]
	last   *sharedHistory // Neighbours have mostly died alike.
	memory int64
}

type sharedHistory struct {
	history *death.History
	users   int
}

func (s *sharedHistory) Before(other *sharedHistory) bool {
	return death.Compare(s.history, other.history) < 0
}

func (p *historyPool) find(h *death.History) *sharedHistory {
	if p.last == nil || death.Compare(p.last.history, h) != 0 {
		p.last, _ = p.list.Find(&sharedHistory{history: h})
	}
	return p.last
}

// add returns the copy that the pool keeps.
func (p *historyPool) add(h *death.History) *death.History {
	s := p.find(h)
	if s == nil {
		s = &sharedHistory{history: h}
		p.list.Insert(s)
		p.last, p.memory = s, p.memory+sharedMemory+h.Memory()
	}
	s.users++
	return s.history
}

func (p *historyPool) remove(h *death.History) {
	s := p.find(h)
	if s.users--; s.users == 0 {
		p.list.Remove(s)
		p.last, p.memory = nil, p.memory-sharedMemory-h.Memory()
	}
}
