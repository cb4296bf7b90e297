package transport

import (
	"sync/atomic"
	"time"

	"warren/cluster/wake"
)

const (
	// spareInterval is the least time between two appends to a follower that nobody waits for.
	spareInterval = 2 * time.Millisecond
	// busyFor is how long after a proposal a follower's clients count as waiting.
	busyFor = time.Second
)

// pace spares the leader messages, and a follower syncs, that speed up nothing. A follower whose
// last answer came after the majority's, and whose own clients are quiet, takes its entries in
// fewer and larger appends. Should a quicker one stall, this one's next answer counts, and from
// then on it is not held back.
type pace struct {
	proposed atomic.Pointer[time.Time]
	hurry    wake.Signal

	due time.Time // Of the next append. It belongs to whoever has the turn.
}

func newPace() *pace {
	p := &pace{hurry: wake.New()}
	p.proposed.Store(&time.Time{})
	return p
}

// Proposed tells the transport that a follower has sent proposals, and now awaits their entries.
func (t *Transport) Proposed(id string) { t.follower(id).pace.noteProposal() }

func (p *pace) noteProposal() {
	p.proposed.Store(new(time.Now()))
	p.hurry.Raise()
}

// answered notes whether the answer to the append sent at that time was needed for a commit.
func (p *pace) answered(sent time.Time, needed bool) {
	if p.due = sent; !needed {
		p.due = sent.Add(spareInterval)
	}
}

func (p *pace) awaitTurn() {
	if wait := time.Until(p.due); wait > 0 && time.Since(*p.proposed.Load()) > busyFor {
		select {
		case <-time.After(wait):
		case <-p.hurry:
		}
	}
}
