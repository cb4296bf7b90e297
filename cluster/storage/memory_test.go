package storage

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"warren/cluster/storage/disk/disktest"
)

func TestOutlinesLeaveOutTheDataOfLargeCommands(t *testing.T) {
	s, meter := openCold(t)
	s.options.OutlineBytes = 1000
	fill(t, s, 2, 1000)
	fill(t, s, 2, 1001)
	// Entries with even indexes are commands.
	for index, outlined := range map[uint64]bool{3: false, 6: true, coldEntries + 2: false, coldEntries + 3: false, coldEntries + 4: true} {
		var got, want raft.Log
		meter.bytes.Store(0)
		must(t, s.Outlines().GetLog(index, &got))
		if read := meter.bytes.Load(); (got.Data == nil) != outlined || outlined && read > 70<<10 {
			t.Errorf("entry %d came with %d bytes, by reading %d", index, len(got.Data), read)
		}
		data, err := s.Data(index)
		must(t, errors.Join(err, s.Log().GetLog(index, &want)))
		if got.Data = data; !sameEntry(&got, &want) {
			t.Errorf("entry %d differs from its outline and data", index)
		}
	}
}

func TestDataOfAQueuedEntryOutlivesAnInstall(t *testing.T) {
	leader, follower := openSmall(t), openSmall(t)
	fill(t, follower, 10, 100)
	fill(t, leader, 20, 100)
	must(t, errors.Join(takeSnapshot(leader, 20, 1, everyNth(1, 20, 0, 10)), transfer(leader, follower)))
	if data, err := follower.Data(4); !bytes.Equal(data, entryOf(4, 1, 100).Data) {
		t.Fatalf("got %d bytes, %v", len(data), err)
	}
}

func TestSpansSortedOnDiskGiveTheSameSnapshot(t *testing.T) {
	const entries = 3000 // Enough for two runs.
	var backups [2]bytes.Buffer
	for sortBytes := range backups {
		fs := disktest.New()
		s := newStore("", Options{FS: fs, SortBytes: int64(sortBytes)})
		must(t, s.recover(func(bool) error { return nil }))
		fill(t, s, entries, 4000)
		must(t, takeSnapshot(s, entries, 1, scattered(entries)))
		before, _ := fs.List()
		must(t, errors.Join(s.sweep(), s.Backup(&backups[sortBytes])))
		if after, _ := fs.List(); len(before)-len(after) != sortBytes {
			t.Errorf("the files were %v, and are %v", before, after)
		}
	}
	if !slices.Equal(backups[0].Bytes(), backups[1].Bytes()) {
		t.Error("the snapshots differ")
	}
}
