// Package node wires one running node together: its replica, its AMQP server and its HTTP server.
package node

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"warren/cluster"
	"warren/cluster/liblog"
	"warren/node/allowance"
	"warren/node/amqp"
	"warren/node/auth"
	"warren/node/definitions"
	"warren/node/manage"
	"warren/node/metrics"
	"warren/node/replica"
	"warren/node/reset"
	"warren/node/resources"
	"warren/node/version"
)

// handOverTimeout bounds the wait for another node to take the lead at shutdown.
const handOverTimeout = 3 * time.Second

type node struct {
	config    *Config
	allowance *allowance.Allowance
	replica   *replica.Replica
	auth      *auth.Authenticator
	monitor   *resources.Monitor
	ports     *ports
	service   *manage.Service
	metrics   *metrics.Metrics
	stopping  atomic.Bool

	definitions *definitions.Import // From --definitions, until they are imported.
	imported    atomic.Bool
}

// Run runs a node until it fails, or until ctx ends and it has shut down in order.
func Run(ctx context.Context, config Config) (err error) {
	if err := config.validate(); err != nil {
		return err
	}
	n := &node{config: &config, metrics: metrics.New()}
	if err := config.Limits.Complete(); err != nil {
		return err
	}
	if config.Limits.Memory < safeMemoryLimit {
		config.Logger.Warn("with less than 256 MiB of memory, the node may not stay inside it", "memory_limit", config.Limits.Memory)
	}
	n.allowance = allowance.New(config.Limits.InFlight())
	if n.definitions, err = readDefinitions(config.Definitions, n.allowance); err != nil {
		return err
	}
	peers := new(replica.Peers)
	config.Cluster.Strangers = resources.SocketLimits(config.Limits).PerClusterPort
	config.Cluster.Memory = config.Limits.Log()
	config.Cluster.ShortOfDisk = func() bool { return n.monitor.Usage().ShortOfDisk() }
	config.Cluster.Answer, config.Cluster.Logger = peers.Serve, config.Logger
	group, err := cluster.Open(config.Cluster)
	if err != nil {
		return err
	}
	defer func() {
		if closeErr := group.Close(); err == nil {
			err = closeErr
		}
	}()

	if n.ports, err = openPorts(&config); err != nil {
		return err
	}
	defer n.ports.close()
	if n.monitor, err = resources.NewMonitor(config.Cluster.DataDir, config.Limits); err != nil {
		return err
	}
	n.replica = replica.New(group, replica.Config{
		NodeName: config.Cluster.Name, Founding: config.founding, Committed: n.metrics.Committed, Peers: peers, Logger: config.Logger,
		DataDir: config.Cluster.DataDir, HoldFormat: config.HoldFormat, Allowance: n.allowance, Monitor: n.monitor,
	})
	n.auth = auth.New(n.replica.Access, config.Logger)
	n.service = n.newService()
	if err := n.replica.Start(); err != nil {
		return err
	}
	config.Logger.Info("started", append([]any{"version", version.Version, "node", config.Cluster.Name}, n.ports.logged...)...)
	return n.run(ctx)
}

// stalledGrace is long enough to close the clients of a node whose disk hangs.
const stalledGrace = 5 * time.Second

var errStopRequested = errors.New("stop requested")

func (n *node) run(stop context.Context) error {
	// The replica outlives the request to stop, since closing clients in order needs it.
	tasks, ctx := errgroup.WithContext(context.WithoutCancel(stop))
	tasks.Go(func() error { return n.replica.Run(ctx) })
	tasks.Go(func() error { return n.monitor.Run(ctx, n.replica.Report) })
	tasks.Go(func() error { return reset.Serve(ctx, n.replica, n.config.Cluster.DataDir, n.config.Logger) })
	tasks.Go(func() error { return n.service.Run(ctx) })
	monitoring := n.monitoringRoutes()
	tasks.Go(func() error { return n.serveHTTP(ctx, n.service.Lend(n.routes(monitoring)), n.ports.http) })
	tasks.Go(func() error { return n.serveHTTP(ctx, n.service.Lend(monitoring), n.ports.metrics) })
	tasks.Go(func() error { return n.serveClients(ctx, stop) })
	tasks.Go(func() error {
		select {
		case err := <-n.replica.Group().Failed():
			return err
		case <-ctx.Done():
			return nil
		}
	})
	if err := n.replica.Group().UnlessStalled(stalledGrace, tasks.Wait); !errors.Is(err, errStopRequested) {
		return err
	}
	n.config.Logger.Info("stopped")
	return nil
}

// serveClients returns once all AMQP clients are closed. When asked to stop it first gives up the
// lead, so that their pending confirms, and the other nodes' clients, see no election.
func (n *node) serveClients(ctx, stop context.Context) error {
	if err := n.importDefinitions(ctx, stop); err != nil {
		return err
	}
	sockets := resources.SocketLimits(n.config.Limits)
	server := &amqp.Server{
		Replica: n.replica, Auth: n.auth, MaxMessageSize: n.config.MaxMessageSize, Logger: n.config.Logger,
		MaxConnections: sockets.Connections, MaxLogins: sockets.Logins,
		Mistakes:  liblog.NewThrottle(n.config.Logger, time.Second),
		Allowance: n.allowance,
	}
	var listeners sync.WaitGroup
	defer listeners.Wait()
	serving, closeClients := context.WithCancel(ctx)
	defer closeClients()
	listeners.Go(func() { server.CloseLaggards(serving) })
	for _, listener := range n.ports.amqp {
		listeners.Go(func() { server.Serve(serving, listener) })
	}

	select {
	case <-ctx.Done():
		return nil
	case <-stop.Done():
	}
	n.stopping.Store(true)
	handOver, cancel := context.WithTimeout(ctx, handOverTimeout)
	defer cancel()
	if err := n.replica.Group().HandOver(handOver); err != nil {
		n.config.Logger.Warn("could not hand over the lead", "error", err)
	}
	return errStopRequested
}
