package storage

import (
	"errors"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"

	"warren/cluster/storage/disk"
	"warren/cluster/storage/disk/disktest"
)

func wantRange(t *testing.T, s *Store, wantFirst, wantLast uint64) {
	t.Helper()
	first, _ := s.Log().FirstIndex()
	last, _ := s.Log().LastIndex()
	if first != wantFirst || last != wantLast {
		t.Fatalf("log of %d to %d, want %d to %d", first, last, wantFirst, wantLast)
	}
	for _, index := range []uint64{first - 1, last + 1} {
		//nolint:errorlint // Raft compares it with ==.
		if err := s.Log().GetLog(index, &raft.Log{}); err != raft.ErrLogNotFound {
			t.Fatalf("entry %d, outside the log: %v", index, err)
		}
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

func TestLogRefusesMisuseAndCarriesOn(t *testing.T) {
	s := open(t, t.TempDir(), Options{})
	wantRange(t, s, 0, 0)
	fill(t, s, 5, 10)
	wantError(t, s.Log().StoreLog(entryOf(7, 1, 1)), "where entry 6 belongs")
	wantError(t, s.Log().StoreLog(entryOf(5, 1, 1)), "where entry 6 belongs")
	wantError(t, s.Log().StoreLog(&raft.Log{Index: 6, Extensions: noise[:40000]}), "too large")
	wantError(t, s.Log().DeleteRange(1, 3), "no snapshot covers them")
	for _, ref := range []Ref{{Index: 6, Size: 1}, {Index: 5, Offset: 5, Size: 6}, {Index: 5, Offset: math.MaxUint32, Size: 2}, {Size: 1}} {
		_, err := s.Read(ref)
		wantError(t, err, "has no bytes")
	}
	fill(t, s, 1, 10)
	wantRange(t, s, 1, 6)
}

func TestReleaseStopsAtTheSnapshot(t *testing.T) {
	s := open(t, t.TempDir(), Options{})
	fill(t, s, 10, 10)
	s.Release(5)
	wantRange(t, s, 1, 10)
	must(t, takeSnapshot(s, 7, 1, nil))
	must(t, s.Log().DeleteRange(1, 3))
	must(t, s.Log().DeleteRange(1, 2))
	wantRange(t, s, 4, 10)
	s.Release(10)
	wantRange(t, s, 7, 10)
}

func TestReusedSegmentDoesNotReviveItsOldEntries(t *testing.T) {
	const size, twoEntries = 100, 200
	fs := disktest.New()
	s, err := openBare(fs, twoEntries)
	must(t, err)
	fill(t, s, 4, size)
	must(t, errors.Join(s.Log().DeleteRange(2, 4), s.files.sweep(1<<20)))
	spares := len(s.files.spares)
	fill(t, s, 2, size) // Entry 3 lands where it was, just before the old entry 4.
	if spares != 1 || len(s.files.spares) != 0 {
		t.Fatal("the second segment was not reused")
	}
	s, err = openBare(fs, twoEntries)
	must(t, err)
	wantRange(t, s, 1, 3)
}

func TestByteAccounting(t *testing.T) {
	const size = 100 << 10
	s := open(t, t.TempDir(), Options{SegmentBytes: 1 << 20})
	fill(t, s, 50, size)
	near := func(got, entries int64) {
		t.Helper()
		if want := entries * size; got < want-64<<10 || got > want+64<<10 {
			t.Fatalf("%d bytes, want about %d", got, want)
		}
	}
	near(s.LogBytes(0, 50), 50)
	near(s.LogBytes(7, 33), 26)
	near(s.LogBytes(50, 99), 0)
	near(s.Usage().DiskBytes, 50)
	for bytes, want := range map[int64]uint64{0: 51, 20*size + size/2: 31, 1 << 40: 1} {
		if got := s.TailStart(bytes); got != want {
			t.Errorf("the last %d bytes start at %d, want %d", bytes, got, want)
		}
	}
	must(t, takeSnapshot(s, 40, 1, nil))
	s.Release(30)
	near(s.LogBytes(0, 50), 20)
}

// gatedDisk counts syncs, and holds them back while shut.
type gatedDisk struct {
	shut  atomic.Bool
	gate  chan error
	syncs atomic.Int64
}

func openGated(t *testing.T, options Options) (*Store, *gatedDisk) {
	g := &gatedDisk{gate: make(chan error)}
	options.FS = disk.AroundSync(disktest.New(), func(sync func() error) error {
		if g.syncs.Add(1); g.shut.Load() {
			if err := <-g.gate; err != nil {
				return err
			}
		}
		return sync()
	})
	s := open(t, t.TempDir(), options)
	fill(t, s, 1, 10)
	g.shut.Store(true)
	return s, g
}

func TestDeferredEntriesAreReadableBeforeTheyAreDurable(t *testing.T) {
	s, g := openGated(t, Options{})
	before := g.syncs.Load()
	s.DeferSync(true)
	var waiters sync.WaitGroup
	for range 100 {
		fill(t, s, 1, 10)
		waiters.Go(func() { _ = s.WaitDurable(math.MaxUint64) }) // It is asked again below.
	}
	must(t, checkSpans(s, everyNth(1, 101, 2, 8)))
	if got := s.Durable(); got != 1 {
		t.Fatalf("durable up to %d without a sync", got)
	}
	close(g.gate)
	waiters.Wait()
	must(t, s.WaitDurable(math.MaxUint64))
	if got := s.Durable(); got != 101 {
		t.Fatalf("durable up to %d after a sync", got)
	}
	if syncs := g.syncs.Load() - before; syncs > 10 {
		t.Fatalf("%d syncs for appends that had all gathered", syncs)
	}
}

func TestFailedSyncStopsTheStore(t *testing.T) {
	fatal, broken := make(chan error, 1), errors.New("input/output error")
	s, g := openGated(t, Options{OnFatal: func(err error) { fatal <- err }})
	s.DeferSync(true)
	fill(t, s, 1, 10)
	go func() { _ = s.WaitDurable(2) }() // It is asked again below.
	g.gate <- broken
	reported := <-fatal
	close(g.gate) // A later sync would succeed, and prove nothing.
	for _, err := range []error{reported, s.WaitDurable(2), s.Log().StoreLog(entryOf(3, 1, 1)), s.Stable().SetUint64([]byte("k"), 1)} {
		if !errors.Is(err, broken) {
			t.Errorf("got %v, want the failure of the sync", err)
		}
	}
}
