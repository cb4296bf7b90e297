package transport

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"warren/cluster/mesh"
	"warren/proto/clusterpb"
)

// server hands the calls of other nodes to the local Raft.
type server struct {
	clusterpb.UnimplementedRaftServer
	t *Transport
}

func headerFrom(id string) raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(id), Addr: []byte(id)}
}

// post queues a command for Raft's main loop.
func (t *Transport) post(ctx context.Context, command any, body io.Reader) (<-chan raft.RPCResponse, error) {
	answer := make(chan raft.RPCResponse, 1)
	select {
	case t.rpcs <- raft.RPC{Command: command, Reader: body, RespChan: answer}:
		return answer, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-t.ctx.Done():
		return nil, errClosed
	}
}

// call posts a command and awaits Raft's response, of type R.
func call[R any](ctx context.Context, t *Transport, command any, body io.Reader) (*R, error) {
	answer, err := t.post(ctx, command, body)
	if err != nil {
		return nil, err
	}
	select {
	case a := <-answer:
		response, _ := a.Response.(*R)
		return response, a.Error
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-t.ctx.Done():
		return nil, errClosed
	}
}

func (t *Transport) reply(term uint64, success bool) *clusterpb.AppendResponse {
	return &clusterpb.AppendResponse{Term: term, Success: success, Applied: t.replica.Applied(), Wall: t.replica.Wall()}
}

func (s server) Append(stream clusterpb.Raft_AppendServer) error {
	return s.serve(stream, s.t.receiveAppend)
}

func (s server) Heartbeat(stream clusterpb.Raft_HeartbeatServer) error {
	return s.serve(stream, s.t.receiveHeartbeat)
}

type receiver func(context.Context, raft.RPCHeader, *clusterpb.AppendRequest) (*clusterpb.AppendResponse, error)

func (s server) serve(stream clusterpb.Raft_AppendServer, receive receiver) error {
	ctx := stream.Context()
	from := headerFrom(mesh.Caller(ctx))
	for {
		req, err := stream.Recv()
		if err != nil {
			return err
		}
		if req.Term >= s.t.raft().CurrentTerm() {
			s.t.led.Store(new(time.Now()))
		}
		reply, err := receive(ctx, from, req)
		if err == nil && reply != nil {
			err = stream.Send(reply)
		}
		if err != nil {
			return err
		}
	}
}

// receiveHeartbeat answers the known leader without waiting for the main loop,
// which may be in a slow sync: load must not cost the leader its majority.
func (t *Transport) receiveHeartbeat(ctx context.Context, from raft.RPCHeader, req *clusterpb.AppendRequest) (*clusterpb.AppendResponse, error) {
	command := &raft.AppendEntriesRequest{RPCHeader: from, Term: req.Term}
	if _, leader := t.raft().LeaderWithID(); string(leader) != string(from.ID) || req.Term != t.raft().CurrentTerm() {
		return t.append(ctx, command)
	}
	t.replica.SetRoster(req.Roster)
	select {
	case t.rpcs <- raft.RPC{Command: command, RespChan: make(chan raft.RPCResponse, 1)}:
	default:
	}
	return t.reply(req.Term, true), nil
}

func (t *Transport) receiveAppend(ctx context.Context, from raft.RPCHeader, req *clusterpb.AppendRequest) (*clusterpb.AppendResponse, error) {
	if len(req.Entries) != len(req.Payloads) {
		return nil, errors.New("an append has entries without data")
	}
	command := &raft.AppendEntriesRequest{
		RPCHeader: from, Term: req.Term, PrevLogEntry: req.PrevIndex, PrevLogTerm: req.PrevTerm, LeaderCommitIndex: req.Commit,
	}
	for i, header := range req.Entries {
		command.Entries = append(command.Entries, &raft.Log{
			Index: req.PrevIndex + 1 + uint64(i), Term: header.Term, Type: raft.LogType(header.Type),
			Data: req.Payloads[i], Extensions: header.Extensions,
		})
	}
	// What a snapshot covers is committed, and so agrees with any current leader.
	// Raft would compare it with a log that is gone, and refuse the append for ever.
	if covered := snapshotIndex(t.store); req.PrevIndex <= covered {
		command.Entries = command.Entries[min(covered-req.PrevIndex, uint64(len(command.Entries))):]
		command.PrevLogEntry, command.PrevLogTerm = 0, 0
	}
	if req.Notice {
		_, err := t.post(ctx, command, nil)
		return nil, err
	}
	t.replica.AwaitRoom()
	if err := t.forgetDroppedLog(ctx, from, req.Term); err != nil {
		return nil, err
	}
	reply, err := t.append(ctx, command)
	if err == nil && reply.Success {
		// A former leader may match entries that it is still syncing.
		err = t.store.WaitDurable(req.PrevIndex + uint64(len(req.Entries)))
	}
	return reply, err
}

