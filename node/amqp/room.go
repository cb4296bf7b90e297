package amqp

import (
	"time"

	"warren/amqpwire"
	"warren/node/allowance"
	"warren/node/buffers"
)

const (
	// largeMessage is the size past which messages wait in a line of their own.
	largeMessage = 128 << 10
	// maxHeldBytes bounds a connection's unfinished messages and uncommitted transactions, on a
	// node with memory enough. A larger message limit raises it by as much.
	maxHeldBytes = 64 << 20
)

// room is what a connection's reader has of the node's allowance.
type room struct {
	holder   allowance.Holder
	reserved int            // What holder has, for the reader to know without a lock.
	pace     allowance.Pace // Runs while something is reserved.
	frame    allowance.Lot  // For a read buffer that one frame has forced.
	buffers  allowance.Meter
}

func (s *Server) shareFor(size int) *allowance.Share {
	if size > largeMessage {
		return s.Allowance.LargeMessages
	}
	return s.Allowance.SmallMessages
}

// reserve waits its turn for size bytes.
func (c *connection) reserve(share *allowance.Share, size int) (allowance.Lot, error) {
	if !c.room.holder.TryTake(share, size) {
		c.submit()
		defer c.writer.probe()()
		if err := c.room.holder.Take(c.ctx, share, size); err != nil {
			return allowance.Lot{}, err
		}
		c.awaited.progressed = true // The wait was not the client's doing.
	}
	c.room.reserved += size
	return allowance.Lot{Share: share, Size: size}, nil
}

// release gives a reservation back.
func (r *room) release(held *allowance.Lot) {
	if held.Size > 0 {
		r.holder.Release(held.Share, held.Size)
		r.forget(held)
	}
}

// pass leaves it to someone else to give a reservation back.
func (r *room) pass(held *allowance.Lot) allowance.Lot {
	r.holder.Pass(*held)
	defer r.forget(held)
	return *held
}

func (r *room) forget(held *allowance.Lot) {
	if r.reserved -= held.Size; r.reserved == 0 {
		r.pace.Forgive()
	}
	*held = allowance.Lot{}
}

// beginWait and endWait enclose a wait that is the client's doing, in which it moves n bytes.
// They count it against a client that keeps room from others meanwhile.
func (r *room) beginWait() {
	if r.reserved > 0 {
		r.pace.Begin()
	}
}

func (r *room) endWait(n int) {
	if r.reserved > 0 {
		r.pace.End(n)
	}
}

// fitReadBuffer readies the inlet for a read, with as large a buffer as the node can spare.
func (c *connection) fitReadBuffer() (err error) {
	r, size := &c.room, 0
	if least, wanted := c.inlet.needs(); max(least, wanted) > idleBufferSize {
		size = buffers.Size(max(wanted, minReadBuffer))
		switch least = buffers.Size(least); {
		case c.root == nil: // The door bounds what strangers hold.
			size = max(least, minReadBuffer)
		case size != c.inlet.lent() || r.frame.Size > 0:
			size = r.buffers.Share.BufferSize(size, minReadBuffer)
		}
		if size < least && least > c.inlet.lent() {
			c.inlet.resize(c.inlet.lent())
			outgrown := r.frame
			r.frame, err = c.reserve(c.server.Allowance.SmallMessages, least)
			if r.release(&outgrown); err != nil {
				return err
			}
		}
		size = max(size, least)
	}
	if c.inlet.resize(size); size != r.frame.Size {
		r.release(&r.frame)
	}
	r.buffers.Set(size - r.frame.Size + c.headBytes)
	return nil
}

// releaseRoom follows the last read.
func (c *connection) releaseRoom() {
	c.room.release(&c.room.frame)
	c.room.buffers.Set(0)
}

// hold accounts for n more bytes that the connection keeps until its client says more.
func (c *connection) hold(n int) error {
	limit := int(min(maxHeldBytes, c.server.Allowance.Size()/2)) + c.server.MaxMessageSize
	if c.heldBytes+n > limit {
		return amqpwire.Errorf(amqpwire.PreconditionFailed,
			"a connection's uncommitted transactions and unfinished messages may not exceed %d bytes", limit)
	}
	c.heldBytes += n
	return nil
}

// probeInterval paces heartbeats to a client that is not being read. Only a failed write can
// show that it has died.
const probeInterval = time.Second

// probe sends heartbeats until stop is called.
func (w *writer) probe() (stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var timer *time.Timer
	timer = time.AfterFunc(probeInterval, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if timer != nil {
			w.pushHeartbeat()
			timer.Reset(probeInterval)
		}
	})
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		timer.Stop()
		timer = nil
	}
}
