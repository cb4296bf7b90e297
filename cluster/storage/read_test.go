package storage

import (
	"bytes"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"

	"warren/cluster/storage/disk"
	"warren/cluster/storage/disk/disktest"
)

// meteredDisk counts the reads of log segments.
type meteredDisk struct {
	disk.FS
	reads, bytes atomic.Int64
}

type meteredFile struct {
	disk.File
	meter *meteredDisk
}

func (m *meteredDisk) Open(name string) (disk.File, error) {
	f, err := m.FS.Open(name)
	if err != nil || !strings.HasSuffix(name, logSuffix) {
		return f, err
	}
	return meteredFile{f, m}, nil
}

func (f meteredFile) ReadAt(b []byte, at int64) (int, error) {
	f.meter.reads.Add(1)
	f.meter.bytes.Add(int64(len(b)))
	return f.File.ReadAt(b, at)
}

const (
	coldEntries    = 16
	coldEntryBytes = 1000 * 1000
)

// openCold reopens a store of large entries, each in a segment of its own.
func openCold(t *testing.T) (*Store, *meteredDisk) {
	dir := t.TempDir()
	meter := &meteredDisk{FS: disk.Dir(dir)}
	s := open(t, dir, Options{SegmentBytes: coldEntryBytes})
	fill(t, s, coldEntries, coldEntryBytes)
	must(t, s.Close())
	s = open(t, dir, Options{FS: meter})
	if got := meter.bytes.Swap(0); got > 2*coldEntryBytes {
		t.Fatalf("opening read %d bytes, more than the last segment and the marks", got)
	}
	meter.reads.Store(0)
	return s, meter
}

func TestBacklogIsReadInLargeSteps(t *testing.T) {
	s, meter := openCold(t)
	var refs []Ref
	for i := range uint32(coldEntries * 1000) {
		refs = append(refs, Ref{Index: uint64(1 + i/1000), Offset: i % 1000 * 1000, Size: 1000})
	}
	must(t, checkSpans(s, refs))
	if reads, bytes := meter.reads.Load(), meter.bytes.Load(); reads > 10*coldEntries || bytes > coldEntries*coldEntryBytes*3/2 {
		t.Fatalf("%d reads of %d bytes in all, for %d messages", reads, bytes, len(refs))
	}
}

func TestStrayMessagesAreReadInSmallSteps(t *testing.T) {
	s, meter := openCold(t)
	refs := append(everyNth(1, coldEntries, 300_000, 100), everyNth(1, coldEntries, 700_000, 100)...)
	must(t, checkSpans(s, refs))
	if each := meter.bytes.Load() / int64(len(refs)); each > 70<<10 {
		t.Fatalf("%d bytes read for each small message", each)
	}
}

func TestAHeadIsReadWithoutItsBody(t *testing.T) {
	s, meter := openCold(t)
	must(t, checkSpans(s, []Ref{{Index: 1, Offset: 50_000, Size: 200}}))
	if read := meter.bytes.Load(); read > 70<<10 {
		t.Errorf("got 200 bytes by reading %d", read)
	}
}

func TestAnyPartOfOverlappingRangesStaysReadable(t *testing.T) {
	const entries, size = 12, 400_000
	options := Options{SegmentBytes: size, CacheBytes: 1}
	var wide, narrow []Ref
	for index := range uint64(entries) {
		for _, r := range [][2]uint32{{30_000, 70_000}, {5, 40_000}, {60_000, 10}, {100_030, 500}, {size - 9000, 9000}} {
			wide = append(wide, Ref{Index: index + 1, Offset: r[0], Size: r[1]})
			narrow = append(narrow, Ref{Index: index + 1, Offset: r[0] + r[1]/2, Size: r[1] / 5})
		}
	}
	s := open(t, t.TempDir(), options)
	fill(t, s, entries, size)
	for _, live := range [][]Ref{wide, narrow} {
		fill(t, s, 2, size)
		last := s.last.Load()
		must(t, takeSnapshot(s, last, 1, live))
		s.Release(last)
		eventually(t, "the first segment is rewritten", func() bool { return s.manifest().Segments[0].isPack() })

		var backup bytes.Buffer
		peer, restored := open(t, t.TempDir(), options), open(t, t.TempDir(), options)
		must(t, errors.Join(transfer(s, peer), s.Backup(&backup), restored.Seed(&backup, raft.Configuration{})))
		for _, holder := range []*Store{s, peer, restored} {
			must(t, errors.Join(checkSpans(holder, live), checkSpans(holder, narrow)))
		}
	}
}

