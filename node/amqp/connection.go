package amqp

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"time"

	"warren/amqpwire"
	"warren/fsm/command"
	"warren/node/replica"
)

// farewellTimeout is how long a closing client has to take its last frames and answer them.
const farewellTimeout = 3 * time.Second

var errClosedByClient = errors.New("closed by the client")

// connection is one client. Only the reading goroutine changes its fields, and those that others
// read are fixed by the handshake.
type connection struct {
	server  *Server
	visitor *visitor
	socket  net.Conn
	inlet   inlet
	room    room
	writer  *writer

	// The first cause given to cancel is why the connection closes, and interrupts the reader.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// present outlasts ctx for as long as a client that has asked to close can be answered.
	present  context.Context
	lose     context.CancelCauseFunc
	blocking blocking

	session *replica.Session
	source  *replica.Source
	client  client

	root     *channel // Channel 0, which stands for the connection. Nil until it is opened.
	released chan struct{}
	channels map[uint16]*channel

	commands  []byte // Encoded, and not yet submitted.
	heldBytes int    // In unfinished messages and transactions.
	headBytes int    // In unfinished messages for which no room is reserved.
	awaited   awaitedContent

	// Reused for each message.
	settling   settling
	publishing command.Message
	spareHead  []byte
	published  bool // Since the socket was last read.
}

// client is what the handshake has settled.
type client struct {
	user, vhost  string
	channelMax   uint16
	heartbeat    time.Duration
	capabilities []string
}

func (c *client) can(capability string) bool { return slices.Contains(c.capabilities, capability) }

// closeError ends a connection with a connection.close that names the method at fault.
type closeError struct {
	err   *amqpwire.Error
	cause amqpwire.MethodID
}

func (e closeError) Error() string { return e.err.Error() }
func (e closeError) Unwrap() error { return e.err }

func serve(ctx context.Context, server *Server, v *visitor) {
	socket := v.socket
	c := &connection{
		server:   server,
		visitor:  v,
		socket:   socket,
		inlet:    inlet{frameMax: handshakeFrameSize},
		released: make(chan struct{}),
		channels: map[uint16]*channel{},
	}
	defer server.door.leave(c)
	c.room.buffers.Share = server.Allowance.Commands
	defer c.releaseRoom()
	c.present, c.lose = context.WithCancelCause(ctx)
	defer c.lose(nil)
	c.ctx, c.cancel = context.WithCancelCause(c.present)
	c.writer = newWriter(c)
	interrupted := make(chan struct{})
	context.AfterFunc(c.ctx, func() {
		_ = socket.SetReadDeadline(time.Now()) // It fails only if the read does too.
		close(interrupted)
	})

	c.cancel(c.run())
	<-interrupted
	c.release()
	c.sayFarewell(context.Cause(c.ctx))
}

func (c *connection) run() error {
	deadline := time.Now().Add(handshakeTimeout)
	if err := c.admit(deadline); err != nil {
		return err
	}
	defer context.AfterFunc(c.session.Context(), func() { c.cancel(c.sessionError()) })()
	if err := c.handshake(deadline); err != nil {
		return err
	}
	for {
		frame, err := c.nextFrame()
		if err == nil {
			err = c.handleFrame(frame)
		}
		if err != nil {
			return err
		}
	}
}

func (c *connection) sessionError() *amqpwire.Error {
	return amqpwire.Errorf(amqpwire.ConnectionForced, "%v", context.Cause(c.session.Context()))
}

// readUntil sets the deadline for reads, unless the connection has been cancelled.
func (c *connection) readUntil(deadline time.Time) error {
	if err := c.socket.SetReadDeadline(deadline); err != nil {
		return err
	}
	// Checked second, since a cancellation just before would have had its deadline replaced.
	return context.Cause(c.ctx)
}

