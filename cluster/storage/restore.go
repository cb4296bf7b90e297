package storage

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/hashicorp/raft"
)

// BeginRestore marks a directory that holds no data, so that nothing opens it until Restore has
// succeeded or it is wiped.
func BeginRestore(dir string) error {
	return whileRestoring(dir, Options{}, func(*Store) error { return nil })
}

// Restore fills a directory that holds no data from a backup, as the first state of a new cluster.
// It gives members the directory's new node ID. If it fails, the directory is as after BeginRestore.
func Restore(dir string, options Options, backup io.Reader, members func(nodeID string) raft.Configuration) error {
	return whileRestoring(dir, options, func(s *Store) error {
		if err := s.create(formatUnfinished, s.openVotes); err != nil {
			return err
		}
		if err := s.Seed(backup, members(s.Identity().NodeID)); err != nil {
			return errors.Join(err, s.files.dropIdle())
		}
		return s.commit(func(m *manifest) error {
			m.Format, m.ClusterID = formatVersion, rand.Text()
			return nil
		})
	})
}

// whileRestoring marks the directory, clears away what an earlier attempt left, and calls fill.
func whileRestoring(dir string, options Options, fill func(*Store) error) (err error) {
	s := newStore(dir, options)
	if s.lock, err = lockDirectory(dir); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.closeFiles()) }()
	if err := s.checkVacant(); err != nil {
		return err
	}
	if err := s.writeManifest(manifest{Format: formatUnfinished}); err != nil {
		return err
	}
	if err := removeAllButManifest(s.fs); err != nil {
		return err
	}
	return fill(s)
}

func (s *Store) checkVacant() error {
	names, err := s.fs.List()
	if err != nil || isNew(names) {
		return err
	}
	switch m, err := s.readManifest(); {
	case errors.Is(err, ErrUnfinishedRestore):
		return nil
	case err == nil && (m.Snapshot != nil || len(m.Extents) > 0):
		return fmt.Errorf("data directory %s already holds data", s.dir)
	default:
		return err
	}
}

// isNew reports whether a directory with these files has never been a store.
func isNew(names []string) bool {
	return !slices.Contains(names, manifestName) && !slices.ContainsFunc(names, dataFileName.MatchString)
}