func TestCachedReadsDoNotAllocate(t *testing.T) {
	s, _ := openCold(t)
	fill(t, s, 1, 1000)
	for _, index := range []uint64{1, coldEntries + 1} {
		if n := testing.AllocsPerRun(1000, func() { _, _ = s.Read(Ref{Index: index, Offset: 5, Size: 100}) }); n > 0 {
			t.Errorf("%v allocations to read from entry %d", n, index)
		}
	}
}

func TestTinyEntriesKeepTheIndexAndCacheSmall(t *testing.T) {
	s := open(t, t.TempDir(), Options{CacheBytes: 150_000})
	fill(t, s, 40_000, 8)
	must(t, checkSpans(s, everyNth(7, 40_000, 1, 7)))
	if marks := len(s.manifest().Segments[0].marks); marks > 100 || s.recent.bytes > 100_000 {
		t.Fatalf("%d marks and %d cached bytes", marks, s.recent.bytes)
	}
}

func TestIdleStoreGivesBackCachesAndSpares(t *testing.T) {
	s, err := openBare(disktest.New(), 30_000)
	must(t, err)
	fill(t, s, 100, 1000)
	must(t, takeSnapshot(s, 100, 1, nil))
	must(t, checkSpans(s, everyNth(1, 1, 0, 10)))
	s.Release(100)
	must(t, errors.Join(s.reclaim(&reclaimer{}), s.sweep()))
	second := s.housekeeper()
	for i := range idleSeconds + 1 {
		if s.recent.bytes == 0 || len(s.windows.list()) == 0 || len(s.files.spares) == 0 {
			t.Fatalf("something was given back after %d seconds", i)
		}
		second()
	}
	if s.recent.bytes > 0 || len(s.windows.list()) > 0 || s.Usage().DiskBytes > 32_000 {
		t.Fatalf("still %d cached bytes, %d windows and %+v", s.recent.bytes, len(s.windows.list()), s.Usage())
	}
}

func TestReadsRaceWithAppendsAndReclaiming(t *testing.T) {
	const rounds, perRound, size = 40, 50, 2000
	s := open(t, t.TempDir(), Options{SegmentBytes: 32 << 10, CacheBytes: 1, FS: disktest.New()})
	s.DeferSync(true)
	fill(t, s, perRound, size)
	var done atomic.Bool
	var readers sync.WaitGroup
	for range 2 {
		readers.Go(func() {
			for n := uint64(0); !done.Load(); n += 31 {
				index := 1 + n%s.last.Load()
				err := checkSpans(s, []Ref{{Index: index, Offset: 100, Size: 300}})
				if err != nil && (index%10 == 1 || !errors.Is(err, ErrReclaimed)) {
					t.Error(err)
					return
				}
			}
		})
	}
	defer readers.Wait()
	defer done.Store(true)
	for range rounds {
		fill(t, s, perRound, size)
		last := s.last.Load()
		must(t, takeSnapshot(s, last, 1, everyNth(10, last, 100, 300)))
		must(t, s.Log().StoreLog(entryOf(last+1, 1, size)))
		s.Release(last)
	}
	eventually(t, "a dead span is reclaimed", func() bool {
		_, err := s.Read(Ref{Index: 2, Size: 1})
		return errors.Is(err, ErrReclaimed)
	})
}
