//go:build clients

package clients

import (
	"bytes"
	"io"
	"net"
	"sync"
	"testing"
)

// A relay stands between clients and a node as a load balancer does, and can lose a
// connection without telling the node.
type relay struct {
	listener net.Listener

	mu         sync.Mutex
	target     string
	links      []link
	fromBroker bytes.Buffer
}

type link struct{ client, broker net.Conn }

func startRelay(t *testing.T, target string) *relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	r := &relay{listener: listener, target: target}
	t.Cleanup(func() {
		_ = listener.Close()
		r.abandon(target)()
	})
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			r.connect(client)
		}
	}()
	return r
}

func (r *relay) addr() string { return r.listener.Addr().String() }

func (r *relay) connect(client net.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	broker, err := net.Dial("tcp", r.target)
	if err != nil {
		_ = client.Close()
		return
	}
	r.links = append(r.links, link{client, broker})
	go func() {
		// A client that hangs up gives EOF, and one that was abandoned gives an error.
		if _, err := io.Copy(broker, client); err == nil {
			_ = broker.Close()
		}
	}()
	go func() {
		_, _ = io.Copy(client, io.TeeReader(broker, r))
		_ = client.Close()
	}()
}

// abandon disconnects the clients and sends new ones to target. The old node's side of
// each connection stays open until closeOld is called.
func (r *relay) abandon(target string) (closeOld func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	old := r.links
	r.target, r.links = target, nil
	for _, l := range old {
		_ = l.client.Close()
	}
	return func() {
		for _, l := range old {
			_ = l.broker.Close()
		}
	}
}

// Write records what a node sent.
func (r *relay) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.fromBroker.Write(p)
}

// carried reports whether a node has sent text to any client.
func (r *relay) carried(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return bytes.Contains(r.fromBroker.Bytes(), []byte(text))
}
