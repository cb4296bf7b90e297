// Package cluster replicates a log of opaque proposals over a group of nodes, and
// applies it to a Machine on each. It knows nothing of AMQP.
//
// A lone node is a group of one, on the same code path. docs/clustering.md
// describes founding, membership and failover.
package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"warren/cluster/gossip"
	"warren/cluster/keys"
	"warren/cluster/liblog"
	"warren/cluster/mesh"
	"warren/cluster/storage"
	"warren/cluster/transport"
	"warren/cluster/wake"
	"warren/proto/clusterpb"
)

const closeTimeout = 30 * time.Second

// Group is this node's part in one Raft group.
//
// Start runs a goroutine for each job: forward, lead, watch, compact, examine, mend, report
// and the lobby's two. They wait on the news bell, and end with ctx.
type Group struct {
	id, name, dir    string
	tuning           tuning
	answer           func([]byte) []byte
	shortOfDisk      func() bool
	logger           *slog.Logger
	rarely, progress *liblog.Throttle

	store     *storage.Store
	identity  *identity
	applier   *applier
	transport *transport.Transport
	raft      *raft.Raft
	network   // All nil on a lone node.

	ctx     context.Context
	cancel  context.CancelCauseFunc
	tasks   sync.WaitGroup
	started atomic.Bool
	closing func() error
	failed  chan error
	news    bell // Of leadership, membership, links and peers.

	outbox outbox
	doubt  wake.Signal

	leading  atomic.Bool // Raft's state, which changes before a tenure begins.
	tenure   atomic.Pointer[tenure]
	clock    logClock
	steering sync.Mutex // Held to begin a tenure, change the membership, or hand over.

	latestLeader atomic.Pointer[string]
	voted        atomic.Pointer[time.Time] // For another node or itself.
	graveyard    graveyard
	ward         ward
	roster       atomic.Pointer[[]*clusterpb.Standing]
	published    publication
	mending      mending
}

type network struct {
	listener net.Listener
	mesh     *mesh.Mesh
	gossip   *gossip.Directory
	lobby    *lobby
	serving  sync.Once
}

// Open locks the data directory and binds the cluster's ports.
func Open(cfg Config) (*Group, error) {
	tuning, options := sizesFor(cfg.Memory)
	return open(cfg, tuning, options)
}

func open(cfg Config, tuning tuning, options storage.Options) (_ *Group, err error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	g := newGroup(cfg, tuning)
	options.OnFatal, options.Peers = g.fail, storePeers{g}
	if g.store, err = storage.Open(cfg.DataDir, options); err != nil {
		return nil, withRemedy(err, cfg.DataDir)
	}
	g.id, g.identity = g.store.Identity().NodeID, loadIdentity(g.store)
	if cfg.Secret != "" {
		if err := g.openNetwork(cfg); err != nil {
			return nil, errors.Join(err, g.Close())
		}
	}
	g.transport = transport.New(g.ctx, g.id, g.mesh, g.store, replica{g}, g.tuning.appendBytes)
	return g, nil
}

func newGroup(cfg Config, tuning tuning) *Group {
	g := &Group{name: cfg.Name, dir: cfg.DataDir, tuning: tuning, answer: cfg.Answer, shortOfDisk: cfg.ShortOfDisk, logger: cfg.Logger}
	if g.logger == nil {
		g.logger = slog.Default()
	}
	if g.answer == nil {
		g.answer = func([]byte) []byte { return nil }
	}
	if g.shortOfDisk == nil {
		g.shortOfDisk = func() bool { return false }
	}
	g.rarely, g.progress = liblog.NewThrottle(g.logger, liblog.Rarely), liblog.NewThrottle(g.logger, progressEvery)
	g.ctx, g.cancel = context.WithCancelCause(context.Background())
	g.closing, g.failed = sync.OnceValue(g.close), make(chan error, 1)
	g.outbox.filled, g.doubt, g.published.changed = wake.New(), wake.New(), wake.New()
	g.latestLeader.Store(new(""))
	g.voted.Store(&time.Time{})
	return g
}

func (g *Group) openNetwork(cfg Config) error {
	ring, err := keys.Derive(cfg.Secret, cfg.OldSecrets)
	if err != nil {
		return err
	}
	g.mesh = mesh.New(mesh.Config{
		ID: g.id, TLS: ring.TLS(), ClusterID: g.clusterID, Adopt: g.identity.adopt, Broken: g.news.ring,
		BufferBytes: g.tuning.socketBytes, WindowBytes: g.tuning.windowBytes, Strangers: cfg.Strangers,
		Starting: func() bool { return !g.started.Load() },
		Addr:     func(id string) string { return g.tuning.route(g.gossip.Addr(id)) },
	})
	g.lobby = &lobby{g: g, expect: cfg.BootstrapExpect, opened: time.Now()}
	clusterpb.RegisterLobbyServer(g.mesh.Server, g.lobby)
	clusterpb.RegisterPeerServer(g.mesh.Server, peerServer{g: g})
	clusterpb.RegisterDisksServer(g.mesh.Server, diskServer{g: g})
	clusterpb.RegisterLenderServer(g.mesh.Server, lenderServer{g: g})
	if g.listener, err = net.Listen("tcp", cfg.BindAddr); err != nil {
		return fmt.Errorf("cluster port: %w", err)
	}
	g.gossip, err = gossip.Open(g.ctx, gossip.Config{
		ID: g.id, BindAddr: cfg.BindAddr, AdvertiseAddr: cfg.AdvertiseAddr, Join: cfg.Join, Keys: ring.Gossip, Logger: g.logger,
		Found: g.peerStarted, Sockets: cfg.Strangers,
	})
	return err
}

