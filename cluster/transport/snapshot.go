package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"warren/cluster/mesh"
	"warren/cluster/storage"
	"warren/proto/clusterpb"
)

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
	snapshot, ok := data.(*storage.Departure)
	if !ok {
		return fmt.Errorf("cannot send a snapshot from a %T", data)
	}
	reply, err := f.transfer(req, snapshot)
	if status.Code(err) == codes.Unimplemented {
		reply, err = f.sendWhole(req, snapshot)
	}
	if err != nil {
		return err
	}
	resp.Term, resp.Success = reply.GetTerm(), reply.GetSuccess()
	if resp.Success {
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

func headerOf(req *raft.InstallSnapshotRequest) *clusterpb.SnapshotHeader {
	return &clusterpb.SnapshotHeader{
		Term: req.Term, LastIndex: req.LastLogIndex, LastTerm: req.LastLogTerm,
		Configuration: req.Configuration, ConfigurationIndex: req.ConfigurationIndex, Size: req.Size,
	}
}

// sendWhole is for a follower of the first release, which can take a snapshot only in one go.
func (f *follower) sendWhole(req *raft.InstallSnapshotRequest, data io.Reader) (*clusterpb.AppendResponse, error) {
	ctx, cancel := context.WithCancel(f.t.ctx)
	defer cancel()
	stream, err := clusterpb.NewRaftClient(f.t.mesh.Link(f.id).Bulk).InstallSnapshot(ctx)
	if err != nil {
		return nil, err
	}
	if err = stream.Send(&clusterpb.SnapshotChunk{Header: headerOf(req)}); err == nil {
		err = f.sendChunks(req, func(w io.Writer) error {
			_, err := io.Copy(w, data)
			return err
		}, func(chunk [][]byte) error { return stream.Send(&clusterpb.SnapshotChunk{Payloads: chunk}) })
	}
	if err != nil && !errors.Is(err, io.EOF) { // EOF is a follower that has answered early.
		return nil, err
	}
	return stream.CloseAndRecv()
}

func (f *follower) noteSending(index uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.progress.Snapshot, f.progress.Advanced = index, time.Now()
}

// sendChunks sends all that fill writes, for as long as this node leads.
func (f *follower) sendChunks(req *raft.InstallSnapshotRequest, fill func(io.Writer) error, send func([][]byte) error) error {
	chunks := &chunker{size: f.t.appendBytes / 4, send: func(chunk []byte) error {
		f.noteSending(req.LastLogIndex)
		if f.t.raft().State() != raft.Leader {
			return raft.ErrLeadershipLost
		}
		return send([][]byte{chunk})
	}}
	if err := fill(chunks); err != nil {
		return err
	}
	return chunks.flush()
}

// chunker is a bufio.Writer that never uses a buffer twice, as the codec sends from it later.
type chunker struct {
	size    int
	send    func([]byte) error
	pending []byte
}

func (c *chunker) Write(b []byte) (int, error) {
	if len(c.pending)+len(b) > cap(c.pending) {
		if err := c.flush(); err != nil {
			return 0, err
		}
		c.pending = make([]byte, 0, max(c.size, len(b)))
	}
	c.pending = append(c.pending, b...)
	return len(b), nil
}

func (c *chunker) flush() error {
	if len(c.pending) == 0 {
		return nil
	}
	return c.send(c.pending)
}

// InstallSnapshot takes what sendWhole sends.
func (s server) InstallSnapshot(stream clusterpb.Raft_InstallSnapshotServer) error {
	t := s.t
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	h := first.GetHeader()
	if reply := t.withoutInstalling(h); reply != nil {
		return stream.SendAndClose(reply)
	}
	r, w := io.Pipe()
	defer r.Close()
	var received int64
	go receiveChunks(w, func() ([][]byte, error) {
		t.replica.Receiving(received, h.Size)
		chunk, err := stream.Recv()
		for _, payload := range chunk.GetPayloads() {
			received += int64(len(payload))
		}
		return chunk.GetPayloads(), err
	})
	reply, err := t.install(stream.Context(), h, h.Size, r)
	if err != nil {
		return err
	}
	return stream.SendAndClose(reply)
}

// withoutInstalling returns the answer to a snapshot that is not to be installed, or nil.
func (t *Transport) withoutInstalling(h *clusterpb.SnapshotHeader) *clusterpb.AppendResponse {
	if term := t.raft().CurrentTerm(); h == nil || h.Term < term {
		return t.reply(term, false)
	}
	// Installing it again would take the state back, and drop acknowledged entries.
	if t.store.Covers(h.LastIndex, h.LastTerm) {
		return t.reply(h.Term, t.store.WaitDurable(h.LastIndex) == nil)
	}
	return nil
}

// install has Raft install a snapshot, of which size bytes are yet to be read.
func (t *Transport) install(ctx context.Context, h *clusterpb.SnapshotHeader, size int64, data io.Reader) (*clusterpb.AppendResponse, error) {
	resp, err := call[raft.InstallSnapshotResponse](ctx, t, &raft.InstallSnapshotRequest{
		RPCHeader: headerFrom(mesh.Caller(ctx)), SnapshotVersion: raft.SnapshotVersionMax,
		Term: h.Term, LastLogIndex: h.LastIndex, LastLogTerm: h.LastTerm,
		Configuration: h.Configuration, ConfigurationIndex: h.ConfigurationIndex, Size: size,
	}, io.LimitReader(data, size))
	if err != nil {
		return nil, err
	}
	return t.reply(resp.Term, resp.Success), nil
}

var errLeaderSilent = errors.New("the leader stopped sending")

// receiveChunks fills a pipe until the stream ends. It gives up on a silent leader, which would keep
// out the next one. During sendWhole, Raft can do nothing else, not even vote.
func receiveChunks(w *io.PipeWriter, next func() ([][]byte, error)) {
	var err error
	for err == nil {
		deaf := time.AfterFunc(deafAfter, func() { w.CloseWithError(errLeaderSilent) })
		var payloads [][]byte
		payloads, err = next()
		deaf.Stop()
		for i := 0; i < len(payloads) && err == nil; i++ {
			_, err = w.Write(payloads[i])
		}
	}
	w.CloseWithError(err)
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
