package transport

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"warren/cluster/storage"
	"warren/proto/clusterpb"
)

// resumeFor is how long a broken transfer is tried again without any progress. After that the
// snapshot is closed, and the next one takes up the bodies where this one left off.
const resumeFor = 10 * time.Second

// errTooOld makes Raft start over with the snapshot that has just been taken.
var errTooOld = errors.New("the follower has part of a later snapshot")

// transfer sends what the follower lacks. It keeps broken connections from Raft, which would back
// off for longer each time, and then offer a later snapshot and all that has come with it.
func (f *follower) transfer(req *raft.InstallSnapshotRequest, snapshot *storage.Departure) (*clusterpb.AppendResponse, error) {
	f.noteSending(req.LastLogIndex)
	for {
		reply, err := f.sendRest(req, snapshot)
		if status.Code(err) != codes.Unavailable || time.Since(f.t.Progress(f.id).Advanced) > resumeFor || !f.pause(req.Term) {
			return reply, err
		}
	}
}

func (f *follower) sendRest(req *raft.InstallSnapshotRequest, snapshot *storage.Departure) (*clusterpb.AppendResponse, error) {
	ctx, cancel := context.WithCancel(f.t.ctx)
	defer cancel()
	stream, err := clusterpb.NewSnapshotsClient(f.t.mesh.Link(f.id).Bulk).Transfer(ctx)
	if err != nil {
		return nil, err
	}
	offer := snapshot.Offer()
	err = stream.Send(&clusterpb.TransferRequest{Offer: &clusterpb.SnapshotOffer{
		Header: headerOf(req), Name: offer.Name, FileBytes: offer.FileBytes, LiveBytes: offer.LiveBytes,
		Insist: f.renewedIn.Load() == req.Term,
	}})
	for err == nil || errors.Is(err, io.EOF) { // After EOF, Recv says how the stream has ended.
		var answer *clusterpb.TransferResponse
		if answer, err = stream.Recv(); err != nil {
			break
		}
		held := answer.GetHoldings()
		switch {
		case answer.GetTooOld() != nil:
			f.renewedIn.Store(req.Term)
			return nil, errors.Join(errTooOld, f.t.raft().Snapshot().Error())
		case held == nil:
			return answer.GetResult(), nil
		}
		err = f.sendChunks(req, func(w io.Writer) error {
			return snapshot.WriteRest(w, storage.Holdings{FileBytes: held.FileBytes, Through: held.Through})
		}, func(chunk [][]byte) error { return stream.Send(&clusterpb.TransferRequest{Payloads: chunk}) })
	}
	return nil, err
}

type transferServer struct {
	clusterpb.UnimplementedSnapshotsServer
	t *Transport
}

// Transfer hands Raft the snapshot only once it is all there, so the node can vote meanwhile.
func (s transferServer) Transfer(stream clusterpb.Snapshots_TransferServer) error {
	t := s.t
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	h := first.GetOffer().GetHeader()
	result := t.withoutInstalling(h)
	if result == nil {
		if err = t.receiveRest(stream, first.Offer); err == nil {
			result = t.withoutInstalling(h) // Much may have happened meanwhile.
		}
	}
	if result == nil && err == nil {
		result, err = t.install(stream.Context(), h, 0, nil)
	}
	switch {
	case errors.Is(err, storage.ErrOlderOffer):
		return stream.Send(&clusterpb.TransferResponse{Answer: &clusterpb.TransferResponse_TooOld{TooOld: &clusterpb.Empty{}}})
	case errors.Is(err, errLeaderSilent):
		return status.Error(codes.Unavailable, err.Error())
	case err != nil:
		return err
	}
	return stream.Send(&clusterpb.TransferResponse{Answer: &clusterpb.TransferResponse_Result{Result: result}})
}

func (t *Transport) receiveRest(stream clusterpb.Snapshots_TransferServer, o *clusterpb.SnapshotOffer) error {
	r, w := io.Pipe()
	defer r.Close()
	ask := func(held storage.Holdings) (io.Reader, error) {
		go receiveChunks(w, func() ([][]byte, error) {
			chunk, err := stream.Recv()
			return chunk.GetPayloads(), err
		})
		return r, stream.Send(&clusterpb.TransferResponse{Answer: &clusterpb.TransferResponse_Holdings{
			Holdings: &clusterpb.Holdings{FileBytes: held.FileBytes, Through: held.Through},
		}})
	}
	offer := storage.Offer{Index: o.Header.LastIndex, Term: o.Header.LastTerm, Name: o.Name, FileBytes: o.FileBytes, LiveBytes: o.LiveBytes}
	return t.store.Receive(offer, o.Insist, ask, func(there int64) { t.replica.Receiving(there, o.FileBytes+o.LiveBytes) })
}
