// Package amqpclient is a small AMQP 0-9-1 client for tools that move many messages.
//
// Writes gather in a buffer until a flush. Messages and confirms go to callbacks on the
// connection's reading goroutine, so that none costs an allocation, a system call or a hand-off.
// Anything that goes wrong, be it a closed channel, a returned message or a cancelled consumer,
// ends the whole connection.
package amqpclient

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"warren/amqpwire"
)

const (
	// FlushSize is how many buffered bytes make Publish write without being asked.
	FlushSize    = 128 << 10
	closeTimeout = 10 * time.Second
)

// ErrClosed is the cause of a connection's end when Close ended it.
var ErrClosed = errors.New("connection closed")

// Conn is a connection to a broker. Its methods are safe for concurrent use.
type Conn struct {
	ctx        context.Context
	cancel     context.CancelCauseFunc
	socket     net.Conn
	address    string
	frameMax   int
	channelMax int
	blocked    atomic.Pointer[string]
	channels   sync.Map // By number, of *Channel.
	opened     atomic.Int32

	writing sync.Mutex
	out     []byte
	closing bool // Nothing may follow a connection.close.

	// The rest belongs to readLoop.
	reader   *amqpwire.Reader
	busy     []*Channel // Those with frames since the last read.
	readDone chan struct{}
}

func newConn(ctx context.Context, socket net.Conn, address string) *Conn {
	c := &Conn{
		socket: socket, address: address, frameMax: largestFrame, channelMax: math.MaxUint16,
		reader: amqpwire.NewReader(socket, largestFrame), readDone: make(chan struct{}),
	}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	context.AfterFunc(c.ctx, func() { _ = socket.Close() })
	return c
}

// Context ends with the connection.
func (c *Conn) Context() context.Context { return c.ctx }

// Err returns why the connection ended, or nil while it is open.
func (c *Conn) Err() error { return context.Cause(c.ctx) }

// Blocked returns why the broker takes no messages now, if it has said so.
func (c *Conn) Blocked() (reason string, blocked bool) {
	if reason := c.blocked.Load(); reason != nil {
		return *reason, true
	}
	return "", false
}

func (c *Conn) fail(err error) { c.cancel(fmt.Errorf("%s: %w", c.address, err)) }

// Close returns nil once the broker has handled everything that was sent. No callback runs
// after it returns, and none may call it.
func (c *Conn) Close() error {
	timeout := time.AfterFunc(closeTimeout, func() { c.fail(errors.New("no answer to connection.close")) })
	defer timeout.Stop()
	c.writing.Lock()
	c.out = amqpwire.AppendMethodFrame(c.out, 0, &amqpwire.ConnectionClose{ReplyCode: amqpwire.ReplySuccess, ReplyText: "OK"})
	_ = c.flushLocked() // A failure shows in Err.
	c.closing = true
	c.writing.Unlock()
	<-c.readDone
	if err := c.Err(); !errors.Is(err, ErrClosed) {
		return err
	}
	return nil
}

func (c *Conn) send(channel uint16, m amqpwire.Method) {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.out = amqpwire.AppendMethodFrame(c.out, channel, m)
}

// Flush writes what all channels have buffered.
func (c *Conn) Flush() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	return c.flushLocked()
}

func (c *Conn) flushLocked() error {
	if c.closing {
		c.out = c.out[:0]
		return ErrClosed
	}
	if len(c.out) == 0 {
		return nil
	}
	_, err := c.socket.Write(c.out)
	c.out = c.out[:0]
	if err != nil {
		c.fail(err)
		return c.Err()
	}
	return nil
}

func (c *Conn) readLoop() {
	defer close(c.readDone)
	var current *Channel
	for {
		frame, err := c.reader.Next()
		if err == nil && frame.Channel == 0 {
			err = c.handle(frame)
		} else if err == nil {
			if current, err = c.channelFor(frame, current); err == nil {
				err = current.handle(frame)
			}
		}
		if err != nil {
			c.fail(err)
			return
		}
		if !c.reader.Ready() {
			c.endBurst()
		}
	}
}

func (c *Conn) channelFor(frame amqpwire.Frame, ch *Channel) (*Channel, error) {
	if ch == nil || ch.number != frame.Channel {
		found, ok := c.channels.Load(frame.Channel)
		if !ok {
			return nil, fmt.Errorf("frame on channel %d, which is not open", frame.Channel)
		}
		ch = found.(*Channel)
	}
	if !ch.busy {
		ch.busy, c.busy = true, append(c.busy, ch)
	}
	return ch, nil
}

func (c *Conn) endBurst() {
	for _, ch := range c.busy {
		ch.busy = false
		if ch.handler.Idle != nil {
			ch.handler.Idle()
		}
	}
	c.busy = c.busy[:0]
}

func (c *Conn) handle(frame amqpwire.Frame) error {
	if frame.Type == amqpwire.FrameHeartbeat {
		return nil
	}
	method, err := amqpwire.ParseMethod(frame.Payload)
	switch m := method.(type) {
	case *amqpwire.ConnectionClose:
		return c.closedByBroker(m.ReplyCode, m.ReplyText)
	case *amqpwire.ConnectionCloseOk:
		return ErrClosed
	case *amqpwire.ConnectionBlocked:
		c.blocked.Store(&m.Reason)
	case *amqpwire.ConnectionUnblocked:
		c.blocked.Store(nil)
	}
	return err
}

func (c *Conn) closedByBroker(code amqpwire.Code, text string) error {
	if c.writing.TryLock() { // A publisher may be stuck in a write, which only the end of the connection frees.
		defer c.writing.Unlock()
		_, _ = c.socket.Write(amqpwire.AppendMethodFrame(nil, 0, &amqpwire.ConnectionCloseOk{}))
	}
	return &amqpwire.Error{Code: code, Text: text}
}
