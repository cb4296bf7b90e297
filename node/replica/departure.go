package replica

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"warren/fsm"
)

const (
	// A node that is merely slow to answer has not just died: its port would refuse at once.
	pingTimeout = 250 * time.Millisecond
	// departureTimeout is longer than the leader takes to end a dead node's epoch.
	departureTimeout  = 2 * time.Second
	departureInterval = 5 * time.Millisecond
)

// AwaitDepartures gives the leader time to end the epoch of any node that has just died. That
// node's clients can be back within milliseconds, and would find their own exclusive queues and
// consumers in their way.
func (r *Replica) AwaitDepartures(ctx context.Context) {
	var epochs []fsm.EpochInfo
	r.View(func(m *fsm.Machine) { epochs = m.Epochs() })
	ctx, cancel := context.WithTimeout(ctx, departureTimeout)
	defer cancel()
	var peers sync.WaitGroup
	for _, epoch := range epochs {
		if epoch.NodeID != r.group.ID() {
			peers.Go(func() { r.awaitDeparture(ctx, epoch) })
		}
	}
	peers.Wait()
}

func (r *Replica) awaitDeparture(ctx context.Context, epoch fsm.EpochInfo) {
	for live := true; live && r.refuses(ctx, epoch.NodeID); {
		time.Sleep(departureInterval)
		r.View(func(m *fsm.Machine) { _, live = m.Epoch(epoch.Epoch) })
	}
}

func (r *Replica) refuses(ctx context.Context, nodeID string) bool {
	ping, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	_, err := r.Ask(ping, nodeID, servedTopic, nil)
	return err != nil && ctx.Err() == nil && status.Code(err) != codes.DeadlineExceeded
}