// release closes in the state machine all that the connection has open, and waits until the
// effects of its earlier commands have reached the writer.
func (c *connection) release() {
	if c.root == nil {
		return
	}
	c.submit()
	for _, ch := range c.channels {
		ch.discardUnfinished()
		ch.close(false)
	}
	c.source.Submit(command.Command{Op: command.CloseConnection, Handle: c.root.handle}.Append(nil))
	if context.Cause(c.ctx) == errClosedByClient { //nolint:errorlint // Never wrapped.
		stopProbing := c.writer.probe()
		c.awaitRelease(c.present.Done())
		stopProbing()
	}
	if c.isReleased() {
		return
	}
	c.abandonCommands()
	limit, cancel := context.WithTimeout(context.Background(), farewellTimeout)
	defer cancel()
	c.awaitRelease(limit.Done())
}

func (c *connection) awaitRelease(giveUp <-chan struct{}) {
	select {
	case <-c.released:
	case <-c.session.Context().Done():
	case <-giveUp:
	}
}

func (c *connection) isReleased() bool {
	select {
	case <-c.released:
		return true
	default:
		return false
	}
}

// whyNotReleased returns nil if all the client's commands have taken effect.
func (c *connection) whyNotReleased() error {
	if c.isReleased() && !c.blocking.voided.Load() {
		return nil
	}
	switch {
	case c.present.Err() != nil:
		return context.Cause(c.present)
	case c.session.Context().Err() != nil:
		return c.sessionError()
	}
	return amqpwire.Errorf(amqpwire.ConnectionForced, "the connection was closed before its last commands took effect")
}

// sayFarewell is the one place where the reason for closing becomes a frame.
func (c *connection) sayFarewell(reason error) {
	// No deadline on the socket ends a writer that waits for the disk.
	defer time.AfterFunc(farewellTimeout, func() { c.socket.Close() }).Stop()
	defer c.writer.stop()
	if errors.Is(reason, errClosedByClient) && c.root != nil {
		reason = cmp.Or(c.whyNotReleased(), reason) // A close-ok claims that the last acks and publishes took effect.
	}
	c.log(reason)
	_ = c.socket.SetDeadline(time.Now().Add(farewellTimeout)) // It fails only if the rest does too.

	var blamed closeError
	switch {
	case errors.Is(reason, errClosedByClient):
		c.writer.sendLast(&amqpwire.ConnectionCloseOk{})
	case c.session != nil && (errors.As(reason, &blamed) || errors.As(reason, &blamed.err)):
		c.writer.sendLast(&amqpwire.ConnectionClose{
			ReplyCode: blamed.err.Code, ReplyText: blamed.err.Text,
			ClassID: blamed.cause.Class(), MethodID: blamed.cause.Method(),
		})
		c.awaitCloseOk()
	default:
		c.socket.Close() // Frees a writer that is stuck.
	}
}

// awaitCloseOk keeps reading, because closing a socket with unread input resets it and could
// destroy the reason on its way to the client.
func (c *connection) awaitCloseOk() {
	for {
		frame, err := c.readFrame()
		if _, unreadable := errors.AsType[*amqpwire.Error](err); unreadable {
			_, _ = io.Copy(io.Discard, c.socket)
		}
		if err != nil {
			return
		}
		if frame.Type == amqpwire.FrameMethod && frame.Channel == 0 {
			if id, _ := amqpwire.PeekMethod(frame.Payload); id == amqpwire.ConnectionCloseOkID || id == amqpwire.ConnectionCloseID {
				return
			}
		}
	}
}

func (c *connection) log(reason error) {
	level := slog.LevelDebug
	if e, ok := errors.AsType[*amqpwire.Error](reason); ok && e.Code != amqpwire.ConnectionForced && e.Code != amqpwire.AccessRefused {
		level = slog.LevelWarn
	} else if c.root != nil && errors.Is(reason, os.ErrDeadlineExceeded) {
		level, reason = slog.LevelWarn, errors.New("missed heartbeats from the client")
	}
	c.server.Logger.Log(context.Background(), level, "connection closed",
		"client", c.socket.RemoteAddr(), "user", c.client.user, "reason", reason)
}
