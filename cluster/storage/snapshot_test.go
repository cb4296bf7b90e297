package storage

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"warren/cluster/storage/disk/disktest"
)

const smallSegment = 64 << 10

func openSmall(t *testing.T) *Store {
	s, err := openBare(disktest.New(), smallSegment)
	must(t, err)
	return s
}

// compact takes a snapshot at the end of the log, and frees all that it can.
func compact(t *testing.T, s *Store, live []Ref) {
	t.Helper()
	must(t, takeSnapshot(s, s.last.Load(), 1, live))
	s.Release(s.last.Load())
	must(t, errors.Join(s.reclaim(&reclaimer{}), s.sweep(), s.files.dropSpares()))
}

func TestDiskFollowsLiveData(t *testing.T) {
	for name, live := range map[string]func(last uint64) []Ref{
		"nothing":             func(uint64) []Ref { return nil },
		"one old message":     func(uint64) []Ref { return everyNth(1, 1, 0, 100) },
		"one in each segment": func(last uint64) []Ref { return everyNth(16, last, 0, 100) },
		"a little of each":    func(last uint64) []Ref { return everyNth(1, last, 500, 100) },
		"nearly half of each": func(last uint64) []Ref { return everyNth(1, last, 500, 1900) },
	} {
		t.Run(name, func(t *testing.T) {
			s := openSmall(t)
			for range 20 {
				fill(t, s, 50, 4000)
				compact(t, s, live(s.last.Load()))
				u := s.Usage()
				if limit := 2*u.LiveBytes + (sparseAllowance+2)*smallSegment; u.DiskBytes > limit {
					t.Fatalf("%+v is over %d", u, limit)
				}
				if files := int64(len(s.manifest().Segments)); files > 8+4*u.LiveBytes/smallSegment {
					t.Fatalf("%d files for %+v", files, u)
				}
			}
			must(t, checkSpans(s, live(s.last.Load())))
		})
	}
}

func TestSpansOfEntriesThatRaftHoldsAreKept(t *testing.T) {
	s := openSmall(t)
	fill(t, s, 200, 4000)
	must(t, takeSnapshot(s, 150, 1, nil))
	s.Release(100)
	must(t, s.reclaim(&reclaimer{}))
	must(t, checkSpans(s, everyNth(1, 200, 0, 4000)[100:]))
	if _, err := s.Read(Ref{Index: 1, Size: 1}); !errors.Is(err, ErrReclaimed) {
		t.Fatalf("got %v for a dead span", err)
	}
}

func TestStreamOutlivesLaterSnapshotsAndReclaiming(t *testing.T) {
	leader, follower := openSmall(t), openSmall(t)
	fill(t, leader, 200, 4000)
	fill(t, leader, 1, 900_000)
	live := append(everyNth(2, 200, 10, 3000), Ref{Index: 201, Offset: 1, Size: 800_000})
	compact(t, leader, live)
	meta, stream, err := openLatest(leader)
	must(t, err)
	for range 3 {
		fill(t, leader, 100, 4000)
		compact(t, leader, nil)
	}
	must(t, installStream(follower, meta, stream))
	must(t, errors.Join(stream.Close(), checkSpans(follower, live), checkState(follower)))
	wantRange(t, follower, 201, 201)
	eventually(t, "the sender lets its files go", func() bool {
		must(t, errors.Join(leader.sweep(), leader.files.dropSpares()))
		return leader.Usage().DiskBytes < 2*smallSegment
	})
}

func TestInstallDropsAConflictingLog(t *testing.T) {
	leader, follower := openSmall(t), openSmall(t)
	fill(t, follower, 30, 100)
	fill(t, leader, 19, 100)
	must(t, leader.Log().StoreLog(entryOf(20, 2, 100)))
	must(t, takeSnapshot(leader, 20, 2, nil))
	must(t, transfer(leader, follower))
	wantRange(t, follower, 20, 20)
	if !follower.Covers(20, 2) || follower.Covers(21, 1) {
		t.Fatal("the follower's history is not the snapshot's")
	}

	// Entries that were queued for the state machine are applied before it restores.
	queued := everyNth(1, 10, 0, 100)
	must(t, checkSpans(follower, queued))
	must(t, checkState(follower))
	if err := checkSpans(follower, queued); !errors.Is(err, ErrReclaimed) {
		t.Fatalf("got %v from the replaced log", err)
	}
}

