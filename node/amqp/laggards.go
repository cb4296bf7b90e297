package amqp

import (
	"cmp"
	"context"
	"slices"
	"time"

	"warren/amqpwire"
	"warren/node/allowance"
)

const laggardInterval = 250 * time.Millisecond

var (
	errSlowSender = amqpwire.Errorf(amqpwire.ResourceError,
		"the client is too slow in sending a message, while others wait for the memory that it holds")
	errSlowReader = amqpwire.Errorf(amqpwire.ResourceError,
		"the client is too slow in reading, and the node is short of memory for what it has not read; consumers should set a prefetch")
)

// CloseLaggards closes the connections of slow clients whenever others need the memory that they
// hold, until ctx ends.
func (s *Server) CloseLaggards(ctx context.Context) {
	ticker := time.NewTicker(laggardInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			s.closeSlowHolders(s.Allowance.SmallMessages)
			s.closeSlowHolders(s.Allowance.LargeMessages)
			s.closeSlowReaders()
		case <-ctx.Done():
			return
		}
	}
}

func (s *Server) closeSlowHolders(share *allowance.Share) {
	if !share.Contended() {
		return
	}
	for _, c := range s.door.connections() {
		switch {
		case c.room.pace.Lag() > allowance.Grace && c.room.holder.Holds(share) > 0:
			c.cancel(errSlowSender)
		case c.writer.encoder.pace.Lag() > allowance.Grace && c.writer.holds(share) > 0:
			c.abandon()
		}
	}
}

// closeSlowReaders closes no more than it must, beginning with those that hold the most. The state
// machine's effects cannot be refused, so nothing else bounds them all together.
func (s *Server) closeSlowReaders() {
	share := s.Allowance.Outgoing
	excess, grace := share.Excess(), allowance.Grace
	if excess == 0 {
		return
	}
	if excess > s.Allowance.Size()/2 {
		grace = laggardInterval
	}
	type laggard struct {
		*connection
		holds int
	}
	var laggards []laggard
	for _, c := range s.door.connections() {
		if c.writer.encoder.pace.Lag() > grace {
			laggards = append(laggards, laggard{c, c.writer.holds(share)})
		}
	}
	slices.SortFunc(laggards, func(a, b laggard) int { return cmp.Compare(b.holds, a.holds) })
	for i := 0; i < len(laggards) && excess > 0; i++ {
		laggards[i].abandon()
		excess -= int64(laggards[i].holds)
	}
}

// abandon closes the connection without waiting for the client to take what it is owed.
func (c *connection) abandon() {
	c.cancel(errSlowReader)
	_ = c.socket.SetWriteDeadline(time.Now()) // It fails only if the write does too.
}
