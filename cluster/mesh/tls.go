package mesh

import (
	"bufio"
	"context"
	"io"
	"net"
	"sync"

	"google.golang.org/grpc/credentials"

	"warren/cluster/gate"
)

// bufferedTLS puts buffers under TLS, which by itself makes a system call for
// every record of 16 KiB.
type bufferedTLS struct {
	credentials.TransportCredentials
	// open ends all sockets with it. Stopping gRPC's server waits for unfinished handshakes.
	open      context.Context
	readAhead int
}

func (b bufferedTLS) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	under := b.newSocket(raw)
	conn, info, err := b.TransportCredentials.ClientHandshake(ctx, authority, under)
	if err != nil {
		return nil, nil, err
	}
	return b.buffer(conn, under), info, nil
}

func (b bufferedTLS) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	under := b.newSocket(raw)
	conn, info, err := b.TransportCredentials.ServerHandshake(under)
	if err != nil {
		return nil, nil, err
	}
	under.Conn = raw.(*gate.Socket).Proven()
	return b.buffer(conn, under), info, nil
}

// buffer comes after the handshake, so that a probe or a stranger costs little memory.
func (b bufferedTLS) buffer(conn net.Conn, under *socket) net.Conn {
	under.in = bufio.NewReaderSize(under.Conn, b.readAhead)
	return gatheringConn{conn, under}
}

func (b bufferedTLS) Clone() credentials.TransportCredentials {
	b.TransportCredentials = b.TransportCredentials.Clone()
	return b
}

// gatheringConn sends all the records of one Write together.
type gatheringConn struct {
	net.Conn
	under *socket
}

func (c gatheringConn) Write(p []byte) (int, error) {
	c.under.cork()
	n, err := c.Conn.Write(p)
	if flushErr := c.under.uncork(); err == nil {
		err = flushErr
	}
	return n, err
}

// Close skips the closing alert of TLS, which would wait on a stuck peer.
func (c gatheringConn) Close() error { return c.under.Close() }

// socket reads ahead, and holds writes back while it is corked.
type socket struct {
	net.Conn
	in      io.Reader
	unwatch func() bool

	mu   sync.Mutex // TLS also writes from Read, to answer an alert.
	held *[]byte    // Nil unless corked.
}

var heldPool = sync.Pool{New: func() any { return new([]byte) }}

func (b bufferedTLS) newSocket(raw net.Conn) *socket {
	return &socket{Conn: raw, in: raw, unwatch: context.AfterFunc(b.open, func() { raw.Close() })}
}

func (s *socket) Close() error {
	s.unwatch()
	return s.Conn.Close()
}

func (s *socket) Read(p []byte) (int, error) { return s.in.Read(p) }

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held == nil {
		return s.Conn.Write(p)
	}
	*s.held = append(*s.held, p...)
	return len(p), nil
}

func (s *socket) cork() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held = heldPool.Get().(*[]byte)
}

func (s *socket) uncork() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.Conn.Write(*s.held)
	*s.held = (*s.held)[:0]
	heldPool.Put(s.held)
	s.held = nil
	return err
}
