package amqp

import (
	"context"
	"sync/atomic"

	"warren/amqpwire"
	"warren/fsm"
	"warren/fsm/command"
)

// blocking is how far a connection's commands are held up: by an alarm, which its node heeds before
// it reads a publish, or by the machine, which keeps those that it has been sent until they can go on.
type blocking struct {
	resumed atomic.Pointer[chan struct{}] // Non-nil while the machine has paused the connection.
	gone    atomic.Bool                   // Nobody waits for its commands any more.
	voided  atomic.Bool                   // The machine may have dropped some, so no close-ok may vouch for them.

	byAlarm, byMachine bool // What the client has been told of. The writer's lock guards them.
}

// awaitNoAlarm holds up a publisher while the cluster is short of memory or disk.
func (c *connection) awaitNoAlarm() error {
	alarm := c.server.Replica.Alarm()
	if alarm == nil {
		return nil
	}
	c.writer.announce(&c.blocking.byAlarm, alarm.Reason)
	if err := c.stopReading(alarm.Cleared); err != nil {
		return err
	}
	c.writer.announce(&c.blocking.byAlarm, "")
	return nil
}

// awaitResume comes before each method. The rest of a message is still read, which frees its room.
func (c *connection) awaitResume() error {
	if resumed := c.blocking.resumed.Load(); resumed != nil {
		return c.stopReading(*resumed)
	}
	return nil
}

func (c *connection) stopReading(until <-chan struct{}) error {
	c.submit()
	defer c.writer.probe()()
	c.room.beginWait() // Its unfinished messages must not block those who may go on.
	defer c.room.endWait(0)
	select {
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	case <-until:
		c.awaited.progressed = true
		return nil
	}
}

// paused and resumed are called with the writer's lock held.

func (c *connection) paused(e *fsm.Effect) {
	b := &c.blocking
	if b.resumed.Load() == nil {
		b.resumed.Store(new(make(chan struct{})))
	}
	if blockage, ok := e.Detail.(*fsm.Blockage); ok {
		c.writer.pushBlocking(&b.byMachine, blockage.Error())
	}
	if b.gone.Load() {
		c.abandonCommands()
	}
}

func (c *connection) resumed() {
	if resumed := c.blocking.resumed.Swap(nil); resumed != nil {
		close(*resumed)
	}
	c.writer.pushBlocking(&c.blocking.byMachine, "")
}

// abandonCommands keeps the close of a connection from waiting behind publishes that have no room.
func (c *connection) abandonCommands() {
	b := &c.blocking
	if b.gone.Store(true); b.resumed.Load() != nil {
		b.voided.Store(true)
		c.source.Submit(command.Command{Op: command.Abandon, Handle: c.root.handle}.Append(nil))
	}
}

func (w *writer) announce(cause *bool, reason string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pushBlocking(cause, reason)
	w.start()
}

// pushBlocking sets one cause, which no reason clears, and tells the client of the first and the last.
func (w *writer) pushBlocking(cause *bool, reason string) {
	c := w.encoder.conn
	b := &c.blocking
	was := b.byAlarm || b.byMachine
	*cause = reason != ""
	switch is := b.byAlarm || b.byMachine; {
	case is == was || !c.client.can("connection.blocked"):
	case is:
		w.push(&output{detail: &amqpwire.ConnectionBlocked{Reason: reason}})
	default:
		w.push(&output{detail: &amqpwire.ConnectionUnblocked{}})
	}
}
