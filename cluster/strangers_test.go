package cluster

import (
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"
)

// The ports' own timeouts close idle sockets in the order that they came. Only a bound closes one
// while an older one, which has spoken, stays open.
func TestIdleSocketsAreBoundedAndKeepNoPeerOut(t *testing.T) {
	const places, flood = 8, 40
	r := newRig(t, 2)
	host, peer := r.nodes[0], r.nodes[1]
	host.cfg.Strangers = places
	host.start()
	port := netip.MustParseAddrPort(host.cfg.BindAddr)
	for _, addr := range []string{port.String(), netip.AddrPortFrom(port.Addr(), port.Port()+1).String()} {
		var closed atomic.Int64
		call := func(first []byte, onClose func()) {
			socket, err := net.DialTimeout("tcp", addr, patience)
			must(t, err)
			t.Cleanup(func() { socket.Close() })
			_, _ = socket.Write(first)
			go func() { _, _ = io.Copy(io.Discard, socket); onClose() }()
		}
		closedBeforeOldest := make(chan int64, 1)
		call([]byte{244}, func() { closedBeforeOldest <- closed.Load() }) // Too little for TLS or gossip to judge.
		for range flood {
			call(nil, func() { closed.Add(1) })
		}
		if n := <-closedBeforeOldest; n < flood-places {
			t.Errorf("%s kept %d idle sockets, and has places for %d", addr, flood-n, places)
		}
		for range flood {
			call(nil, func() {})
		}
	}
	peer.start()
	r.settle()
}
