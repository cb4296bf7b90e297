package transport

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc"

	"warren/proto/clusterpb"
)

const (
	// appendEntries ends an append however small they are.
	appendEntries = 4096

	retryPause = 50 * time.Millisecond
	// deafAfter is how long a heartbeat may go unanswered before the link is redialled.
	deafAfter = 4 * time.Second
)

// Progress is the leader's knowledge of one follower.
type Progress struct {
	Term     uint64    // In which Match and Wall were learned.
	Match    uint64    // The follower has the log up to here.
	Applied  uint64    // By its own report.
	Snapshot uint64    // The last one sent to it, or being sent.
	Met      time.Time // When this node first tried to reach it.
	Heard    time.Time // Its last answer.
	Wall     int64     // Its Unix time, in milliseconds, at Heard.
	Advanced time.Time // When it last applied something, or took part of a snapshot.
}

type appendStream = grpc.BidiStreamingClient[clusterpb.AppendRequest, clusterpb.AppendResponse]

// exchange is a long-lived stream on which one request at a time awaits its answer.
type exchange struct {
	turn   sync.Mutex // Held from a request to its answer.
	stream appendStream
	cancel context.CancelFunc
}

type opener func(context.Context, ...grpc.CallOption) (appendStream, error)

// open waits a while for the connection, so as to resume the moment it is back.
func (e *exchange) open(ctx context.Context, open opener) (err error) {
	ctx, e.cancel = context.WithCancel(ctx)
	patience := time.AfterFunc(time.Second, e.cancel)
	defer patience.Stop()
	if e.stream, err = open(ctx, grpc.WaitForReady(true)); err != nil {
		e.drop()
	}
	return err
}

func (e *exchange) drop() {
	e.cancel()
	e.stream = nil
}

// follower is the leader's end of replication to one node.
type follower struct {
	t  *Transport
	id string

	appends, heartbeats exchange
	pace                *pace

	sending    sync.Mutex // Guards sent, and sending on the append stream.
	sent       sent
	sentUpTo   atomic.Uint64 // sent.lastIndex, for those who must not wait for the lock.
	announced  atomic.Uint64 // The highest commit index sent on that stream.
	announcing atomic.Bool   // A goroutine is on its way to announce.

	renewedIn atomic.Uint64 // The last term in which a snapshot was taken because it asked for a later one.

	mu       sync.Mutex
	progress Progress
}

// pause waits before a retry, and reports whether one is still called for.
func (f *follower) pause(term uint64) bool {
	select {
	case <-f.t.ctx.Done():
		return false
	case <-time.After(retryPause):
	}
	return f.t.leads(term) && f.isIn(f.t.raft().GetConfiguration().Configuration())
}

func (f *follower) heartbeat(req *raft.AppendEntriesRequest) (reply *clusterpb.AppendResponse, err error) {
	e, link := &f.heartbeats, f.t.mesh.Link(f.id)
	e.turn.Lock()
	defer e.turn.Unlock()
	if e.stream == nil {
		if err := e.open(f.t.ctx, clusterpb.NewRaftClient(link.Control).Heartbeat); err != nil {
			return nil, err
		}
	}
	deaf := time.AfterFunc(deafAfter, link.Reset)
	defer deaf.Stop()
	if err = e.stream.Send(&clusterpb.AppendRequest{Term: req.Term, Roster: f.t.replica.Roster()}); err == nil {
		reply, err = e.stream.Recv()
	}
	if err != nil {
		e.drop()
		return nil, err
	}
	f.record(req.Term, 0, reply)
	return reply, nil
}

func (f *follower) append(asked *raft.AppendEntriesRequest) (*clusterpb.AppendResponse, error) {
	e := &f.appends
	e.turn.Lock()
	defer e.turn.Unlock()
	if e.stream == nil {
		if err := e.open(f.t.ctx, clusterpb.NewRaftClient(f.t.mesh.Link(f.id).Bulk).Append); err != nil {
			return nil, err
		}
	}
	f.pace.awaitTurn()
	began := time.Now()
	req, err := f.t.withData(asked) // A copy, so that nothing large is kept for a follower that is down.
	if err != nil {
		return nil, err
	}
	if known := f.t.Progress(f.id); known.Term == req.Term && known.Match == req.PrevLogEntry {
		f.t.fill(&req) // Otherwise Raft is still searching for where the logs agree.
	}
	if err := f.awaitRemoval(&req); err != nil {
		return nil, err
	}
	last := req.PrevLogEntry + uint64(len(req.Entries))
	reply, err := f.roundTrip(&req, last)
	if err != nil {
		e.drop()
		f.forgetSent()
		return nil, err
	}
	if !reply.Success {
		last = 0
		f.forgetSent()
	}
	if len(req.Entries) > 0 {
		f.pace.answered(began, !reply.Success || last > f.t.raft().CommitIndex())
	}
	f.record(req.Term, last, reply)
	asked.Entries = req.Entries
	return reply, nil
}

// withData returns a copy of req in which no entry is a mere outline.
func (t *Transport) withData(req *raft.AppendEntriesRequest) (raft.AppendEntriesRequest, error) {
	whole := *req
	for i, outline := range req.Entries {
		if outline.Type != raft.LogCommand || outline.Data != nil {
			continue
		}
		entry := new(raft.Log)
		if err := t.log.GetLog(outline.Index, entry); err != nil {
			return whole, err
		}
		if entry.Term != outline.Term || entry.Type != outline.Type {
			return whole, raft.ErrLogNotFound // A later leader has replaced it.
		}
		whole.Entries = slices.Clone(whole.Entries)
		whole.Entries[i] = entry
	}
	return whole, nil
}

func (f *follower) roundTrip(req *raft.AppendEntriesRequest, last uint64) (*clusterpb.AppendResponse, error) {
	if err := f.send(req); err != nil {
		return nil, err
	}
	// gRPC's writer would sit behind the sync's system call. It takes two turns, as it yields once itself.
	runtime.Gosched()
	runtime.Gosched()
	// Raft counts the leader's own copy as soon as it is written. Keeping the follower's answer
	// from it until that copy is synced makes the count true. A sync begun when the first of these
	// entries was stored would miss the rest, and the round would last as long as two.
	if err := f.t.store.WaitDurable(last); err != nil {
		return nil, err
	}
	f.announce()
	return f.appends.stream.Recv()
}

// fill extends an append, which Raft can bound only by a count of entries, to a
// size in bytes. Raft works out what was matched from the request afterwards.
func (t *Transport) fill(req *raft.AppendEntriesRequest) {
	entries, size := req.Entries, 0
	for _, entry := range entries {
		size += len(entry.Data)
	}
	next, last := req.PrevLogEntry+uint64(len(entries))+1, t.raft().LastIndex()
	for ; next <= last && size < t.appendBytes && len(entries) < appendEntries; next++ {
		entry := new(raft.Log)
		if t.log.GetLog(next, entry) != nil {
			break // Raft meets the same error when it gets there.
		}
		entries, size = append(entries, entry), size+len(entry.Data)
	}
	if t.raft().CurrentTerm() == req.Term { // Or they might be a later leader's entries.
		req.Entries = entries
	}
}

func (f *follower) record(term, match uint64, reply *clusterpb.AppendResponse) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := &f.progress
	if reply.Term != term || term < p.Term {
		return
	}
	if term > p.Term {
		p.Term, p.Match = term, 0
	}
	p.Heard, p.Wall, p.Match = time.Now(), reply.Wall, max(p.Match, match)
	if reply.Applied > p.Applied {
		p.Advanced = p.Heard
	}
	p.Applied = reply.Applied
}
