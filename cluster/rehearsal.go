package cluster

import (
	"context"
	"errors"
	"io"

	"github.com/hashicorp/raft"
)

// Only a leader can say which entries are committed, so a node that starts without a majority
// applies none, and its Machine stays at the last snapshot. A rehearsal applies them all to a
// spare Machine, as Recover would, and leaves the group as it is.

var errLogMoved = errors.New("this node's log changed while it was being read; try again")

type rehearsal struct {
	applier  *applier
	snapshot uint64   // Where it began.
	last     raft.Log // Where it ended.
}

// Unapplied reports whether no leader has let this node apply its log since it started.
func (g *Group) Unapplied() bool { return g.raft.CommitIndex() == 0 }

// Rehearse applies to an empty machine all that this node has stored, committed or not.
func (g *Group) Rehearse(ctx context.Context, spare Machine) error {
	_, err := g.rehearse(ctx, spare)
	return err
}

func (g *Group) rehearse(ctx context.Context, spare Machine) (*rehearsal, error) {
	r := &rehearsal{applier: &applier{g: g, machine: spare}}
	if err := r.restore(ctx); err != nil {
		return nil, err
	}
	end, err := g.store.Log().LastIndex()
	for index := r.snapshot + 1; index <= end && err == nil; index++ {
		if err = context.Cause(ctx); err == nil {
			err = r.apply(index)
		}
	}
	if err == nil {
		err = r.stillHolds()
	}
	return r, err
}

func (r *rehearsal) restore(ctx context.Context) error {
	snapshots := r.applier.g.store.Snapshots()
	kept, err := snapshots.List()
	if err != nil || len(kept) == 0 {
		return err
	}
	meta, stream, err := snapshots.Open(kept[0].ID)
	if err != nil {
		return err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { stream.Close() })()
	r.snapshot, r.last = meta.Index, raft.Log{Index: meta.Index, Term: meta.Term}
	if err := r.applier.restore(stream); ctx.Err() == nil {
		return err
	}
	return context.Cause(ctx)
}

func (r *rehearsal) apply(index uint64) error {
	var entry raft.Log
	if err := r.applier.g.store.Log().GetLog(index, &entry); err != nil {
		return err
	}
	if err := r.stillHolds(); err != nil { // Or the entry might be of another history than the last.
		return err
	}
	r.last = raft.Log{Index: index, Term: entry.Term}
	if entry.Type != raft.LogCommand {
		return nil
	}
	r.applier.index.Store(index)
	return r.applier.applyCommand(&entry, entry.Data)
}

// stillHolds fails if a leader has replaced entries that were rehearsed, or a snapshot has taken their place.
func (r *rehearsal) stillHolds() error {
	store := r.applier.g.store
	if !store.Covers(r.last.Index, r.last.Term) || store.Usage().SnapshotIndex != r.snapshot {
		return errLogMoved
	}
	return nil
}

// BackupRehearsal is Backup of the state that Rehearse arrives at.
func (g *Group) BackupRehearsal(ctx context.Context, w io.Writer, spare Machine) error {
	r, err := g.rehearse(ctx, spare)
	if err != nil {
		return err
	}
	state, err := r.applier.Snapshot()
	if err != nil {
		return err
	}
	if err := g.store.BackupDraft(w, r.last.Index, state.Persist); err != nil {
		return err
	}
	return r.stillHolds()
}
