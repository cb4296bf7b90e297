package cluster

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// joinBytes bounds the proposals that are copied into one entry. A larger one
	// gains nothing by it, and becomes an entry as it is.
	joinBytes = 64 << 10
	joinCount = 1024
	// leaderTick is how often the leader reviews its members.
	leaderTick = 250 * time.Millisecond
)

var errNotLeading = status.Error(codes.Unavailable, "this node does not lead the cluster")

// tenure is a stretch of one term in which this node takes proposals. Any that it
// accepts is committed unless the tenure ends.
type tenure struct {
	g      *Group
	term   uint64
	first  uint64 // The index of the barrier that began it.
	ctx    context.Context
	cancel context.CancelFunc

	awake  atomic.Pointer[stretch] // In which this node was running, and could have heard from the others.
	brake  brake
	intake intake
	order  sync.Mutex       // Keeps stamps in log order.
	rounds map[string]round // Of the members that are catching up.
}

type stretch struct{ from, until time.Time }

// lead runs a tenure whenever this node leads.
func (g *Group) lead() {
	for g.news.until(g.ctx, g.leads) == nil {
		t := &tenure{g: g, term: g.raft.CurrentTerm(), rounds: map[string]round{}}
		t.ctx, t.cancel = g.news.while(g.ctx, func() bool { return g.leads() && g.raft.CurrentTerm() == t.term })
		if t.begin() == nil {
			t.run()
		} else {
			pause(t.ctx, 20*time.Millisecond, nil)
		}
		t.end()
	}
}

// begin waits until all earlier entries are applied, as log time goes on from the last.
func (t *tenure) begin() error {
	g := t.g
	g.steering.Lock()
	defer g.steering.Unlock()
	barrier := g.raft.Barrier(0)
	if err := await(t.ctx, barrier); err != nil {
		return err
	}
	if g.raft.CurrentTerm() != t.term {
		return errNotLeading
	}
	t.first = barrier.(raft.IndexFuture).Index()
	t.intake.admitted = g.applier.consumed.Load()
	walls, majority := g.voterWalls(t.term)
	g.clock.resume(g.applier.lastStamp(), walls, majority)
	t.awake.Store(&stretch{time.Now(), time.Now()})
	t.pairUp()
	g.tenure.Store(t)
	g.news.ring()
	return nil
}

func (t *tenure) end() {
	t.g.tenure.CompareAndSwap(t, nil)
	t.cancel()
	t.g.news.ring()
}

func (t *tenure) run() {
	var reviewing sync.WaitGroup
	defer reviewing.Wait()
	reviewing.Go(t.reviewMembers) // It waits on commits, which the rest must not.
	for t.ctx.Err() == nil {
		pause(t.ctx, leaderTick, nil)
		awake := *t.awake.Load()
		if time.Since(awake.until) > silentAfter/2 {
			awake.from = time.Now() // It was this node that stood still.
		}
		t.awake.Store(&stretch{awake.from, time.Now()})
		t.g.clock.adjust(t.g.voterWalls(t.term))
		t.brake.adjust(t.g.excessLag(), t.g.tuning.lagBytes/4)
		t.g.publishStatus()
	}
}

// awaitTenure returns the current tenure, waiting if one is about to begin.
func (g *Group) awaitTenure(ctx context.Context) (t *tenure, err error) {
	err = g.news.until(ctx, func() bool {
		t = g.tenure.Load()
		return t != nil || !g.leads()
	})
	if err == nil && t == nil {
		err = errNotLeading
	}
	return t, err
}

// submit appends proposals to the log, in order.
func (t *tenure) submit(proposals [][]byte) error {
	for len(proposals) > 0 {
		data, cuts := join(proposals)
		proposals = proposals[len(cuts)+1:]
		if err := t.append(data, cuts); err != nil {
			return err
		}
	}
	return nil
}

// join makes one entry's data of as many of the first proposals as is worthwhile.
func join(proposals [][]byte) (data []byte, cuts []uint32) {
	size := len(proposals[0])
	for _, next := range proposals[1:] {
		if size+len(next) > joinBytes || len(cuts)+1 == joinCount {
			break
		}
		cuts = append(cuts, uint32(size))
		size += len(next)
	}
	if len(cuts) == 0 {
		return proposals[0], nil
	}
	return bytes.Join(proposals[:len(cuts)+1], nil), cuts
}

func (t *tenure) append(data []byte, cuts []uint32) error {
	g := t.g
	t.brake.hold(t.ctx, len(data))
	g.applier.awaitRoom()
	t.order.Lock()
	defer t.order.Unlock()
	if t.awaitIntake(); t.ctx.Err() != nil {
		return errNotLeading
	}
	t.intake.admitted += int64(len(data))
	g.raft.ApplyLog(raft.Log{Data: data, Extensions: g.clock.stamp(g.tuning.wall()).encode(cuts)}, 0)
	return nil
}
