package storage

import (
	"io"

	"github.com/hashicorp/raft"
)

// BackupDraft is Backup of a state that the store does not keep, as one at an entry that may not be
// committed. persist gives it to WriteSnapshot.
func (s *Store) BackupDraft(w io.Writer, index uint64, persist func(raft.SnapshotSink) error) error {
	v := s.view()
	defer v.close()
	k, err := s.newSink(raft.SnapshotMeta{Index: index})
	if err != nil {
		return err
	}
	defer func() { _ = k.Cancel() }()
	if err := persist(k); err != nil {
		return err
	}
	draft := *v
	draft.Snapshot = k.snapshot
	return draft.writeStream(w)
}
