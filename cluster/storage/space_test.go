package storage

import (
	"errors"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"warren/cluster/storage/disk"
	"warren/cluster/storage/disk/disktest"
)

const smallReserve = smallSegment / 2

func openOn(t *testing.T, fs disk.FS) *Store {
	s, err := openBare(fs, smallSegment)
	must(t, err)
	return s
}

// fillDisk gives the store its reserve, and the rest of the disk to someone else.
func fillDisk(t *testing.T, s *Store, fs *disktest.Memory) {
	must(t, s.keepReserve())
	fs.LeaveFree(0)
}

func TestLogGoesOnInTheReserveAndLeavesSomeForTheNextStart(t *testing.T) {
	fs := disktest.New()
	s := openOn(t, fs)
	fillDisk(t, s, fs)
	for _, usable := range []int64{smallReserve * 3 / 4, smallReserve * 3 / 16} {
		before := s.last.Load()
		var err error
		for err == nil {
			fs.LeaveFree(0) // Whatever is given back and not used at once is lost.
			err = s.Log().StoreLog(entryOf(s.last.Load()+1, 1, 450))
		}
		last := s.last.Load()
		if written := int64(last-before) * 500; !disk.IsFull(err) || written < usable*3/4 || written > usable {
			t.Fatalf("stopped by %v after %d bytes, with %d to use", err, written, usable)
		}
		s = openOn(t, fs)
		must(t, checkSpans(s, everyNth(1, last, 0, 450)))
	}
}

func TestAFullDiskIsFreedAndTheReserveMadeAgain(t *testing.T) {
	fs := disktest.New()
	s := openOn(t, fs)
	fill(t, s, 100, 4000)
	fillDisk(t, s, fs)
	must(t, s.Economize(true))
	fs.LeaveFree(0)
	_, err := s.Roll(1)
	must(t, err)
	fill(t, s, 1, 10)
	compact(t, s, nil)
	if s.reserve.size >= smallReserve {
		t.Fatal("the reserve was not needed")
	}
	must(t, s.keepReserve())
	if u := s.Usage(); u.DiskBytes > 2000 || s.reserve.size != smallReserve+2*u.SnapshotBytes {
		t.Fatalf("%+v, and a reserve of %d", u, s.reserve.size)
	}
}

// scattered returns spans that take about 3 bytes each in a snapshot.
func scattered(entries uint64) (refs []Ref) {
	for offset := uint32(0); offset < 4000; offset += 80 {
		refs = append(refs, everyNth(1, entries, offset, 1)...)
	}
	return refs
}

func TestTheReserveFollowsTheState(t *testing.T) {
	fs := disktest.New()
	s := openOn(t, fs)
	fill(t, s, 400, 4000)
	must(t, takeSnapshot(s, 400, 1, scattered(400)))
	fillDisk(t, s, fs)
	must(t, takeSnapshot(s, 400, 1, scattered(400)))
	if u := s.Usage(); u.SnapshotBytes < smallReserve {
		t.Fatalf("the state is too small to tell: %+v", u)
	}
	compact(t, s, nil)
	must(t, s.keepReserve())
	if s.reserve.size > smallReserve+2000 {
		t.Fatalf("a reserve of %d for an empty state", s.reserve.size)
	}
}

func TestASnapshotThatDoesNotFitLeavesNothingAndLosesNothing(t *testing.T) {
	fs := disktest.New()
	s := openOn(t, fs)
	fill(t, s, 400, 4000)
	must(t, takeSnapshot(s, 5, 1, scattered(5)))
	fillDisk(t, s, fs)
	before, _ := fs.List()
	if err := takeSnapshot(s, 400, 1, scattered(400)); !disk.IsFull(err) {
		t.Fatalf("got %v", err)
	}
	must(t, s.sweep())
	if after, _ := fs.List(); !slices.Equal(after, before) {
		t.Fatalf("the files were %v, and are %v", before, after)
	}
	fs.LeaveFree(0)
	fill(t, s, 1, 2000)
	s = openOn(t, fs.PowerLoss(func() bool { return false }))
	must(t, errors.Join(checkState(s), checkSpans(s, everyNth(1, 400, 0, 4000))))
}

func TestSmallPacksMakeRoomForALargeOne(t *testing.T) {
	fs := disktest.New()
	s := openOn(t, fs)
	fill(t, s, 100, 4000)
	live := append(everyNth(1, 16, 0, 1900), everyNth(8, 100, 3000, 100)...)
	must(t, errors.Join(takeSnapshot(s, 100, 1, live), s.Economize(true)))
	fillDisk(t, s, fs)
	s.Release(100)
	var progress reclaimer
	must(t, s.reclaim(&progress))
	if s.manifest().Segments[0].isPack() || progress.retry.IsZero() {
		t.Fatal("the large pack fitted at once, or was forgotten")
	}
	must(t, errors.Join(s.reclaim(&reclaimer{}), checkSpans(s, live)))
	if u := s.Usage(); u.DiskBytes > u.LiveBytes+smallSegment {
		t.Fatalf("%+v", u)
	}
}

func TestEconomizingGivesBackSparesAndAReusedSegment(t *testing.T) {
	s := openSmall(t)
	fill(t, s, 100, 4000)
	must(t, takeSnapshot(s, 100, 1, nil))
	s.Release(100)
	must(t, s.reclaim(&reclaimer{}))
	_, err := s.Roll(1)
	must(t, errors.Join(err, s.Log().StoreLog(&raft.Log{Index: 101, Term: 1}), takeSnapshot(s, 101, 1, nil)))
	s.Release(101)
	must(t, s.reclaim(&reclaimer{}))
	before := s.Usage().DiskBytes
	must(t, errors.Join(s.Economize(true), s.sweep()))
	if after := s.Usage().DiskBytes; before < 4*smallSegment || after > 2000 {
		t.Fatalf("from %d bytes to %d", before, after)
	}
}
