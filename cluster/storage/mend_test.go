package storage

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"warren/cluster/storage/disk"
	"warren/cluster/storage/disk/disktest"
)

// lenders implements Peers with other stores.
type lenders struct {
	committed uint64
	stores    []*Store
}

func (l *lenders) Committed() uint64 { return l.committed }

func (l *lenders) Borrow(loan Loan, take func([]byte) bool) error {
	outcome := ErrNoCopy
	for _, s := range l.stores {
		if frames, err := s.Lend(loan); err != nil {
			outcome = err
		} else if take(frames) {
			return nil
		}
	}
	return outcome
}

func openAmong(fs disk.FS, segmentBytes int64, peers ...*Store) (*Store, error) {
	s := newStore("", Options{FS: fs, SegmentBytes: segmentBytes, CacheBytes: 1, Peers: &lenders{stores: peers}})
	return s, s.recover(func(bool) error { return nil })
}

func mendAll(s *Store) (err error) {
	for _, damage := range s.Damage() {
		_, failed := s.Mend(damage)
		err = errors.Join(err, failed)
	}
	return err
}

// spoil flips a bit in the frame that holds a place.
func spoil(t *testing.T, s *Store, at place) {
	t.Helper()
	seg := findSegment(s.current.Segments, at.index)
	for position, f := range allGoodFrames(seg.file, seg.extent) {
		if f.Index == at.index && len(f.Payload) > headBytes+10 && int(f.Offset)+len(f.Payload) > int(at.offset) {
			must(t, flip(seg.file, position+f.Size()-1))
			s.recent.clear()
			s.windows.clear()
			return
		}
	}
	t.Fatalf("no frame holds %v", at)
}

func TestDamageToAnyByteOfASegmentIsMended(t *testing.T) {
	sample := disktest.New()
	peer, err := openBare(sample, sampleSegment)
	must(t, err)
	writeSample(t, peer)
	for _, seg := range peer.current.Segments {
		size, lastHead := seg.file.length.Load(), int64(-1)
		if !seg.Sealed {
			size = seg.Size
			lastHead = size - 2*19 - headBytes - sampleSize
		}
		try := func(what string, mendable bool, harm func(disk.FS, disk.File) error) {
			fs := sample.Clone()
			f, _ := fs.Open(seg.Name)
			must(t, harm(fs, f))
			s, err := openAmong(fs, sampleSegment, peer)
			must(t, err)
			if !mendable { // Nothing says which entry was last.
				if err := mendAll(s); !errors.Is(err, ErrNoCopy) {
					t.Fatalf("%s %s: got %v", seg.Name, what, err)
				}
				return
			}
			if err := errors.Join(readSample(s), mendAll(s), s.Log().StoreLog(entryOf(sampleLast+1, 1, 5))); err != nil {
				t.Fatalf("%s %s: %v", seg.Name, what, err)
			}
			if s, err = openBare(fs.PowerLoss(func() bool { return false }), sampleSegment); err == nil {
				err = readSample(s)
			}
			if err != nil {
				t.Fatalf("%s %s, and then mended: %v", seg.Name, what, err)
			}
		}
		try("removed", seg.Sealed, func(fs disk.FS, _ disk.File) error { return fs.Remove(seg.Name) })
		for at := int64(0); at < size; at += 3 {
			afterLastHead := at >= lastHead+19+headBytes || seg.Sealed
			try(fmt.Sprint("flipped at ", at), at < lastHead || afterLastHead, func(_ disk.FS, f disk.File) error { return flip(f, at) })
			if at%7 == 0 {
				try(fmt.Sprint("cut at ", at), afterLastHead, func(_ disk.FS, f disk.File) error { return f.Truncate(at) })
			}
		}
	}
}

func TestEachFrameNeedSurviveOnOnlyOneNode(t *testing.T) {
	const size = 100_000
	stores := make([]*Store, 3)
	for i := range stores {
		stores[i] = openSmall(t)
		fill(t, stores[i], 3, size)
		for other := range uint32(3) {
			if other != uint32(i) {
				spoil(t, stores[i], place{2, other * 33_000})
			}
		}
	}
	for i, s := range stores {
		s.options.Peers = &lenders{stores: slices.Delete(slices.Clone(stores), i, i+1)}
	}
	for _, s := range stores {
		must(t, checkSpans(s, everyNth(1, 3, 0, size)))
	}
	for _, s := range stores {
		must(t, mendAll(s))
		s.options.Peers = nil
		must(t, checkSpans(s, everyNth(1, 3, 0, size)))
	}
}

