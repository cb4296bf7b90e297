package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/hashicorp/raft"

	"warren/cluster/storage"
)

// Backup writes a consistent copy of the state, with all the bytes that it refers
// to. It includes everything that was committed before the call.
func (g *Group) Backup(ctx context.Context, w io.Writer) error {
	if err := g.catchUp(ctx); err != nil {
		return err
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
	if _, damaged := errors.AsType[*storage.DamageError](err); !damaged {
		return err
	}
	return fmt.Errorf("%w; to copy this node's data afresh from its peers, run 'warren cluster rebuild --data-dir %s' and start it again (a lone node needs 'warren restore' and a backup)", err, dataDir)
}
