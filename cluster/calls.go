package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"warren/cluster/keys"
	"warren/proto/clusterpb"
)

// peerServer answers the other members. Its methods stand beside their callers.
type peerServer struct {
	clusterpb.UnimplementedPeerServer
	g *Group
}

// Ask has a member, perhaps this node, answer a question with its Config.Answer.
// It fails at once if the member is known to be down.
func (g *Group) Ask(ctx context.Context, id string, question []byte) ([]byte, error) {
	if id == g.id {
		return g.answer(question), nil
	}
	m, known := memberByID(g.Status().Members, id)
	if !known {
		return nil, fmt.Errorf("node %s is not a member", id)
	}
	if m.Health == Silent {
		return nil, fmt.Errorf("node %s is silent", m.Name)
	}
	// A dead member has no connection, which fails the call by itself.
	reply, err := clusterpb.NewPeerClient(g.mesh.Link(id).Bulk).Ask(ctx, &clusterpb.Opaque{Data: question})
	if err != nil {
		return nil, fmt.Errorf("node %s did not answer: %w", m.Name, err)
	}
	return reply.Data, nil
}

func (s peerServer) Ask(_ context.Context, question *clusterpb.Opaque) (*clusterpb.Opaque, error) {
	return &clusterpb.Opaque{Data: s.g.answer(question.Data)}, nil
}

// AskAt is Ask from outside the cluster, for whoever holds its secret: the node
// at a cluster address answers the question.
func AskAt(ctx context.Context, addr, secret string, question []byte) ([]byte, error) {
	ring, err := keys.Derive(secret, nil)
	if err != nil {
		return nil, err
	}
	conn, err := grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(credentials.NewTLS(ring.TLS())), grpc.WithNoProxy())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	reply, err := clusterpb.NewLobbyClient(conn).Visit(ctx, &clusterpb.Opaque{Data: question})
	if err != nil {
		return nil, fmt.Errorf("no answer from the cluster port at %s: %s", addr, status.Convert(err).Message())
	}
	return reply.Data, nil
}

func (l *lobby) Visit(ctx context.Context, question *clusterpb.Opaque) (*clusterpb.Opaque, error) {
	return peerServer{g: l.g}.Ask(ctx, question)
}

// RefusalError is the leader's reason for not doing what it was asked. Asking again will not help.
type RefusalError string

func (e RefusalError) Error() string { return string(e) }

// askLeader makes a call on whoever leads, until one of them gives a verdict.
func askLeader[Req, Resp any](
	ctx context.Context, g *Group, req Req,
	local func(peerServer, context.Context, Req) (Resp, error),
	remote func(clusterpb.PeerClient, context.Context, Req, ...grpc.CallOption) (Resp, error),
) (resp Resp, err error) {
	for ctx.Err() == nil && g.ctx.Err() == nil {
		news := g.news.next()
		switch leader := g.leader(); leader {
		case "":
			err = errNotLeading
		case g.id:
			resp, err = local(peerServer{g: g}, ctx, req)
		default:
			resp, err = remote(clusterpb.NewPeerClient(g.mesh.Link(leader).Control), ctx, req)
		}
		switch status.Code(err) {
		case codes.OK:
			return resp, nil
		case codes.FailedPrecondition:
			return resp, RefusalError(status.Convert(err).Message())
		}
		pause(ctx, 50*time.Millisecond, news)
	}
	return resp, fmt.Errorf("the cluster's leader did not answer: %w", errors.Join(ctx.Err(), g.ctx.Err()))
}

// ErrNoMajority is the failure of what needs a leader, when there has been none for a few seconds.
var ErrNoMajority = errors.New("this node cannot reach a majority of the cluster's voters")

// whileLed runs work, and interrupts it if the cluster has no leader and is not about to elect one.
func (g *Group) whileLed(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for ctx.Err() == nil {
			if pause(ctx, leaderSilence, nil); !g.Status().Led() {
				cancel(ErrNoMajority)
			}
		}
	}()
	err := work(ctx)
	if err != nil && errors.Is(context.Cause(ctx), ErrNoMajority) {
		return ErrNoMajority
	}
	return err
}

// catchUp waits until this node has applied all that was committed before the call.
func (g *Group) catchUp(ctx context.Context) error {
	position, err := askLeader(ctx, g, &clusterpb.Empty{}, peerServer.Barrier, clusterpb.PeerClient.Barrier)
	for err == nil && g.applier.index.Load() < position.Index {
		pause(ctx, time.Millisecond, nil)
		err = errors.Join(ctx.Err(), g.ctx.Err())
	}
	return err
}

func (s peerServer) Barrier(ctx context.Context, _ *clusterpb.Empty) (*clusterpb.Position, error) {
	if err := await(ctx, s.g.raft.Barrier(0)); err != nil {
		return nil, err
	}
	return &clusterpb.Position{Index: s.g.applier.index.Load()}, nil
}
