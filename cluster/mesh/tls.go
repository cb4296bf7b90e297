package mesh

import (
	"bufio"
	"context"
	"net"
	"sync"

	"google.golang.org/grpc/credentials"
)

// socketBuffer is how much one system call moves at most.
const socketBuffer = 256 << 10

// bufferedTLS puts buffers under TLS, which by itself makes a system call for
// every record of 16 KiB.
type bufferedTLS struct {
	credentials.TransportCredentials
	// open ends all sockets with it. Stopping gRPC's server waits for unfinished handshakes.
	open context.Context
}

func (b bufferedTLS) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	under := newSocket(b.open, raw)
	conn, info, err := b.TransportCredentials.ClientHandshake(ctx, authority, under)
	if err != nil {
		return nil, nil, err
	}
	return gatheringConn{conn, under}, info, nil
}

func (b bufferedTLS) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	under := newSocket(b.open, raw)
	conn, info, err := b.TransportCredentials.ServerHandshake(under)
	if err != nil {
		return nil, nil, err
	}
	return gatheringConn{conn, under}, info, nil
}

func (b bufferedTLS) Clone() credentials.TransportCredentials {
	return bufferedTLS{b.TransportCredentials.Clone(), b.open}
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
	in      *bufio.Reader
	unwatch func() bool

	mu   sync.Mutex // TLS also writes from Read, to answer an alert.
	held *[]byte    // Nil unless corked.
}

var heldPool = sync.Pool{New: func() any { return new([]byte) }}

func newSocket(open context.Context, raw net.Conn) *socket {
	return &socket{Conn: raw, in: bufio.NewReaderSize(raw, socketBuffer), unwatch: context.AfterFunc(open, func() { raw.Close() })}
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
