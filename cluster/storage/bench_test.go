package storage

import (
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

// BenchmarkAppend appends and syncs one entry at a time, with a snapshot every 128 MiB after
// which all is dead, as when consumers keep up.
func BenchmarkAppend(b *testing.B) {
	for _, size := range []int{1 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20} {
		b.Run(fmt.Sprint(size>>10, "KiB"), func(b *testing.B) {
			benchmarkAppend(b, open(b, b.TempDir(), Options{}), size)
		})
	}
}

func benchmarkAppend(b *testing.B, s *Store, size int) {
	b.SetBytes(int64(size))
	var times []time.Duration
	for index := uint64(1); b.Loop(); index++ {
		start := time.Now()
		must(b, s.Log().StoreLog(&raft.Log{Index: index, Term: 1, Data: noise[:size]}))
		times = append(times, time.Since(start))
		if index%uint64(128<<20/size) == 0 {
			must(b, takeSnapshot(s, index, 1, nil))
			s.Release(index)
		}
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2].Microseconds()), "median-µs")
	b.ReportMetric(float64(times[len(times)-1].Microseconds()), "max-µs")
}

const backlogEntries, backlogEntryMessages, backlogMessage = 4000, 250, 1000

// backlog returns a directory that holds a million messages, and the references to them.
func backlog(b *testing.B) (dir string, refs []Ref) {
	dir = b.TempDir()
	s := open(b, dir, Options{})
	fill(b, s, backlogEntries, backlogEntryMessages*backlogMessage)
	for i := range backlogEntries * backlogEntryMessages {
		offset := i % backlogEntryMessages * backlogMessage
		refs = append(refs, Ref{Index: uint64(1 + i/backlogEntryMessages), Offset: uint32(offset), Size: backlogMessage})
	}
	must(b, takeSnapshot(s, backlogEntries, 1, refs))
	s.Release(backlogEntries)
	must(b, s.Close())
	return dir, refs
}

func BenchmarkBacklog(b *testing.B) {
	dir, refs := backlog(b)
	b.Run("open", func(b *testing.B) {
		for b.Loop() {
			must(b, open(b, dir, Options{}).Close())
		}
	})
	s := open(b, dir, Options{})
	fill(b, s, 1, backlogMessage)
	read := func(refs []Ref, stride int) func(*testing.B) {
		return func(b *testing.B) {
			for i := 0; b.Loop(); i += stride {
				if _, err := s.Read(refs[i%len(refs)]); err != nil {
					b.Fatal(err)
				}
			}
		}
	}
	b.Run("read recent", read([]Ref{{Index: backlogEntries + 1, Size: backlogMessage}}, 1))
	b.Run("read in order", read(refs, 1))
	b.Run("read scattered", read(refs, 77_777))
	b.Run("backup", func(b *testing.B) {
		b.SetBytes(s.Usage().LiveBytes)
		for b.Loop() {
			must(b, s.Backup(io.Discard))
		}
	})
	b.Run("transfer", func(b *testing.B) {
		b.SetBytes(s.Usage().LiveBytes)
		for b.Loop() {
			must(b, transfer(s, open(b, b.TempDir(), Options{})))
		}
	})
}

func BenchmarkOpenEmpty(b *testing.B) {
	for b.Loop() {
		must(b, open(b, b.TempDir(), Options{}).Close())
	}
}
