package amqp

import (
	"time"

	"warren/amqpwire"
)

// stallTimeout is how long a client may stall in the middle of a message, or leave its answers unread.
const stallTimeout = time.Minute

// awaitRoom stops reading from a client that is ahead of the log, or that does not take its answers.
func (c *connection) awaitRoom() error {
	publisher := c.published
	c.published = false
	if err := c.source.Wait(c.ctx, publisher); err != nil {
		return err
	}
	c.room.beginWait()
	defer c.room.endWait(0)
	return c.writer.awaitRoom(c.ctx)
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
