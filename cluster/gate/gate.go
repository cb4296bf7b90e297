// Package gate bounds the sockets of a port whose callers have yet to prove that they hold the secret.
//
// A peer speaks at once, and is through in a round trip or two. So when all places are taken, a
// new socket gets that of the likeliest stranger, and never waits for long.
package gate

import (
	"cmp"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// DefaultPlaces is the bound if none is given.
	DefaultPlaces = 256
	// How long a socket keeps its place at least: before its first byte, and after.
	timeToSpeak, timeToProve = 20 * time.Millisecond, 200 * time.Millisecond
	// maxUnproven is far more than a TLS handshake, or the gossip of any cluster.
	maxUnproven = 256 << 10
)

var errTooMuch = errors.New("the caller sent too much without proving that it holds the secret")

// Gate is the places of one port.
type Gate struct {
	places int

	mu      sync.Mutex
	waiting []*Socket // The oldest first.
}

// New returns a gate with so many places, or DefaultPlaces for zero.
func New(places int) *Gate { return &Gate{places: cmp.Or(places, DefaultPlaces)} }

// Socket holds a place until it is closed or proven.
type Socket struct {
	net.Conn
	gate     *Gate
	host     string
	came     time.Time
	received atomic.Int64
}

// Enter gives a socket a place, and closes another if there is none.
func (g *Gate) Enter(conn net.Conn) *Socket {
	host, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	g.mu.Lock()
	defer g.mu.Unlock()
	for len(g.waiting) >= g.places {
		if s := g.likeliestStranger(); time.Since(s.came) >= s.grace() {
			g.remove(s)
			s.Conn.Close()
			break
		}
		g.mu.Unlock()
		time.Sleep(time.Millisecond)
		g.mu.Lock()
	}
	s := &Socket{Conn: conn, gate: g, host: host, came: time.Now()}
	g.waiting = append(g.waiting, s)
	return s
}

// likeliestStranger is from the host with the most sockets. Of those it is a silent one, and then the oldest.
func (g *Gate) likeliestStranger() *Socket {
	perHost := map[string]int{}
	for _, s := range g.waiting {
		perHost[s.host]++
	}
	return slices.MinFunc(g.waiting, func(a, b *Socket) int {
		return cmp.Or(cmp.Compare(perHost[b.host], perHost[a.host]), cmp.Compare(a.grace(), b.grace()))
	})
}

func (g *Gate) remove(s *Socket) {
	g.waiting = slices.DeleteFunc(g.waiting, func(other *Socket) bool { return other == s })
}

func (s *Socket) grace() time.Duration {
	if s.received.Load() == 0 {
		return timeToSpeak
	}
	return timeToProve
}

func (s *Socket) Read(p []byte) (int, error) {
	if s.received.Load() > maxUnproven {
		return 0, errTooMuch
	}
	n, err := s.Conn.Read(p)
	s.received.Add(int64(n))
	return n, err
}

// Proven gives up the place, and returns the socket as it came.
func (s *Socket) Proven() net.Conn {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	s.gate.remove(s)
	return s.Conn
}

// Close gives up the place too.
func (s *Socket) Close() error { return s.Proven().Close() }

// Guard returns a listener whose sockets are each a *Socket.
func (g *Gate) Guard(l net.Listener) net.Listener { return listener{l, g} }

type listener struct {
	net.Listener
	gate *Gate
}

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.gate.Enter(conn), nil
}
