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
	"go.etcd.io/bbolt"

	"warren/cluster/storage/disk"
)

const (
	votesName = "votes.db"
	votesTemp = "votes.new"
	recordKey = "votes"

	// Raft's own keys, which it does not export.
	currentTermKey = "CurrentTerm"
	voteTermKey    = "LastVoteTerm"
	candidateKey   = "LastVoteCand"
)

// Stable returns the store of Raft's term and vote.
func (s *Store) Stable() raft.StableStore { return s.votes }

// voteStore keeps all of Raft's stable values as one checksummed record in Bolt, which has
// no checksums for values.
//
// Raft stores a vote as its term and then its candidate. A crash between the two would turn
// an old vote into one for the new term, so the term waits in memory for its candidate.
type voteStore struct {
	store *Store
	db    *raftboltdb.BoltStore

	mu       sync.Mutex
	values   map[string][]byte
	voteTerm []byte
}

// openVotes copies the record into a new Bolt file at each start. Writing to a damaged one
// could do anything: a single flipped bit can make Bolt allocate without end.
func (s *Store) openVotes(fresh bool) (err error) {
	path := filepath.Join(s.dir, votesName)
	v := &voteStore{store: s, values: map[string][]byte{}}
	if !fresh {
		if err := v.load(path); errors.Is(err, fs.ErrPermission) {
			return err
		} else if err != nil {
			return s.damage(votesName, err)
		}
	}
	if err := v.rewrite(disk.Dir(s.dir)); err != nil {
		return err
	}
	return v.withRoom(func() (err error) {
		if v.db, err = raftboltdb.NewBoltStore(path); err == nil {
			s.votes = v
		}
		return err
	})
}

// withRoom lets Bolt draw on the reserve. A transaction whose write fails is rolled back whole.
func (v *voteStore) withRoom(change func() error) error {
	return disk.MakeRoom(v.store.makeRoom).Retry(votesName, 0, change)
}

func (v *voteStore) load(path string) (err error) {
	// Bolt trusts its memory-mapped file, and panics or faults on a damaged one.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	if _, err := os.Stat(path); err != nil {
		return err // Bolt would create it.
	}
	db, err := raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &bbolt.Options{ReadOnly: true}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	record, err := db.Get([]byte(recordKey))
	if err != nil {
		return err
	}
	return unmarshalChecked(record, &v.values)
}

func (v *voteStore) rewrite(dir disk.Dir) error {
	err := v.withRoom(func() (err error) {
		if err := dir.Remove(votesTemp); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		v.db, err = raftboltdb.New(raftboltdb.Options{Path: filepath.Join(string(dir), votesTemp), NoSync: true})
		return err
	})
	if err != nil {
		return err
	}
	if err := errors.Join(v.save(), v.db.Sync(), v.db.Close()); err != nil {
		return err
	}
	if err := v.withRoom(func() error { return dir.Rename(votesTemp, votesName) }); err != nil {
		return err
	}
	return dir.Sync()
}

func (v *voteStore) save() error {
	record, err := marshalChecked(v.values)
	// Bolt silently falls back to the previous transaction if its latest root is damaged.
	// Writing twice makes that harmless, where it would otherwise forget a vote.
	for i := 0; i < 2 && err == nil; i++ {
		ticket, _ := v.store.watch.Begin(disk.Write, votesName)
		err = v.store.fail(v.withRoom(func() error { return v.db.Set([]byte(recordKey), record) }))
		v.store.watch.End(ticket)
	}
	return err
}

func (v *voteStore) Set(key, value []byte) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := v.store.stopped(); err != nil {
		return err
	}
	saved := maps.Clone(v.values)
	switch string(key) {
	case voteTermKey:
		v.voteTerm = bytes.Clone(value)
	case candidateKey:
		v.values[voteTermKey], v.values[candidateKey] = v.voteTerm, bytes.Clone(value)
	default:
		v.values[string(key)] = bytes.Clone(value)
	}
	if maps.EqualFunc(v.values, saved, bytes.Equal) {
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
