package mesh

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/keepalive"
)

const connectTimeout = 3 * time.Second

// Link is the pair of connections from this node to another.
type Link struct {
	// Control carries votes and heartbeats, which must not queue behind Bulk.
	Control, Bulk *grpc.ClientConn

	mesh *Mesh
	id   string

	mu      sync.Mutex
	sockets [2]dialed // Of Control and Bulk.
}

type dialed struct {
	net.Conn
	addr string
}

func newLink(m *Mesh, id string) *Link {
	l := &Link{mesh: m, id: id}
	l.Control, l.Bulk = l.newConn(&l.sockets[0]), l.newConn(&l.sockets[1])
	go l.keepConnected(l.Control)
	go l.keepConnected(l.Bulk)
	return l
}

func (l *Link) newConn(slot *dialed) *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///warren",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			socket, err := l.dial(ctx)
			l.mu.Lock()
			defer l.mu.Unlock()
			*slot = socket
			return socket.Conn, err
		}),
		grpc.WithTransportCredentials(l.mesh.creds),
		grpc.WithPerRPCCredentials(envelope{l}),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(codec{}), grpc.MaxCallRecvMsgSize(maxMessage), grpc.MaxRetryRPCBufferSize(0)),
		grpc.WithStaticStreamWindowSize(window),
		grpc.WithStaticConnWindowSize(window),
		grpc.WithReadBufferSize(0),
		grpc.WithWriteBufferSize(socketBuffer),
		grpc.WithSharedWriteBuffer(true),
		grpc.WithIdleTimeout(0),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: pingTimeout, PermitWithoutStream: true}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 500 * time.Millisecond},
			MinConnectTimeout: connectTimeout,
		}),
	)
	if err != nil {
		panic(err) // The target and the options are constants.
	}
	return conn
}

func (l *Link) dial(ctx context.Context) (dialed, error) {
	addr := l.mesh.cfg.Addr(l.id)
	if addr == "" {
		return dialed{}, fmt.Errorf("the address of node %s is not known", l.id)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	return dialed{conn, addr}, err
}

// keepConnected runs until the connection is closed. Left alone, gRPC would
// reconnect only for the next call, and a death would go unseen until then.
func (l *Link) keepConnected(conn *grpc.ClientConn) {
	for state := conn.GetState(); state != connectivity.Shutdown; state = conn.GetState() {
		if state == connectivity.Idle {
			conn.Connect()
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
	socket, err := l.dial(ctx)
	if err == nil {
		socket.Close()
	}
	return isRefusal(err)
}

// Reset drops the connections, so that fresh ones are made. After a partition
// that is much quicker than waiting for TCP to retransmit.
func (l *Link) Reset() { l.dropUnless("") }

func (l *Link) redial() {
	l.dropUnless(l.mesh.cfg.Addr(l.id))
	l.Control.ResetConnectBackoff()
	l.Bulk.ResetConnectBackoff()
}

func (l *Link) dropUnless(addr string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, socket := range l.sockets {
		if socket.Conn != nil && socket.addr != addr {
			socket.Close()
		}
	}
}

func (l *Link) close() {
	l.Reset() // Otherwise Close waits to say goodbye to a peer that may be stuck.
	l.Control.Close()
	l.Bulk.Close()
}

// envelope addresses each call on a link.
type envelope struct{ *Link }

func (e envelope) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{clusterKey: e.mesh.cfg.ClusterID(), fromKey: e.mesh.cfg.ID, toKey: e.id}, nil
}

func (envelope) RequireTransportSecurity() bool { return true }