func TestAnotherEntryAtTheSameIndexIsNotBorrowed(t *testing.T) {
	for _, committed := range [][2]uint64{{0, 0}, {5, 0}, {0, 5}, {4, 5}} {
		s, peer := openSmall(t), openSmall(t)
		fill(t, s, 5, 100)
		fill(t, peer, 4, 100)
		must(t, peer.Log().StoreLog(entryOf(5, 2, 100)))
		s.options.Peers, peer.options.Peers = &lenders{committed[0], []*Store{peer}}, &lenders{committed: committed[1]}
		spoil(t, s, place{index: 4})
		spoil(t, s, place{index: 5})
		must(t, checkSpans(s, []Ref{{Index: 4, Size: 100}}))
		wantDamage(t, s.Log().GetLog(5, new(raft.Log)), s.current.Segments[0].Name, fmt.Sprint("with commits at ", committed))
	}
}

func TestPeersThatHaveOnlyTheLiveSpansAreEnough(t *testing.T) {
	live, peer, s := everyNth(1, 200, 500, 100), openSmall(t), openSmall(t)
	fill(t, peer, 200, 4000)
	compact(t, peer, live)
	fill(t, s, 200, 4000)
	must(t, takeSnapshot(s, 200, 1, live))
	s.options.Peers = &lenders{200, []*Store{peer}}
	spoil(t, s, place{index: 20})
	if _, err := s.Read(Ref{Index: 20, Size: 4000}); !errors.Is(err, ErrReclaimed) {
		t.Fatalf("got %v for a dead span", err)
	}
	if err := s.Log().GetLog(20, new(raft.Log)); !errors.Is(err, raft.ErrLogNotFound) {
		t.Fatalf("got %v for an entry that a snapshot can stand in for", err)
	}
	must(t, mendAll(s))
	s.options.Peers = nil
	must(t, checkSpans(s, live))
}

func TestEveryPassOverTheBodiesGoesAroundDamage(t *testing.T) {
	live := everyNth(1, 200, 500, 100)
	for name, pass := range map[string]func(*Store) error{
		"backup": func(s *Store) error { return s.Backup(io.Discard) },
		"transfer": func(s *Store) error {
			follower := openSmall(t)
			_, err := send(s, follower, 1<<30, false)
			return errors.Join(err, checkSpans(follower, live))
		},
		"compaction": func(s *Store) error {
			s.Release(200)
			return s.reclaim(&reclaimer{})
		},
	} {
		t.Run(name, func(t *testing.T) {
			peer, s := openSmall(t), openSmall(t)
			for _, each := range []*Store{peer, s} {
				fill(t, each, 200, 4000)
				must(t, takeSnapshot(each, 200, 1, live))
			}
			s.options.Peers = &lenders{stores: []*Store{peer}}
			spoil(t, s, place{index: 20})
			must(t, errors.Join(pass(s), mendAll(s)))
			s.options.Peers = nil
			must(t, checkSpans(s, live))
		})
	}
}

func TestMendingOnAFullDiskLeavesTheLogItsReserve(t *testing.T) {
	peer, fs := openSmall(t), disktest.New()
	s, err := openAmong(fs, smallSegment, peer)
	must(t, err)
	fill(t, peer, 20, 4000)
	fill(t, s, 20, 4000)
	must(t, s.keepReserve())
	spoil(t, s, place{index: 2})
	fs.LeaveFree(0)
	must(t, checkSpans(s, []Ref{{Index: 2, Size: 4000}}))
	if err := mendAll(s); !disk.IsFull(err) || s.stopped() != nil || s.reserve.size <= s.reserve.base/4 {
		t.Fatalf("got %v, with %d bytes of the reserve left", err, s.reserve.size)
	}
	fs.LeaveFree(1 << 20)
	must(t, mendAll(s))
}
