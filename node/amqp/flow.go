package amqp

import (
	"cmp"
	"context"
	"time"

	"warren/amqpwire"
)

const (
	// maxHeldBytes bounds a connection's unfinished messages and uncommitted transactions.
	// A larger message limit raises it by as much.
	maxHeldBytes = 64 << 20
	// stallTimeout is how long a client may stall in the middle of a message, or leave
	// maxOwedBytes unread.
	stallTimeout = time.Minute
	// probeInterval paces heartbeats to a client that is not being read. Only a failed write can
	// show that it has died.
	probeInterval = time.Second
)

// awaitRoom stops reading from a client that is ahead of the log, or that does not take its answers.
func (c *connection) awaitRoom() error {
	publisher := c.published
	c.published = false
	return cmp.Or(c.source.Wait(c.ctx, publisher), c.writer.awaitRoom(c.ctx))
}

// awaitNoAlarm holds up a publisher while some node is short of memory or disk.
func (c *connection) awaitNoAlarm() error {
	alarm := c.server.Replica.Alarm()
	if alarm == nil {
		return nil
	}
	c.submit()
	if c.client.can("connection.blocked") {
		c.writer.send(0, &amqpwire.ConnectionBlocked{Reason: alarm.Reason})
	}
	probe := time.NewTicker(probeInterval)
	defer probe.Stop()
	for {
		select {
		case <-probe.C:
			c.writer.sendHeartbeat()
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		case <-alarm.Cleared:
			if c.client.can("connection.blocked") {
				c.writer.send(0, &amqpwire.ConnectionUnblocked{})
			}
			return nil
		}
	}
}

// hold accounts for n more bytes that the connection keeps until its client says more.
func (c *connection) hold(n int) error {
	limit := maxHeldBytes + c.server.MaxMessageSize
	if c.heldBytes+n > limit {
		return amqpwire.Errorf(amqpwire.PreconditionFailed,
			"a connection's uncommitted transactions and unfinished messages may not exceed %d bytes", limit)
	}
	c.heldBytes += n
	return nil
}

// awaitedContent notices a client that has stopped in the middle of a message, even if it goes
// on sending heartbeats. It reads the clock once per read of the socket, not once per message.
type awaitedContent struct {
	messages   int
	progressed bool
	since      time.Time
}

func (a *awaitedContent) deadline() time.Time {
	if a.messages == 0 {
		return time.Time{}
	}
	return a.since.Add(stallTimeout)
}

func (a *awaitedContent) check() error {
	switch {
	case a.messages == 0:
	case a.progressed:
		a.progressed, a.since = false, time.Now()
	case time.Since(a.since) >= stallTimeout:
		return amqpwire.Errorf(amqpwire.UnexpectedFrame, "the rest of a message did not arrive within %v", stallTimeout)
	}
	return nil
}
