package network

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"warren/test/harness"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connected returns a network and both ends of a connection from its host 0 to its host 1.
func connected(t *testing.T) (n *Network, caller, callee net.Conn) {
	hosts := make([]Host, 2)
	for i := range hosts {
		route := harness.FreeAddr(t)
		hosts[i] = Host{Real: harness.FreeAddr(t), Advertised: harness.FreeAddr(t), Routes: []string{route, route}}
	}
	listener, err := net.Listen("tcp", hosts[1].Real)
	must(t, err)
	defer listener.Close()
	n, err = New(hosts)
	must(t, err)
	t.Cleanup(n.Close)
	must(t, n.Up(1))
	caller, err = net.Dial("tcp", hosts[0].Routes[1])
	must(t, err)
	callee, err = listener.Accept()
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(caller.Close(), callee.Close())) })
	return n, caller, callee
}

// expect reads a byte. It waits long for one that should come, and briefly for one that should not.
func expect(t *testing.T, conn net.Conn, want error) {
	t.Helper()
	patience := harness.Patience
	if errors.Is(want, os.ErrDeadlineExceeded) {
		patience = 50 * time.Millisecond
	}
	must(t, conn.SetReadDeadline(time.Now().Add(patience)))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, want) {
		t.Fatalf("reading gave the error %v, want %v", err, want)
	}
}

func TestCutsHoldBytesUntilHealed(t *testing.T) {
	held := os.ErrDeadlineExceeded
	for cut, want := range map[Cut]struct{ request, answer error }{
		{From: 0, To: 1}:                {held, nil},
		{From: 1, To: 0}:                {nil, held},
		{From: 0, To: 1, Dialled: true}: {held, held},
		{From: 1, To: 0, Dialled: true}: {nil, nil},
	} {
		n, caller, callee := connected(t)
		n.Cut(cut)
		for _, conn := range []net.Conn{caller, callee} {
			_, err := conn.Write([]byte("ab"))
			must(t, err)
		}
		expect(t, callee, want.request)
		expect(t, caller, want.answer)
		n.Heal()
		expect(t, callee, nil)
		expect(t, caller, nil)
	}
}

func TestSeverAndDown(t *testing.T) {
	n, caller, _ := connected(t)
	n.Sever(0)
	expect(t, caller, io.EOF)
	n.Down(1)
	if conn, err := net.Dial("tcp", n.hosts[0].Routes[1]); err == nil {
		conn.Close()
		t.Error("a host that is down took a connection")
	}
}
