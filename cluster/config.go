package cluster

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/raft"

	"warren/cluster/liblog"
)

const maxNameBytes = 255

// Config describes one node.
type Config struct {
	// Name is for people, and must differ from every other member's. A new node
	// with the name of one that is down takes its place.
	Name    string
	DataDir string
	// Secret is shared by all members. Without one the node runs alone, and opens no port.
	Secret string
	// OldSecrets are accepted from peers too, while the secret is being replaced.
	OldSecrets []string
	// BindAddr is the cluster port. Gossip takes the next one.
	BindAddr string
	// AdvertiseAddr is where peers reach BindAddr. If empty, it is worked out.
	AdvertiseAddr string
	// Join lists some peers' cluster addresses, by name or number. It may include this node's.
	Join []string
	// BootstrapExpect is how many empty nodes found a new cluster. With zero, a node only joins.
	BootstrapExpect int
	// Memory is how many bytes the log's caches and the entries under way may take. Zero for no bound.
	Memory int64
	// Strangers is how many sockets each of the two ports keeps for callers that have not proven the secret. Zero for a default.
	Strangers int
	// ShortOfDisk, if set, tells a group that has started when to reclaim space without delay.
	ShortOfDisk func() bool
	Logger      *slog.Logger
	// Answer serves Ask. It is called from many goroutines.
	Answer func(question []byte) []byte
}

func (c Config) validate() error {
	switch {
	case c.Name == "" || len(c.Name) > maxNameBytes || !utf8.ValidString(c.Name) || strings.ContainsFunc(c.Name, unicode.IsControl):
		return fmt.Errorf("a node's name must be 1 to %d bytes of printable text", maxNameBytes)
	case c.BootstrapExpect < 0:
		return errors.New("--bootstrap-expect cannot be negative")
	case c.Secret == "" && (len(c.Join) > 0 || c.BootstrapExpect > 1 || len(c.OldSecrets) > 0):
		return errors.New("a cluster needs WARREN_CLUSTER_SECRET, the same on every node")
	}
	return nil
}

// tuning holds what tests scale down or replace.
type tuning struct {
	// snapshotBytes is how much must be written, or die, between snapshots.
	snapshotBytes int64
	// backlogBytes bounds the entries that are in the log and not yet applied, while
	// it is the Machine that holds them up. At the bound, new ones wait.
	backlogBytes int64
	// lagBytes is how far a follower may lag before the leader slows down.
	lagBytes int64
	// How much log the leader keeps for a follower that is down, and for one that is catching up.
	keepForStalled, keepForLaggard int64

	// tight is set when memory is too small for the defaults. See sizesFor and intake.
	tight bool
	// appendBytes ends a message to a follower, and forwardBytes one to the leader.
	// The last entry or proposal may overshoot.
	appendBytes, forwardBytes int
	socketBytes, windowBytes  int // See mesh.Config.

	// borrowFor is how long a read that meets damage waits for a peer with a good copy.
	borrowFor time.Duration

	compactEvery time.Duration
	// convalescence is how long a disk counts as sick after it was last outpaced.
	convalescence time.Duration
	// idleAppend is how often an idle leader sends an empty append. Commit notices
	// do that job, which leaves it only to find followers that have restarted.
	idleAppend time.Duration
	// listenFirst is how long founders wait to be called, if alone or with a silent
	// seed. A cluster calls at the last address of a missing member more often than that.
	listenFirst time.Duration
	wall        func() int64
	// route returns the address to dial for a peer's advertised one.
	route func(addr string) string
}

func defaultTuning() tuning {
	return tuning{
		snapshotBytes:  128 << 20,
		backlogBytes:   32 << 20,
		lagBytes:       32 << 20,
		keepForStalled: 192 << 20,
		keepForLaggard: 4 << 30,
		appendBytes:    4 << 20,
		forwardBytes:   2 << 20,
		socketBytes:    256 << 10,
		windowBytes:    16 << 20,
		borrowFor:      30 * time.Second,
		idleAppend:     time.Second,
		convalescence:  5 * time.Second,
		listenFirst:    3 * time.Second,
		compactEvery:   500 * time.Millisecond,
		wall:           func() int64 { return time.Now().UnixMilli() },
		route:          func(addr string) string { return addr },
	}
}

func raftConfig(id string, t tuning, logger *slog.Logger) *raft.Config {
	c := raft.DefaultConfig()
	c.LocalID, c.Logger, c.NoLegacyTelemetry = raft.ServerID(id), liblog.Raft(logger), true
	c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = raftTimeout, raftTimeout, raftTimeout
	c.ShutdownOnRemove = false
	c.CommitTimeout = t.idleAppend
	// Raft's limits count entries. They are set out of the way of those in bytes:
	// the transport fills appends, and compact takes snapshots and releases the log.
	c.MaxAppendEntries, c.BatchApplyCh = 1, true
	c.SnapshotThreshold, c.TrailingLogs, c.SnapshotInterval = math.MaxUint64, math.MaxUint64, time.Hour
	return c
}
