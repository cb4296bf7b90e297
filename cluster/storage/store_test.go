package storage

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"
)

func TestOneProcessPerDirectory(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "not", "yet")
	s := open(t, dir, Options{})
	_, err := Open(dir, Options{})
	for _, err := range []error{err, Wipe(dir)} {
		if want := "data directory " + dir + " is in use by another process"; !errors.Is(err, ErrLocked) || err.Error() != want {
			t.Fatalf("got %v, want %q", err, want)
		}
	}
	must(t, s.Close())
	if err := s.Log().StoreLog(entryOf(1, 1, 1)); !errors.Is(err, ErrClosed) {
		t.Fatalf("got %v after Close", err)
	}
	open(t, dir, Options{})
}

func TestIdentityLastsUntilWiped(t *testing.T) {
	dir := t.TempDir()
	notes := filepath.Join(dir, "notes.log")
	must(t, os.WriteFile(notes, nil, 0o600))
	s := open(t, dir, Options{})
	must(t, s.SetClusterID("c1"))
	fill(t, s, 3, 10)
	want := s.Identity()
	must(t, s.Close())

	s = open(t, dir, Options{})
	if got := s.Identity(); got != want || got.NodeID == "" || got.ClusterID != "c1" {
		t.Fatalf("identity %+v, want %+v", got, want)
	}
	must(t, errors.Join(s.Close(), os.Truncate(filepath.Join(dir, manifestName), 5), Wipe(dir)))

	s = open(t, dir, Options{})
	used, err := raft.HasExistingState(s.Log(), s.Stable(), s.Snapshots())
	if got := s.Identity(); got.NodeID == want.NodeID || got.ClusterID != "" || used || err != nil {
		t.Fatalf("after a wipe: identity %+v, state %v, %v", got, used, err)
	}
	must(t, os.Remove(notes))
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	dir := t.TempDir()
	content, err := marshalChecked(map[string]any{"Format": formatVersion + 1, "Segments": "something new"})
	must(t, err)
	segment := filepath.Join(dir, "0000000001.log")
	must(t, errors.Join(os.WriteFile(filepath.Join(dir, manifestName), content, 0o600), os.WriteFile(segment, nil, 0o600)))
	_, err = Open(dir, Options{})
	wantError(t, err, "has storage format 2, but this build reads only format 1")
	must(t, os.Remove(segment))
}

func TestVoteIsStoredWholeOrNotAtAll(t *testing.T) {
	dir, termKey, candidateKey := t.TempDir(), []byte(voteTermKey), []byte(candidateKey)
	s := open(t, dir, Options{})
	votes := s.Stable()
	must(t, errors.Join(votes.SetUint64(termKey, 3), votes.Set(candidateKey, []byte("a"))))
	must(t, errors.Join(votes.SetUint64(termKey, 4), votes.Set(candidateKey, []byte("a"))))
	must(t, errors.Join(votes.SetUint64(termKey, 5), votes.Set([]byte("unrelated"), []byte{1}), s.Close()))

	votes = open(t, dir, Options{}).Stable()
	term, _ := votes.GetUint64(termKey)
	if candidate, _ := votes.Get(candidateKey); term != 4 || string(candidate) != "a" {
		t.Fatalf("voted for %q in term %d, want a in term 4", candidate, term)
	}
}
