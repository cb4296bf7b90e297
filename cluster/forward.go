package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"warren/cluster/mesh"
	"warren/cluster/wake"
	"warren/proto/clusterpb"
)

// MaxProposal is the size limit of one proposal, in bytes.
const MaxProposal = 128 << 20

// outbox holds proposals on their way to the leader. The caller of Propose bounds it.
type outbox struct {
	filled wake.Signal

	mu      sync.Mutex
	open    bool // Without a leader, proposals are dropped.
	waiting [][]byte
}

func (o *outbox) put(data []byte) {
	o.mu.Lock()
	if o.open {
		o.waiting = append(o.waiting, data)
	}
	o.mu.Unlock()
	o.filled.Raise()
}

func (o *outbox) take() [][]byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	taken := o.waiting
	o.waiting = nil
	return taken
}

func (o *outbox) reset(open bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.open, o.waiting = open, nil
}

// Propose sends data to whoever leads, in order, and never blocks. The data must
// not be changed afterwards. It may be lost or, if proposed again, applied
// twice: the caller bounds what is in flight, and sends it again after Doubt.
func (g *Group) Propose(data []byte) {
	if len(data) > MaxProposal {
		g.logger.Error("dropped a proposal that is too large", "bytes", len(data), "limit", MaxProposal)
		return
	}
	g.outbox.put(data)
}

// Doubt is ready when earlier proposals may have been lost and there is a leader
// to send them to. That includes the first leader.
func (g *Group) Doubt() <-chan struct{} { return g.doubt }

// forward drains the outbox towards one leader after another.
func (g *Group) forward() {
	for g.ctx.Err() == nil {
		news := g.news.next()
		if t := g.tenure.Load(); t != nil {
			g.drainOutbox(t.ctx, t.submit)
		} else if leader := g.leader(); leader != "" && leader != g.id {
			g.forwardTo(leader)
		} else {
			pause(g.ctx, time.Hour, news)
		}
		pause(g.ctx, 20*time.Millisecond, news)
	}
}

func (g *Group) forwardTo(leader string) {
	term := g.raft.CurrentTerm()
	ctx, cancel := g.news.while(g.ctx, func() bool { return g.leader() == leader && g.raft.CurrentTerm() == term })
	defer cancel()
	link := g.mesh.Link(leader)
	defer func() {
		if !g.led() {
			link.Reset() // After a partition, the old connections would be slow to revive.
		}
	}()
	stream, err := clusterpb.NewPeerClient(link.Bulk).Propose(ctx, grpc.WaitForReady(true))
	if err != nil {
		return
	}
	if _, err := stream.Recv(); err != nil {
		return
	}
	go func() {
		_, _ = stream.Recv() // The leader says nothing more, so this waits for a break.
		cancel()
	}()
	g.drainOutbox(ctx, func(proposals [][]byte) error {
		if slices.ContainsFunc(proposals, func(p []byte) bool { return len(p) > largeProposal }) {
			if err := stream.Send(&clusterpb.Proposals{}); err != nil {
				return err
			}
		}
		return stream.Send(&clusterpb.Proposals{Payloads: proposals})
	})
}

func (g *Group) drainOutbox(ctx context.Context, send func([][]byte) error) {
	g.outbox.reset(true)
	defer g.outbox.reset(false)
	g.doubt.Raise()
	for {
		select {
		case <-g.outbox.filled:
		case <-ctx.Done():
			return
		}
		for waiting := g.outbox.take(); len(waiting) > 0; {
			n := 0
			for size := 0; n < len(waiting) && size < g.tuning.forwardBytes; n++ {
				size += len(waiting[n])
			}
			if send(waiting[:n]) != nil {
				return
			}
			clear(waiting[:n])
			waiting = waiting[n:]
		}
	}
}

// Propose serves a follower for one tenure. Ending the stream is what tells the
// follower to doubt.
func (s peerServer) Propose(stream clusterpb.Peer_ProposeServer) error {
	t, err := s.g.awaitTenure(stream.Context())
	if err != nil {
		return err
	}
	if err := stream.Send(&clusterpb.Empty{}); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- t.serve(stream) }()
	select {
	case err := <-ended:
		return err
	case <-t.ctx.Done():
		return errNotLeading
	}
}

// serve submits a follower's proposals until that fails.
func (t *tenure) serve(stream clusterpb.Peer_ProposeServer) error {
	proposer := mesh.Caller(stream.Context())
	next := func() (warned bool, err error) {
		req, err := stream.Recv()
		if err != nil {
			return false, err
		}
		t.g.transport.Proposed(proposer)
		return len(req.Payloads) == 0, t.submit(req.Payloads)
	}
	for {
		warned, err := next()
		if warned && err == nil {
			done := t.awaitTurn()
			_, err = next()
			done()
		}
		if err != nil {
			return err
		}
	}
}
