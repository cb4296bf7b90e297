// Package transport carries hashicorp/raft over the mesh, and makes up for what
// the library lacks: it tells followers of commits at once, sizes appends in
// bytes, and keeps the leader's deferred sync from being counted too early.
//
// Nodes are addressed by their Raft ID alone.
package transport

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc"

	"warren/cluster/mesh"
	"warren/cluster/storage"
	"warren/proto/clusterpb"
)

const voteTimeout = time.Second

var errClosed = errors.New("the transport is closed")

// Store is the local log and snapshot.
type Store interface {
	Log() raft.LogStore
	// Outlines is the log, but a command's data may be nil. Raft gets its entries from there.
	Outlines() raft.LogStore
	Snapshots() raft.SnapshotStore
	// Durable returns the last index that is synced.
	Durable() uint64
	// WaitDurable waits for an index, or the end of the log if that comes first.
	WaitDurable(index uint64) error
	// Covers reports whether the store has the history that ends with this entry.
	Covers(index, term uint64) bool
	// Receive takes in what the store lacks of a snapshot, for Raft to install.
	Receive(offer storage.Offer, insist bool, ask func(storage.Holdings) (io.Reader, error), progress func(int64)) error
}

// Replica is the rest of the local node.
type Replica interface {
	Applied() uint64
	// Wall returns Unix time in milliseconds.
	Wall() int64
	// AwaitRoom blocks while too many committed bytes wait to be applied.
	AwaitRoom()
	// Roster is sent with the leader's heartbeats, and handed to SetRoster on followers.
	Roster() []*clusterpb.Standing
	SetRoster([]*clusterpb.Standing)
	// Receiving is told now and then how much of a snapshot has arrived.
	Receiving(received, total int64)
}

// Transport implements raft.Transport.
type Transport struct {
	id      string
	mesh    *mesh.Mesh
	store   Store
	log     raft.LogStore
	replica Replica

	appendBytes int
	abstention

	ctx  context.Context
	rpcs chan raft.RPC
	node atomic.Pointer[raft.Raft]
	pair atomic.Pointer[Pairing]

	led, canvassed atomic.Pointer[time.Time]

	mu        sync.Mutex
	followers map[string]*follower
}

var _ raft.WithPreVote = (*Transport)(nil)

// New returns a transport, registered on the mesh. A lone node has a nil mesh.
// Once ctx ends every call fails, so that Raft can shut down. An append grows until it has appendBytes.
func New(ctx context.Context, id string, m *mesh.Mesh, store Store, replica Replica, appendBytes int) *Transport {
	t := &Transport{ctx: ctx, id: id, mesh: m, store: store, log: store.Log(), replica: replica, appendBytes: appendBytes}
	t.rpcs, t.followers = make(chan raft.RPC, 16), map[string]*follower{}
	t.led.Store(&time.Time{})
	t.canvassed.Store(&time.Time{})
	if m != nil {
		clusterpb.RegisterRaftServer(m.Server, server{t: t})
		clusterpb.RegisterSnapshotsServer(m.Server, transferServer{t: t})
	}
	return t
}

// Attach must be called before the mesh serves.
func (t *Transport) Attach(node *raft.Raft) { t.node.Store(node) }

func (t *Transport) raft() *raft.Raft { return t.node.Load() }

// Consumer implements raft.Transport.
func (t *Transport) Consumer() <-chan raft.RPC { return t.rpcs }

// LocalAddr implements raft.Transport.
func (t *Transport) LocalAddr() raft.ServerAddress { return raft.ServerAddress(t.id) }

// EncodePeer implements raft.Transport.
func (t *Transport) EncodePeer(id raft.ServerID, _ raft.ServerAddress) []byte { return []byte(id) }

// DecodePeer implements raft.Transport.
func (t *Transport) DecodePeer(id []byte) raft.ServerAddress { return raft.ServerAddress(id) }

