// Package testnet gives tests free loopback ports, and connections that they can cut.
package testnet

import (
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"testing"
)

// FreePair returns a loopback address that is free, as is the next port. They lie
// below the ports that systems give to outgoing connections, which could
// otherwise take one while its node restarts. The port after the pair is held as
// a lock against other tests, also those of other processes.
func FreePair(t testing.TB) string {
	for range 1000 {
		port := 10000 + 3*rand.IntN(2600)
		lock, err := net.Listen("tcp", loopback(port+2))
		if err != nil {
			continue
		}
		t.Cleanup(func() { lock.Close() })
		if free(port) && free(port+1) {
			return loopback(port)
		}
	}
	t.Fatal("found no two free ports in a row")
	return ""
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func free(port int) bool {
	listener, err := net.Listen("tcp", loopback(port))
	return err == nil && listener.Close() == nil
}

// Switch relays connections between nodes, which it knows by their addresses.
type Switch struct {
	t testing.TB

	mu      sync.Mutex
	changed sync.Cond
	relays  map[pair]net.Listener
	cut     map[pair]bool
	closed  bool
}

type pair struct{ from, to string }

// NewSwitch returns a switch that lasts as long as the test.
func NewSwitch(t testing.TB) *Switch {
	s := &Switch{t: t, relays: map[pair]net.Listener{}, cut: map[pair]bool{}}
	s.changed.L = &s.mu
	t.Cleanup(func() {
		s.Heal()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.closed = true
		for _, relay := range s.relays {
			relay.Close()
		}
	})
	return s
}

// Route returns the address that leads from one node to another.
func (s *Switch) Route(from, to string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if to == "" || s.closed {
		return ""
	}
	p := pair{from, to}
	if s.relays[p] == nil {
		relay, err := net.Listen("tcp", loopback(0))
		if err != nil {
			s.t.Error(err)
			return ""
		}
		s.relays[p] = relay
		go s.accept(relay, p)
	}
	return s.relays[p].Addr().String()
}

// Cut holds up all bytes between one node and each of the others, until Heal.
func (s *Switch) Cut(node string, others ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, other := range others {
		s.cut[pair{node, other}], s.cut[pair{other, node}] = true, true
	}
}

// Heal lets all bytes through again.
func (s *Switch) Heal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.cut)
	s.changed.Broadcast()
}

func (s *Switch) accept(relay net.Listener, p pair) {
	for {
		in, err := relay.Accept()
		if err != nil {
			return
		}
		out, err := net.Dial("tcp", p.to)
		if err != nil {
			in.Close()
			continue
		}
		go s.pump(out, in, p)
		go s.pump(in, out, p)
	}
}

func (s *Switch) pump(to io.WriteCloser, from io.Reader, p pair) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		s.mu.Lock()
		for s.cut[p] {
			s.changed.Wait()
		}
		s.mu.Unlock()
		if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
			return
		}
	}
}
