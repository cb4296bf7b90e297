package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"warren/cluster/storage"
	"warren/proto/clusterpb"
)

const (
	// lendTimeout is how long one peer has to answer, before the next is asked.
	lendTimeout = 2 * time.Second
	// mendSnapshots is how many snapshots are taken to do without bytes that no peer has.
	mendSnapshots = 2
)

// errUnanswered means that a peer which may have the bytes has not said so.
var errUnanswered = errors.New("a peer that may have a good copy does not answer")

// mending is what a group keeps for mending its store.
type mending struct {
	mended atomic.Uint64
	lender atomic.Pointer[string] // The last peer that helped.
}

// Mended returns how many damaged files the node has replaced since it started.
func (g *Group) Mended() uint64 { return g.mending.mended.Load() }

// beyondMending is the one place that decides about damage which cannot be mended, whether that was
// found at the start or later: the node stops, and says what a person can do.
func beyondMending(err error, dataDir string) error {
	return fmt.Errorf("%w; to copy this node's data afresh from its peers, run 'warren cluster rebuild --data-dir %s' and start it again (a lone node needs 'warren restore' and a backup)", err, dataDir)
}

// mendTail comes before Raft, which cannot start without the end of its log.
func (g *Group) mendTail() error {
	damage := g.store.TailDamage()
	if damage == nil {
		return nil
	}
	if err := g.mendFile(damage); err != nil {
		g.fail(fmt.Errorf("%w; %w", damage, err))
	}
	return context.Cause(g.ctx)
}

// mend replaces damaged files. While a peer that may help is away, or the disk is full, it keeps
// trying: stopping would cure nothing, and would take this node's good copies from the others.
func (g *Group) mend() {
	for g.ctx.Err() == nil {
		var again <-chan time.Time
		for _, damage := range g.store.Damage() {
			if err := g.mendOrOutgrow(damage); errors.Is(err, storage.ErrNoCopy) {
				g.fail(fmt.Errorf("%w; %w", damage, err))
			} else if err != nil && g.ctx.Err() == nil {
				g.rarely.Log(slog.LevelWarn, "cannot mend a damaged file yet", "file", damage.File, "error", err)
				again = time.After(4 * g.tuning.compactEvery)
			}
		}
		select {
		case <-g.ctx.Done():
		case <-g.store.Damaged():
		case <-again:
		}
	}
}

// mendOrOutgrow takes a snapshot if no peer has some bytes, as they may have died since the last.
func (g *Group) mendOrOutgrow(damage *storage.DamageError) error {
	err := g.mendFile(damage)
	for n := 0; n < mendSnapshots && errors.Is(err, storage.ErrNoCopy); n++ {
		ctx, cancel := context.WithTimeout(g.ctx, g.tuning.borrowFor)
		if err = g.catchUp(ctx); err == nil {
			err = g.takeSnapshot(ctx)
		}
		if cancel(); err == nil {
			err = g.mendFile(damage)
		}
	}
	return err
}

func (g *Group) mendFile(damage *storage.DamageError) error {
	borrowed, err := g.store.Mend(damage)
	if err == nil {
		g.mending.mended.Add(1)
		g.logger.Warn("mended a damaged file; check this node's disk", "file", damage.File, "damage", damage.Err, "fetched_bytes", borrowed)
	}
	return err
}

// storePeers is the Group as the store sees it.
type storePeers struct{ g *Group }

func (p storePeers) Committed() uint64 {
	if !p.g.started.Load() {
		return 0
	}
	return p.g.applier.index.Load()
}

// Borrow waits a while for peers that are down, starting, or behind.
func (p storePeers) Borrow(loan storage.Loan, take func([]byte) bool) error {
	g := p.g
	if g.mesh == nil {
		return storage.ErrNoCopy
	}
	g.serve() // Peers that are starting too may need this node's help first.
	for began := time.Now(); g.ctx.Err() == nil; pause(g.ctx, 100*time.Millisecond, nil) {
		lenders, all := g.lenders()
		err := g.borrowFrom(lenders, loan, take)
		if !all && errors.Is(err, storage.ErrNoCopy) {
			err = errUnanswered
		}
		if !errors.Is(err, errUnanswered) || time.Since(began) > g.tuning.borrowFor {
			return err
		}
		g.progress.Log(slog.LevelWarn, "waiting for a peer that has a good copy of damaged data", "entry", loan.Index)
	}
	return g.ctx.Err()
}

// lenders returns the other members, and whether that should be all of them. Until Raft has
// started and says who they are, it goes by the snapshot and by whom gossip finds.
func (g *Group) lenders() (ids []string, all bool) {
	last := g.mending.lender.Load()
	if all = g.started.Load(); all {
		for _, m := range g.members() {
			ids = append(ids, m.ID)
		}
	} else {
		if last == nil {
			ctx, cancel := context.WithTimeout(g.ctx, lendTimeout)
			defer cancel()
			g.gossip.Seek(ctx, nil)
		}
		ids = g.gossip.Peers()
		if kept, _ := g.store.Snapshots().List(); len(kept) > 0 {
			for _, s := range kept[0].Configuration.Servers {
				ids = append(ids, string(s.ID))
			}
			all = len(ids) > 1
		}
	}
	slices.Sort(ids)
	ids = slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == g.id })
	if i := slices.IndexFunc(ids, func(id string) bool { return last != nil && id == *last }); i > 0 {
		ids[0], ids[i] = ids[i], ids[0]
	}
	return ids, all
}

func (g *Group) borrowFrom(lenders []string, loan storage.Loan, take func([]byte) bool) error {
	outcome := storage.ErrNoCopy
	for _, id := range lenders {
		ctx, cancel := context.WithTimeout(g.ctx, lendTimeout)
		lent, err := clusterpb.NewLenderClient(g.mesh.Link(id).Bulk).Lend(ctx, &clusterpb.Loan{
			Index: loan.Index, Offset: loan.Offset, Committed: loan.Committed, ProofIndex: loan.ProofIndex, ProofTerm: loan.ProofTerm,
		})
		cancel()
		switch {
		case err == nil && take(lent.Frames):
			g.mending.lender.Store(&id)
			return nil
		case err != nil && status.Code(err) != codes.Unimplemented:
			outcome = errUnanswered
		}
	}
	g.mending.lender.Store(nil)
	return outcome
}

type lenderServer struct {
	clusterpb.UnimplementedLenderServer
	g *Group
}

func (s lenderServer) Lend(_ context.Context, loan *clusterpb.Loan) (*clusterpb.Lent, error) {
	frames, err := s.g.store.Lend(storage.Loan{
		Index: loan.Index, Offset: loan.Offset, Committed: loan.Committed, ProofIndex: loan.ProofIndex, ProofTerm: loan.ProofTerm,
	})
	return &clusterpb.Lent{Frames: frames}, err
}