func (t *Transport) append(ctx context.Context, command *raft.AppendEntriesRequest) (*clusterpb.AppendResponse, error) {
	resp, err := call[raft.AppendEntriesResponse](ctx, t, command, nil)
	if err != nil {
		return nil, err
	}
	reply := t.reply(resp.Term, resp.Success)
	reply.LastIndex, reply.NoRetryBackoff = resp.LastLog, resp.NoRetryBackoff
	return reply, nil
}

func (s server) Vote(ctx context.Context, req *clusterpb.VoteRequest) (*clusterpb.VoteResponse, error) {
	s.t.canvassed.Store(new(time.Now()))
	from := s.t.candidateHeader(mesh.Caller(ctx))
	if req.PreVote {
		command := &raft.RequestPreVoteRequest{RPCHeader: from, Term: req.Term, LastLogIndex: req.LastIndex, LastLogTerm: req.LastTerm}
		resp, err := call[raft.RequestPreVoteResponse](ctx, s.t, command, nil)
		if err != nil {
			return nil, err
		}
		return &clusterpb.VoteResponse{Term: resp.Term, Granted: resp.Granted}, nil
	}
	command := &raft.RequestVoteRequest{
		RPCHeader: from, Term: req.Term, LastLogIndex: req.LastIndex, LastLogTerm: req.LastTerm, LeadershipTransfer: req.Nominated,
	}
	resp, err := call[raft.RequestVoteResponse](ctx, s.t, command, nil)
	if err != nil {
		return nil, err
	}
	return &clusterpb.VoteResponse{Term: resp.Term, Granted: resp.Granted}, nil
}

// candidateHeader passes a candidate off as a known voter. Raft refuses any other, so a
// node that has missed a change of membership could never elect the leader who would
// tell it. Raft reads the ID for that check alone, and gives its vote to the address.
func (t *Transport) candidateHeader(id string) raft.RPCHeader {
	header := headerFrom(id)
	if voters := t.voters(); len(voters) > 0 {
		header.ID = []byte(voters[0])
	}
	return header
}

func (t *Transport) voters() (ids []string) {
	for _, s := range t.raft().GetConfiguration().Configuration().Servers {
		if s.Suffrage == raft.Voter {
			ids = append(ids, string(s.ID))
		}
	}
	return ids
}

func (s server) Nominate(ctx context.Context, req *clusterpb.Nomination) (*clusterpb.Empty, error) {
	s.t.canvassed.Store(new(time.Now()))
	return &clusterpb.Empty{}, s.t.acceptNomination(ctx, req.Term)
}

var errLapsed = errors.New("the nomination has lapsed")

func (t *Transport) acceptNomination(ctx context.Context, term uint64) error {
	if !slices.Contains(t.voters(), t.id) {
		return errLapsed
	}
	return t.Stand(ctx, term)
}

// Stand starts an election, whether or not this node has a vote. Raft obeys
// TimeoutNow whatever its term or state, so those are checked here.
func (t *Transport) Stand(ctx context.Context, term uint64) error {
	if t.Barred() {
		return errBarred
	}
	state := t.raft().State()
	if state == raft.Leader || t.raft().CurrentTerm() != term {
		return errLapsed
	}
	if state == raft.Candidate {
		// A candidate would sit out its timer. A newer term makes it a follower first.
		if _, err := t.append(ctx, &raft.AppendEntriesRequest{RPCHeader: headerFrom(""), Term: term + 1}); err != nil {
			return err
		}
	}
	_, err := call[raft.TimeoutNowResponse](ctx, t, &raft.TimeoutNowRequest{RPCHeader: headerFrom(t.id)}, nil)
	return err
}

// LastEntry returns the end of the log, once the appends already received are in it.
func (t *Transport) LastEntry(ctx context.Context) (index, term uint64, err error) {
	// An append from term zero waits its turn, is refused, and changes nothing.
	if _, err := t.append(ctx, &raft.AppendEntriesRequest{RPCHeader: headerFrom("")}); err != nil {
		return 0, 0, err
	}
	var last raft.Log
	if index, err = t.log.LastIndex(); err == nil && index > 0 {
		err = t.store.Outlines().GetLog(index, &last)
	}
	return last.Index, last.Term, err
}
