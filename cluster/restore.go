package cluster

import (
	"bytes"
	"io"

	"github.com/hashicorp/raft"

	"warren/cluster/storage"
)

// BeginRestore keeps any node from starting on an empty data directory until Restore has succeeded
// there, so that no failure on the way leaves one that serves as a blank broker.
func BeginRestore(dataDir string) error { return storage.BeginRestore(dataDir) }

// Restore fills an empty data directory from a backup. A node started on it is a
// new cluster of one, which empty nodes can join. It includes BeginRestore.
func Restore(dataDir string, backup io.Reader) error {
	return storage.Restore(dataDir, storage.Options{}, backup, onlySelf)
}

// CheckBackup checks the formats at the start of a backup, and has check do so for the Machine's
// state. What they read is kept in memory, and the reader returned yields the whole backup.
func CheckBackup(backup io.Reader, check func(state io.Reader) error) (io.Reader, error) {
	var start bytes.Buffer
	_, _, state, err := openState(io.TeeReader(backup, &start))
	if err == nil {
		err = check(state)
	}
	return io.MultiReader(&start, backup), err
}

// onlySelf leaves the name open. The node fills it in when it first leads.
func onlySelf(id string) raft.Configuration { return votersOnly(Member{ID: id}) }
