package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/hashicorp/raft"

	"warren/cluster/storage"
)

// Backup writes a consistent copy of the state, with all the bytes that it refers
// to. It includes everything that was committed before the call, or fails with ErrNoMajority.
func (g *Group) Backup(ctx context.Context, w io.Writer) error {
	if err := g.whileLed(ctx, g.catchUp); err != nil {
		return err
	}
	return g.BackupApplied(ctx, w)
}

// BackupApplied is Backup of what this node knows to be committed, which needs no majority and may be out of date.
func (g *Group) BackupApplied(ctx context.Context, w io.Writer) error {
	for committed := g.raft.CommitIndex(); g.raft.AppliedIndex() < committed && ctx.Err() == nil; {
		pause(ctx, time.Millisecond, nil)
	}
	if applied := g.applier.index.Load(); applied > g.store.Usage().SnapshotIndex {
		if err := g.takeSnapshot(ctx); err != nil {
			return fmt.Errorf("taking a snapshot: %w", err)
		}
	}
	return g.store.Backup(w)
}

// Rebuild empties a data directory, damaged or not. The node then joins as a new
// member, copies everything from the leader, and replaces its old self.
func Rebuild(dataDir string) error {
	if _, err := os.Stat(dataDir); err != nil {
		return err
	}
	return storage.Wipe(dataDir)
}

// Recover makes the survivor of a lost majority a new cluster of one. All that
// its log holds becomes committed, and whatever it had not received is lost.
func Recover(dataDir string) error {
	if _, err := os.Stat(dataDir); err != nil {
		return err
	}
	return withStore(dataDir, func(store *storage.Store) error {
		last, err := store.Log().LastIndex()
		if err != nil || last == 0 {
			return errors.Join(err, fmt.Errorf("data directory %s holds nothing to recover", dataDir))
		}
		// Under a new cluster ID, the old members cannot come back and contradict it.
		if err := store.SetClusterID(rand.Text()); err != nil {
			return err
		}
		term, err := store.Stable().GetUint64(termKey)
		if err != nil {
			return err
		}
		if err := store.Stable().SetUint64(termKey, term+1); err != nil {
			return err
		}
		return store.Log().StoreLog(&raft.Log{
			Index: last + 1, Term: term + 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(onlySelf(store.Identity().NodeID)),
		})
	})
}

func withStore(dataDir string, use func(*storage.Store) error) error {
	store, err := storage.Open(dataDir, storage.Options{})
	if err != nil {
		return err
	}
	return errors.Join(use(store), store.Close())
}

// withRemedy adds to a report of damage, or of an unfinished restore, what to do about it.
func withRemedy(err error, dataDir string) error {
	if errors.Is(err, storage.ErrUnfinishedRestore) {
		return fmt.Errorf("%w; run 'warren restore' again or, to start empty, 'warren cluster rebuild --data-dir %s'", err, dataDir)
	}
	if _, damaged := errors.AsType[*storage.DamageError](err); damaged {
		return beyondMending(err, dataDir)
	}
	return err
}
