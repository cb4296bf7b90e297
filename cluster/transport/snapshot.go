package transport

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/hashicorp/raft"

	"warren/cluster/mesh"
	"warren/proto/clusterpb"
)

type chunkSender = clusterpb.Raft_InstallSnapshotClient

// InstallSnapshot implements raft.Transport.
func (t *Transport) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	f := t.follower(string(id))
	// Failing would send Raft into its long back-off, but an open snapshot pins
	// files. So for a follower that is down, it is closed before the wait.
	if !f.answering(req.Term) {
		if closer, ok := data.(io.Closer); ok {
			closer.Close()
		}
		for !f.answering(req.Term) && f.pause(req.Term) {
			continue
		}
		return errPutOff
	}
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	stream, err := clusterpb.NewRaftClient(t.mesh.Link(f.id).Bulk).InstallSnapshot(ctx)
	if err != nil {
		return err
	}
	err = stream.Send(&clusterpb.SnapshotChunk{Header: &clusterpb.SnapshotHeader{
		Term: req.Term, LastIndex: req.LastLogIndex, LastTerm: req.LastLogTerm,
		Configuration: req.Configuration, ConfigurationIndex: req.ConfigurationIndex, Size: req.Size,
	}})
	if err == nil {
		err = f.sendChunks(stream, req, data)
	}
	if err != nil && !errors.Is(err, io.EOF) { // EOF is a follower that has answered early.
		return err
	}
	reply, err := stream.CloseAndRecv()
	if err != nil {
		return err
	}
	resp.Term, resp.Success = reply.Term, reply.Success
	if reply.Success {
		f.record(req.Term, req.LastLogIndex, reply)
	}
	return nil
}

// errPutOff makes Raft start over with the latest snapshot.
var errPutOff = errors.New("the follower was down")

func (f *follower) answering(term uint64) bool {
	p := f.t.Progress(f.id)
	return p.Term == term && time.Since(p.Heard) < time.Second && f.t.mesh.Link(f.id).Up()
}

func (f *follower) sendChunks(stream chunkSender, req *raft.InstallSnapshotRequest, data io.Reader) error {
	chunkBytes := int64(f.t.appendBytes / 4)
	for left := req.Size; left > 0; left -= chunkBytes {
		f.mu.Lock()
		f.progress.Snapshot, f.progress.Advanced = req.LastLogIndex, time.Now()
		f.mu.Unlock()
		if f.t.raft().State() != raft.Leader {
			return raft.ErrLeadershipLost
		}
		chunk := make([]byte, min(left, chunkBytes))
		if _, err := io.ReadFull(data, chunk); err != nil {
			return err
		}
		if err := stream.Send(&clusterpb.SnapshotChunk{Payloads: [][]byte{chunk}}); err != nil {
			return err
		}
	}
	return nil
}

func (s server) InstallSnapshot(stream clusterpb.Raft_InstallSnapshotServer) error {
	t, ctx := s.t, stream.Context()
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	h := first.GetHeader()
	if term := t.raft().CurrentTerm(); h.GetTerm() < term {
		return stream.SendAndClose(t.reply(term, false))
	}
	// Installing it again would take the state back, and drop acknowledged entries.
	if t.store.Covers(h.LastIndex, h.LastTerm) {
		return stream.SendAndClose(t.reply(h.Term, t.store.WaitDurable(h.LastIndex) == nil))
	}
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(t.receiveChunks(stream, w, h.Size)) }()
	resp, err := call[raft.InstallSnapshotResponse](ctx, t, &raft.InstallSnapshotRequest{
		RPCHeader: headerFrom(mesh.Caller(ctx)), SnapshotVersion: raft.SnapshotVersionMax,
		Term: h.Term, LastLogIndex: h.LastIndex, LastLogTerm: h.LastTerm,
		Configuration: h.Configuration, ConfigurationIndex: h.ConfigurationIndex, Size: h.Size,
	}, r)
	if err != nil {
		return err
	}
	return stream.SendAndClose(t.reply(resp.Term, resp.Success))
}

// receiveChunks gives up on a silent leader, as Raft can do nothing else meanwhile, not even vote.
func (t *Transport) receiveChunks(stream clusterpb.Raft_InstallSnapshotServer, w *io.PipeWriter, size int64) error {
	for received := int64(0); received < size; {
		t.replica.Receiving(received, size)
		deaf := time.AfterFunc(deafAfter, func() { w.CloseWithError(errors.New("the leader stopped sending")) })
		chunk, err := stream.Recv()
		deaf.Stop()
		if err != nil {
			return err
		}
		for _, payload := range chunk.Payloads {
			n, err := w.Write(payload)
			if received += int64(n); err != nil {
				return err
			}
		}
	}
	return nil
}

func snapshotIndex(store Store) uint64 {
	if kept, _ := store.Snapshots().List(); len(kept) > 0 {
		return kept[0].Index
	}
	return 0
}

// Installing a snapshot drops a conflicting log, but Raft goes on believing in
// its last entry and refuses appends up to there for ever (hashicorp/raft issue
// 697). Only a conflicting append makes it think again. So it is sent one at
// index zero, and the log from RaftLog plays along without storing anything.

func (t *Transport) forgetDroppedLog(ctx context.Context, from raft.RPCHeader, term uint64) error {
	believed := t.raft().LastIndex()
	last, err := t.log.LastIndex()
	if err == nil && believed > last {
		_, err = t.append(ctx, &raft.AppendEntriesRequest{RPCHeader: from, Term: term, Entries: []*raft.Log{{Term: 1, Type: raft.LogNoop}}})
	}
	return err
}

// RaftLog returns the log that Raft must be given along with this transport.
func (t *Transport) RaftLog() raft.LogStore { return resettableLog{t.store.Outlines(), t.store} }

type resettableLog struct {
	raft.LogStore
	store Store
}

func (l resettableLog) GetLog(index uint64, entry *raft.Log) error {
	if index == 0 {
		if last, err := l.LastIndex(); err == nil && last == snapshotIndex(l.store) {
			*entry = raft.Log{}
			return nil
		}
	}
	return l.LogStore.GetLog(index, entry)
}

func (l resettableLog) StoreLogs(entries []*raft.Log) error {
	if len(entries) == 1 && entries[0].Index == 0 {
		return nil
	}
	return l.LogStore.StoreLogs(entries)
}
