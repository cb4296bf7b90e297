// Package mesh connects nodes by gRPC over mutual TLS, and addresses them by ID.
//
// Every call names its cluster and its target, and any other receiver refuses
// it. A wiped node on its old address therefore cannot answer as its old self.
package mesh

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"warren/cluster/gate"
	"warren/proto/clusterpb"
)

const (
	// maxMessage has room for the largest proposal and whatever travels with it.
	maxMessage = 160 << 20

	pingAfter   = 10 * time.Second // The least that gRPC allows a client.
	pingTimeout = 10 * time.Second

	clusterKey = "warren-cluster"
	fromKey    = "warren-from"
	toKey      = "warren-to"
)

// Config describes the local node.
type Config struct {
	ID  string
	TLS *tls.Config
	// Addr returns where a node is, or "" if that is not known.
	Addr func(id string) string
	// ClusterID returns "" while the node belongs to no cluster.
	ClusterID func() string
	// Adopt is called when a cluster's Raft first addresses a node that has none.
	Adopt func(clusterID string) error
	// Starting, if set, reports whether the node cannot yet take any call but Lend.
	Starting func() bool
	// Broken is called when a connection to a node is lost. It must not block.
	Broken func()
	// BufferBytes is how much one system call moves at most.
	BufferBytes int
	// WindowBytes is how much of a stream may arrive before it is read. It is fixed,
	// because measuring it costs a ping for every message.
	WindowBytes int
	// Strangers is how many sockets may be in their handshake. See gate.New.
	Strangers int
}

// Mesh is one node's server and its links to the others.
type Mesh struct {
	// Server takes the node's services before Serve is called.
	Server *grpc.Server

	cfg          Config
	creds        credentials.TransportCredentials
	closeSockets context.CancelFunc

	mu     sync.Mutex
	links  map[string]*Link
	closed bool
}

// New returns a mesh that neither listens nor dials yet.
func New(cfg Config) *Mesh {
	open, closeSockets := context.WithCancel(context.Background())
	m := &Mesh{cfg: cfg, creds: bufferedTLS{credentials.NewTLS(cfg.TLS), open, cfg.BufferBytes}, closeSockets: closeSockets, links: map[string]*Link{}}
	m.Server = grpc.NewServer(
		grpc.Creds(m.creds),
		grpc.ForceServerCodecV2(codec{}),
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.StaticStreamWindowSize(int32(cfg.WindowBytes)),
		grpc.StaticConnWindowSize(int32(cfg.WindowBytes)),
		grpc.ReadBufferSize(0),
		grpc.WriteBufferSize(cfg.BufferBytes),
		grpc.ConnectionTimeout(connectTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter, Timeout: pingTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingAfter / 2, PermitWithoutStream: true}),
		grpc.WaitForHandlers(true),
		grpc.UnaryInterceptor(m.admitUnary),
		grpc.StreamInterceptor(m.admitStream),
	)
	return m
}

// Serve answers calls until Close.
func (m *Mesh) Serve(listener net.Listener) error {
	if err := m.Server.Serve(gate.New(m.cfg.Strangers).Guard(listener)); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// Close ends all connections and waits for the calls being served.
func (m *Mesh) Close() {
	m.mu.Lock()
	m.closed = true
	m.mu.Unlock()
	m.Retain(func(string) bool { return false })
	m.closeSockets()
	m.Server.Stop()
}

// Link returns the link to a node, and keeps it connected from then on.
func (m *Mesh) Link(id string) *Link {
	m.mu.Lock()
	defer m.mu.Unlock()
	link := m.links[id]
	if link == nil {
		link = newLink(m, id)
		if m.closed {
			link.close()
		} else {
			m.links[id] = link
		}
	}
	return link
}

// Retain closes the links to all nodes that are not wanted.
func (m *Mesh) Retain(wanted func(id string) bool) {
	m.mu.Lock()
	var unwanted []*Link
	for id, link := range m.links {
		if !wanted(id) {
			unwanted = append(unwanted, link)
			delete(m.links, id)
		}
	}
	m.mu.Unlock()
	for _, link := range unwanted {
		link.close()
	}
}

// Found tells the mesh that a node has started, perhaps on a new address.
func (m *Mesh) Found(id string) {
	m.mu.Lock()
	link := m.links[id]
	m.mu.Unlock()
	if link != nil {
		link.redial()
	}
}

// Caller returns the ID of the node that made the call being served.
func Caller(ctx context.Context) string { return header(ctx, fromKey) }

func header(ctx context.Context, key string) string {
	return strings.Join(metadata.ValueFromIncomingContext(ctx, key), ",")
}

func (m *Mesh) admit(ctx context.Context, method string) error {
	if m.cfg.Starting != nil && m.cfg.Starting() && method != clusterpb.Lender_Lend_FullMethodName {
		return status.Errorf(codes.Unavailable, "node %s is starting", m.cfg.ID)
	}
	if method == clusterpb.Lobby_Visit_FullMethodName {
		return nil
	}
	if to := header(ctx, toKey); to != m.cfg.ID {
		return status.Errorf(codes.Unavailable, "node %s is no longer at this address", to)
	}
	if method == clusterpb.Lobby_Hello_FullMethodName {
		return nil
	}
	theirs := header(ctx, clusterKey)
	if m.cfg.ClusterID() == "" && theirs != "" && strings.HasPrefix(method, "/"+clusterpb.Raft_ServiceDesc.ServiceName+"/") {
		if err := m.cfg.Adopt(theirs); err != nil {
			return err
		}
	}
	if theirs == "" || theirs != m.cfg.ClusterID() {
		return status.Errorf(codes.Unavailable, "node %s is not in the caller's cluster", m.cfg.ID)
	}
	return nil
}

func (m *Mesh) admitUnary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if err := m.admit(ctx, info.FullMethod); err != nil {
		return nil, err
	}
	return handle(ctx, req)
}

func (m *Mesh) admitStream(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	if err := m.admit(stream.Context(), info.FullMethod); err != nil {
		return err
	}
	return handle(srv, stream)
}
