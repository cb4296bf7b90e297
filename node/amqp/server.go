// Package amqp serves AMQP 0-9-1 clients. It decides little: a connection checks what its client
// sends and turns it into commands, and turns the state machine's effects back into frames.
//
// Each connection has one goroutine that reads, and one that writes while there is output.
package amqp

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"warren/amqpwire"
	"warren/cluster/liblog"
	"warren/node/allowance"
	"warren/node/auth"
	"warren/node/replica"
)

// Server serves clients from one node's replica.
type Server struct {
	Replica        *replica.Replica
	Auth           *auth.Authenticator
	MaxMessageSize int
	Allowance      *allowance.Allowance
	MaxConnections int
	MaxLogins      int // Clients that have yet to log in.
	Logger         *slog.Logger
	Mistakes       *liblog.Throttle // For those that a client can repeat as fast as it likes.

	door door
}

var errShutdown = amqpwire.Errorf(amqpwire.ConnectionForced, "broker forced connection closure with reason 'shutdown'")

// Serve accepts clients until ctx ends. It then finishes their pending confirms, closes them with
// CONNECTION_FORCED and waits for them to go.
func (s *Server) Serve(ctx context.Context, listener net.Listener) {
	var connections sync.WaitGroup
	defer connections.Wait()
	clients, closeClients := context.WithCancelCause(context.WithoutCancel(ctx))
	defer closeClients(errShutdown)
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for {
		socket, err := listener.Accept()
		switch {
		case err == nil:
			v := s.door.arrive(socket, s.MaxLogins)
			connections.Go(func() { serve(clients, s, v) })
		case errors.Is(err, net.ErrClosed):
			return
		default:
			// Most likely out of file descriptors, until some client leaves.
			s.Logger.Warn("cannot accept a client", "error", err)
			time.Sleep(time.Second)
		}
	}
}
