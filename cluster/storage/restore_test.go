package storage

import (
	"bytes"
	"errors"
	"os"
	"testing"

	"github.com/hashicorp/raft"

	"warren/cluster/storage/disk/disktest"
)

func noMembers(string) raft.Configuration { return raft.Configuration{} }

func TestAnInterruptedRestoreLeavesNothingThatOpens(t *testing.T) {
	backup, err := os.ReadFile("testdata/format1.backup")
	must(t, err)
	memory := disktest.New()
	must(t, whileRestoring(t.TempDir(), Options{FS: memory}, func(*Store) error { return nil }))
	var moments []*disktest.Memory
	memory.AfterChange = func() {
		moments = append(moments, memory.Clone(), memory.PowerLoss(func() bool { return false }))
	}
	wantError(t, Restore(t.TempDir(), Options{FS: memory}, bytes.NewReader(backup[:len(backup)-30]), noMembers), "reading the backup")
	must(t, Restore(t.TempDir(), Options{FS: memory}, bytes.NewReader(backup), noMembers))

	for i, moment := range moments {
		s, err := openBare(moment, sampleSegment)
		if errors.Is(err, ErrUnfinishedRestore) && i < len(moments)-1 {
			continue
		}
		must(t, err)
		if must(t, errors.Join(checkSpans(s, sampleLive), checkState(s))); s.Identity().ClusterID == "" {
			t.Fatal("a restored directory belongs to no cluster")
		}
	}
}

func TestARestoreTakesOnlyADirectoryWithoutData(t *testing.T) {
	dir := t.TempDir()
	must(t, errors.Join(open(t, dir, Options{}).Close(), BeginRestore(dir)))
	if _, err := Open(dir, Options{}); !errors.Is(err, ErrUnfinishedRestore) {
		t.Fatalf("got %v", err)
	}
	must(t, Wipe(dir))
	s := open(t, dir, Options{})
	fill(t, s, 1, 10)
	must(t, s.Close())
	wantError(t, BeginRestore(dir), "already holds data")
	must(t, checkSpans(open(t, dir, Options{}), []Ref{{Index: 1, Size: 10}}))
}
