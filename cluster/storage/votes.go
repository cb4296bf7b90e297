package storage

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"sync"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

const (
	votesName = "votes.db"
	recordKey = "votes"

	// Raft's own keys, which it does not export.
	currentTermKey = "CurrentTerm"
	voteTermKey    = "LastVoteTerm"
)

// Stable returns the store of Raft's term and vote.
func (s *Store) Stable() raft.StableStore { return s.votes }

// voteStore keeps all of Raft's stable values as one checksummed record in Bolt, which has
// no checksums for values.
//
// Raft stores a vote as its term and then its candidate. A crash between the two would turn
// an old vote into one for the new term, so the term waits in memory for the next write.
type voteStore struct {
	store *Store
	db    *raftboltdb.BoltStore

	mu            sync.Mutex
	values, saved map[string][]byte
}

func (s *Store) openVotes(fresh bool) error {
	path := filepath.Join(s.dir, votesName)
	if fresh {
		// A crash may have left half of one.
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	} else if _, err := os.Stat(path); err != nil {
		return s.readFailed(votesName, err)
	}
	err := s.loadVotes(path, fresh)
	if pathErr := new(fs.PathError); err != nil && !fresh && !errors.As(err, &pathErr) {
		return s.damage(votesName, err)
	}
	return err
}

func (s *Store) loadVotes(path string, fresh bool) (err error) {
	// Bolt trusts its memory-mapped file, and panics or faults on a damaged one.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	db, err := raftboltdb.NewBoltStore(path)
	if err != nil {
		return err
	}
	v := &voteStore{store: s, db: db, values: map[string][]byte{}}
	s.votes = v
	if fresh {
		return v.save()
	}
	record, err := db.Get([]byte(recordKey))
	if err == nil {
		err = unmarshalChecked(record, &v.values)
	}
	v.saved = maps.Clone(v.values)
	return err
}

func (v *voteStore) save() error {
	record, err := marshalChecked(v.values)
	// Bolt silently falls back to the previous transaction if its latest root is damaged.
	// Writing twice makes that harmless, where it would otherwise forget a vote.
	for i := 0; i < 2 && err == nil; i++ {
		err = v.store.watched(func() error { return v.db.Set([]byte(recordKey), record) })
	}
	v.saved = maps.Clone(v.values)
	return err
}

func (v *voteStore) Set(key, value []byte) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := v.store.stopped(); err != nil {
		return err
	}
	v.values[string(key)] = bytes.Clone(value)
	if string(key) == voteTermKey || maps.EqualFunc(v.values, v.saved, bytes.Equal) {
		return nil
	}
	return v.save()
}

func (v *voteStore) Get(key []byte) ([]byte, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	value, ok := v.values[string(key)]
	if !ok {
		return nil, raftboltdb.ErrKeyNotFound // Raft goes by this error's text.
	}
	return bytes.Clone(value), nil
}

func (v *voteStore) SetUint64(key []byte, value uint64) error {
	return v.Set(key, strconv.AppendUint(nil, value, 10))
}

func (v *voteStore) GetUint64(key []byte) (uint64, error) {
	value, err := v.Get(key)
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(string(value), 10, 64)
}
