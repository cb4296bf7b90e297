package cluster

import (
	"sync"
	"time"
)

const (
	// largeProposal is the size above which a follower warns the leader, with an empty message.
	largeProposal = 1 << 20
	// turnLasts is how long a follower that stalls in mid-proposal may hold up the others' large ones.
	turnLasts = 2 * time.Second
)

// intake bounds what a leader that is tight for memory takes in.
type intake struct {
	admitted int64      // On the scale of applier.consumed. The tenure's order guards it.
	turn     sync.Mutex // Held to receive a large proposal.
}

// awaitIntake waits until the entries that are not yet applied, committed or not, are within the
// backlog's bound. The caller holds order, so that those who wait are served in turn.
func (t *tenure) awaitIntake() {
	g := t.g
	for g.tuning.tight && t.intake.admitted-g.applier.consumed.Load() > g.tuning.backlogBytes && t.ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
}

// awaitTurn is called before a large proposal is read, while flow control still keeps it with its sender.
func (t *tenure) awaitTurn() (done func()) {
	if !t.g.tuning.tight {
		return func() {}
	}
	t.intake.turn.Lock()
	t.order.Lock()
	defer t.order.Unlock()
	t.awaitIntake()
	expiry := time.AfterFunc(turnLasts, t.intake.turn.Unlock)
	return func() {
		if expiry.Stop() {
			t.intake.turn.Unlock()
		}
	}
}