func TestInstallKeepsAMatchingLog(t *testing.T) {
	leader, follower := openSmall(t), openSmall(t)
	fill(t, follower, 30, 100)
	fill(t, leader, 20, 100)
	must(t, takeSnapshot(leader, 20, 1, everyNth(1, 20, 0, 50)))
	for range 2 { // A leader sends it again if the answer is lost.
		must(t, transfer(leader, follower))
		wantRange(t, follower, 20, 30)
		must(t, checkSpans(follower, everyNth(1, 30, 0, 50)))
	}
	must(t, takeSnapshot(follower, 25, 1, nil))
	wantError(t, transfer(leader, follower), "does not lie between")
}

func TestBadSnapshotsChangeNothing(t *testing.T) {
	s := openSmall(t)
	fill(t, s, 10, 100)
	must(t, takeSnapshot(s, 5, 1, nil))
	before := s.Usage()
	wantError(t, takeSnapshot(s, 4, 1, nil), "does not lie between")
	wantError(t, takeSnapshot(s, 11, 1, nil), "does not lie between")
	wantError(t, takeSnapshot(s, 6, 1, []Ref{{Index: 7, Size: 1}}), "cannot refer to entry 7")
	empty, err := s.Snapshots().Create(1, 6, 1, raft.Configuration{}, 1, nil)
	must(t, err)
	wantError(t, empty.Close(), "not completed")
	must(t, s.sweep())
	if after := s.Usage(); after != before {
		t.Fatalf("usage went from %+v to %+v", before, after)
	}
}

func backupOf(t *testing.T, live []Ref) []byte {
	s := openSmall(t)
	fill(t, s, 20, 100)
	wantError(t, s.Backup(io.Discard), "no snapshot")
	compact(t, s, live)
	var backup bytes.Buffer
	must(t, s.Backup(&backup))
	return backup.Bytes()
}

func TestSeedFromBackup(t *testing.T) {
	live, dir := everyNth(3, 20, 5, 50), t.TempDir()
	backup := backupOf(t, live)
	members := raft.Configuration{Servers: []raft.Server{{ID: "new", Address: "new"}}}
	s := open(t, dir, Options{})
	must(t, errors.Join(s.Seed(bytes.NewReader(backup), members), s.Close()))

	s = open(t, dir, Options{})
	must(t, errors.Join(checkSpans(s, live), checkState(s)))
	list, _ := s.Snapshots().List()
	term, _ := s.Stable().GetUint64([]byte(currentTermKey))
	if meta := list[0]; !slices.Equal(meta.Configuration.Servers, members.Servers) || meta.Term != term {
		t.Fatalf("snapshot %+v in term %d", meta, term)
	}
	wantError(t, s.Seed(bytes.NewReader(backup), members), "already holds data")
}

func TestDamagedBackupIsRefused(t *testing.T) {
	backup := backupOf(t, everyNth(3, 20, 5, 50))
	s := open(t, t.TempDir(), Options{FS: disktest.New()})
	seed := func(b []byte) error { return s.Seed(bytes.NewReader(b), raft.Configuration{}) }
	wantError(t, seed([]byte("a text file, long enough for a header")), "not a Warren snapshot or backup")
	wantError(t, seed(append(slices.Clone(backup), 0)), "after the end")
	for at := range backup {
		flipped := slices.Clone(backup)
		flipped[at] ^= 1 << (at % 8)
		if seed(flipped) == nil || seed(backup[:at]) == nil {
			t.Fatalf("accepted a backup that was flipped or cut at byte %d", at)
		}
	}
	wantRange(t, s, 0, 0)
	must(t, seed(backup)) // Someone else's bad bytes do not stop this store.
}