func (g *Group) peerStarted(id string) {
	g.graveyard.forget(func(dead string, _ time.Time) bool { return dead == id })
	g.mesh.Found(id)
	g.news.ring()
}

// Start restores the machine from the last snapshot, and then in the background
// founds, joins or rejoins the cluster and applies its log.
func (g *Group) Start(machine Machine) error {
	g.applier = &applier{g: g, machine: machine}
	if err := g.mendTail(); err != nil {
		return err
	}
	if err := g.undoHalfFounding(); err != nil {
		return err
	}
	if err := g.startRaft(); err != nil {
		return err
	}
	if err := g.takePlace(); err != nil {
		return err
	}
	g.started.Store(true)
	for _, task := range []func(){g.forward, g.lead, g.watch, g.compact, g.examine, g.mend, g.report} {
		g.tasks.Go(task)
	}
	if g.mesh != nil {
		g.tasks.Go(g.lobby.seek)
		g.tasks.Go(g.lobby.run)
		g.serve()
	}
	return nil
}

// serve begins to answer on the cluster port, unless it already has.
func (g *Group) serve() {
	g.serving.Do(func() {
		g.tasks.Go(func() {
			if err := g.mesh.Serve(g.listener); err != nil {
				g.fail(fmt.Errorf("cluster port: %w", err))
			}
		})
	})
}

func (g *Group) startRaft() (err error) {
	var loading sync.WaitGroup
	loading.Go(func() { // On a goroutine that abandon may end.
		g.raft, err = raft.NewRaft(raftConfig(g.id, g.tuning, g.logger), g.applier,
			raftLog{g.transport.RaftLog(), g}, raftVotes{g.store.Stable(), g}, g.store.Snapshots(), g.transport)
	})
	loading.Wait()
	if g.raft == nil {
		g.fail(err)
		return context.Cause(g.ctx)
	}
	g.transport.Attach(g.raft)
	g.raft.RegisterObserver(raft.NewObserver(nil, false, g.observe))
	return nil
}

// observe is a filter that lets nothing through. Raft calls it in step with each change.
func (g *Group) observe(o *raft.Observation) bool {
	switch change := o.Data.(type) {
	case raft.RaftState:
		g.leading.Store(change == raft.Leader)
		// Only a leader hears the dead answer again, so an old proof may be stale.
		g.graveyard.forget(func(_ string, proved time.Time) bool { return time.Since(proved) > raftTimeout })
	case raft.LeaderObservation:
		if change.LeaderID != "" {
			g.latestLeader.Store(new(string(change.LeaderID)))
		}
	}
	g.news.ring()
	return false
}

func (g *Group) lastLeader() string { return *g.latestLeader.Load() }

// takePlace does what needs no peer: it founds a lone node's cluster.
func (g *Group) takePlace() error {
	members := g.members()
	alone := !slices.ContainsFunc(members, func(m Member) bool { return m.ID != g.id })
	switch {
	case g.mesh == nil && (!alone || len(members) == 0 && g.clusterID() != ""):
		return fmt.Errorf("data directory %s belongs to a cluster: set WARREN_CLUSTER_SECRET or, if the other nodes are lost, run 'warren cluster recover'", g.dir)
	case len(members) > 0:
		return g.identity.adopt(rand.Text()) // In case a founder crashed before it chose one.
	case g.mesh == nil:
		return g.found([]Member{{ID: g.id, Name: g.name}})
	}
	return nil
}

// ID returns the node's Raft ID, which belongs to its data directory.
func (g *Group) ID() string { return g.id }

// Read returns bytes of an applied entry. The caller must not change them.
func (g *Group) Read(ref Ref) ([]byte, error) { return g.store.Read(ref) }

// Failed yields the reason, if the group stops by itself: damage, a failing disk,
// an error from the Machine, or ErrRemoved. The node must then call Close and exit.
func (g *Group) Failed() <-chan error { return g.failed }

func (g *Group) fail(err error) {
	err = withRemedy(err, g.dir)
	if g.cancel(err); errors.Is(context.Cause(g.ctx), err) {
		select {
		case g.failed <- err:
		default:
		}
	}
}

// Close leaves the cluster's business, though not its membership, and unlocks the directory.
// It gives up on a disk that hangs, so that the process can exit.
func (g *Group) Close() error {
	if cause := context.Cause(g.ctx); errors.Is(cause, storage.ErrStalled) {
		go func() { _ = g.closing() }()
		return cause
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	err := within(ctx, g.closing)
	if ctx.Err() != nil {
		return fmt.Errorf("data directory %s is still busy %v after the request to stop", g.dir, closeTimeout)
	}
	return err
}

func (g *Group) close() (err error) {
	g.cancel(nil)
	if g.listener != nil {
		g.listener.Close() // First, so that peers find it refusing when their streams break.
	}
	var shutdown raft.Future
	if g.raft != nil {
		shutdown = g.raft.Shutdown() // It frees the calls that wait on Raft, for which the mesh waits.
	}
	if g.mesh != nil {
		g.mesh.Close()
	}
	if shutdown != nil {
		err = shutdown.Error()
	}
	g.tasks.Wait()
	if g.gossip != nil {
		err = errors.Join(err, g.gossip.Close())
	}
	return errors.Join(err, g.store.Close())
}