// SetHeartbeatHandler declines Raft's fast path, which races with its main loop
// (hashicorp/raft issue 695).
func (t *Transport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline declines pipelining, which can hang (hashicorp/raft issue 612).
func (t *Transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// AppendEntries implements raft.Transport. It may add entries to req.
func (t *Transport) AppendEntries(id raft.ServerID, _ raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	f := t.follower(string(id))
	attempt := f.append
	if req.PrevLogEntry == 0 && len(req.Entries) == 0 && req.LeaderCommitIndex == 0 {
		attempt = f.heartbeat
	}
	// Raft would back off for up to ten seconds after failures, so they stay here.
	for {
		reply, err := (*clusterpb.AppendResponse)(nil), errResigned
		if !t.Vacant(req.Term) {
			reply, err = attempt(req)
		}
		if err == nil {
			*resp = raft.AppendEntriesResponse{Term: reply.Term, LastLog: reply.LastIndex, Success: reply.Success, NoRetryBackoff: reply.NoRetryBackoff}
			return nil
		}
		if errors.Is(err, raft.ErrLogNotFound) || !f.pause(req.Term) {
			return err
		}
	}
}

// RequestVote implements raft.Transport.
func (t *Transport) RequestVote(id raft.ServerID, _ raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	reply, err := t.vote(id, &clusterpb.VoteRequest{Term: req.Term, LastIndex: req.LastLogIndex, LastTerm: req.LastLogTerm, Nominated: req.LeadershipTransfer})
	resp.Term, resp.Granted = reply.GetTerm(), reply.GetGranted()
	return err
}

// RequestPreVote implements raft.WithPreVote.
func (t *Transport) RequestPreVote(id raft.ServerID, _ raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	reply, err := t.vote(id, &clusterpb.VoteRequest{Term: req.Term, LastIndex: req.LastLogIndex, LastTerm: req.LastLogTerm, PreVote: true})
	resp.Term, resp.Granted = reply.GetTerm(), reply.GetGranted()
	return err
}

func (t *Transport) vote(id raft.ServerID, req *clusterpb.VoteRequest) (*clusterpb.VoteResponse, error) {
	if t.Barred() {
		return nil, errBarred
	}
	ctx, cancel := context.WithTimeout(t.ctx, voteTimeout)
	defer cancel()
	return t.control(string(id)).Vote(ctx, req, grpc.WaitForReady(true))
}

// TimeoutNow implements raft.Transport.
func (t *Transport) TimeoutNow(id raft.ServerID, _ raft.ServerAddress, _ *raft.TimeoutNowRequest, _ *raft.TimeoutNowResponse) error {
	return t.Nominate(string(id), t.raft().CurrentTerm())
}

// Nominate makes a voter, perhaps this node, stand for election at once if it is
// still in the given term. That skips the pre-vote, so the caller must know that
// there is no leader worth keeping.
func (t *Transport) Nominate(id string, term uint64) error {
	ctx, cancel := context.WithTimeout(t.ctx, voteTimeout)
	defer cancel()
	if id == t.id {
		return t.acceptNomination(ctx, term)
	}
	_, err := t.control(id).Nominate(ctx, &clusterpb.Nomination{Term: term})
	return err
}

func (t *Transport) control(id string) clusterpb.RaftClient {
	return clusterpb.NewRaftClient(t.mesh.Link(id).Control)
}

// LeaderHeard returns when a current leader last reached this node.
func (t *Transport) LeaderHeard() time.Time { return *t.led.Load() }

// Canvassed returns when another node last took this one for a voter in an election.
func (t *Transport) Canvassed() time.Time { return *t.canvassed.Load() }

func (t *Transport) follower(id string) *follower {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.followers[id]
	if f == nil {
		f = &follower{t: t, id: id, pace: newPace(), progress: Progress{Met: time.Now()}}
		t.followers[id] = f
	}
	return f
}

// Progress returns what this node, as leader, last learned of a follower.
func (t *Transport) Progress(id string) Progress {
	t.mu.Lock()
	f := t.followers[id]
	t.mu.Unlock()
	if f == nil {
		return Progress{Met: time.Now()}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.progress
}
