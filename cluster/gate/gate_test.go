package gate

import (
	"errors"
	"io"
	"net"
	"testing"
)

// caller is a socket that has an endless supply of bytes.
type caller struct {
	net.Conn
	host   byte
	closed bool
}

func (c *caller) RemoteAddr() net.Addr       { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, c.host)} }
func (c *caller) Read(p []byte) (int, error) { return len(p), nil }
func (c *caller) Close() error               { c.closed = true; return nil }

func enter(g *Gate, host byte, speaks bool) (*caller, *Socket) {
	c := &caller{host: host}
	s := g.Enter(c)
	if speaks {
		_, _ = s.Read(make([]byte, 1))
	}
	return c, s
}

func TestStrangersMakeWayForEachOther(t *testing.T) {
	for name, c := range map[string]struct {
		peerHost                   byte
		peerSpeaks, strangersSpeak bool
	}{
		"silent ones on the peer's host": {peerHost: 1, peerSpeaks: true},
		"talking ones on another host":   {peerHost: 2, strangersSpeak: true},
	} {
		g := New(4)
		peer, _ := enter(g, c.peerHost, c.peerSpeaks)
		var strangers []*caller
		for range 6 {
			stranger, _ := enter(g, 1, c.strangersSpeak)
			strangers = append(strangers, stranger)
		}
		if peer.closed {
			t.Errorf("%s displaced the peer", name)
		}
		for i, stranger := range strangers {
			if stranger.closed != (i < 3) {
				t.Errorf("%s: number %d of 6 has closed=%v", name, i+1, stranger.closed)
			}
		}
	}
}

func TestProvenSocketHoldsNoPlace(t *testing.T) {
	g := New(1)
	peer, socket := enter(g, 1, true)
	socket.Proven()
	if enter(g, 1, false); peer.closed {
		t.Error("a stranger displaced it")
	}
}

func TestStrangerCannotSendWithoutEnd(t *testing.T) {
	_, socket := enter(New(1), 1, false)
	if _, err := io.CopyN(io.Discard, socket, 2*maxUnproven); !errors.Is(err, errTooMuch) {
		t.Errorf("got %v", err)
	}
}
