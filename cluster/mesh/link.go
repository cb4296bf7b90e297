package mesh

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/keepalive"

	"warren/cluster/wake"
)

const (
	connectTimeout = 3 * time.Second
	minRedialWait  = 10 * time.Millisecond
	maxRedialWait  = 500 * time.Millisecond
)

// Link is the pair of connections from this node to another.
type Link struct {
	// Control carries votes and heartbeats, which must not queue behind Bulk.
	Control, Bulk *grpc.ClientConn

	mesh    *Mesh
	id      string
	dialers [2]*dialer
}

func newLink(m *Mesh, id string) *Link {
	l := &Link{mesh: m, id: id}
	for i := range l.dialers {
		l.dialers[i] = &dialer{link: l, hurry: wake.New()}
	}
	l.Control, l.Bulk = l.newConn(l.dialers[0]), l.newConn(l.dialers[1])
	return l
}

func (l *Link) newConn(d *dialer) *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///warren",
		grpc.WithContextDialer(d.dial),
		grpc.WithTransportCredentials(l.mesh.creds),
		grpc.WithPerRPCCredentials(envelope{l}),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(codec{}), grpc.MaxCallRecvMsgSize(maxMessage), grpc.MaxRetryRPCBufferSize(0)),
		grpc.WithStaticStreamWindowSize(int32(l.mesh.cfg.WindowBytes)),
		grpc.WithStaticConnWindowSize(int32(l.mesh.cfg.WindowBytes)),
		grpc.WithReadBufferSize(0),
		grpc.WithWriteBufferSize(l.mesh.cfg.BufferBytes),
		grpc.WithIdleTimeout(0),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: pingTimeout, PermitWithoutStream: true}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: time.Millisecond, MaxDelay: time.Millisecond}, // See dialer.
			MinConnectTimeout: connectTimeout,
		}),
	)
	if err != nil {
		panic(err) // The target and the options are constants.
	}
	go l.keepConnected(conn, d)
	return conn
}

func (l *Link) dial(ctx context.Context) (conn net.Conn, addr string, err error) {
	if addr = l.mesh.cfg.Addr(l.id); addr == "" {
		return nil, "", fmt.Errorf("the address of node %s is not known", l.id)
	}
	conn, err = new(net.Dialer).DialContext(ctx, "tcp", addr)
	return conn, addr, err
}

// keepConnected runs until the connection is closed. Left alone, gRPC would
// reconnect only for the next call, and a death would go unseen until then.
func (l *Link) keepConnected(conn *grpc.ClientConn, d *dialer) {
	for state := conn.GetState(); state != connectivity.Shutdown; state = conn.GetState() {
		switch state {
		case connectivity.Idle:
			conn.Connect()
		case connectivity.Ready:
			d.wait.Store(0)
		}
		conn.WaitForStateChange(context.Background(), state)
		if state == connectivity.Ready {
			l.mesh.cfg.Broken()
		}
	}
}

// Up reports whether the control connection stands.
func (l *Link) Up() bool { return l.Control.GetState() == connectivity.Ready }

// Refusing reports whether the node's host says that nothing listens on its port.
func (l *Link) Refusing(ctx context.Context) bool {
	socket, _, err := l.dial(ctx)
	if err == nil {
		socket.Close()
	}
	return isRefusal(err)
}

// Reset drops the connections, so that fresh ones are made. After a partition
// that is much quicker than waiting for TCP to retransmit.
func (l *Link) Reset() {
	for _, d := range l.dialers {
		d.dropUnless("")
	}
}

func (l *Link) redial() {
	for _, d := range l.dialers {
		d.dropUnless(l.mesh.cfg.Addr(l.id))
		d.hurry.Raise()
	}
}

func (l *Link) close() {
	l.Reset() // Otherwise Close waits to say goodbye to a peer that may be stuck.
	l.Control.Close()
	l.Bulk.Close()
}

// dialer makes the sockets of one connection. It does the backing off, because
// gRPC's way to cut its own short, ResetConnectBackoff, races on a map.
type dialer struct {
	link  *Link
	wait  atomic.Int64 // Before the next attempt.
	hurry wake.Signal

	mu     sync.Mutex
	socket net.Conn
	addr   string
}

func (d *dialer) dial(ctx context.Context, _ string) (net.Conn, error) {
	wait := time.Duration(d.wait.Load())
	select {
	case <-time.After(wait):
	case <-d.hurry:
		wait = 0
	case <-ctx.Done():
	}
	d.wait.Store(int64(min(max(2*wait, minRedialWait), maxRedialWait)))
	socket, addr, err := d.link.dial(ctx)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.socket, d.addr = socket, addr
	return socket, err
}

func (d *dialer) dropUnless(addr string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.socket != nil && d.addr != addr {
		d.socket.Close()
	}
}

// envelope addresses each call on a link.
type envelope struct{ *Link }

func (e envelope) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{clusterKey: e.mesh.cfg.ClusterID(), fromKey: e.mesh.cfg.ID, toKey: e.id}, nil
}

func (envelope) RequireTransportSecurity() bool { return true }
