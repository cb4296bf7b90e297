package storage

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"testing"
	"testing/iotest"

	"warren/cluster/storage/disk/disktest"
)

var errCut = errors.New("the connection was cut")

// send passes on what a store lacks of another's snapshot, but at most limit bytes. If that is all, it
// installs the snapshot as Raft would. It returns how many bytes it has sent.
func send(from, to *Store, limit int, insist bool) (sent int, err error) {
	meta, opened, err := openLatest(from)
	if err != nil {
		return 0, err
	}
	defer func() { _ = opened.Close() }()
	snapshot := opened.(*Departure)
	err = to.Receive(snapshot.Offer(), insist, func(held Holdings) (io.Reader, error) {
		var rest bytes.Buffer
		err := snapshot.WriteRest(&rest, held)
		sent = min(rest.Len(), limit)
		return io.MultiReader(io.LimitReader(&rest, int64(limit)), iotest.ErrReader(errCut)), err
	}, func(int64) {})
	if err != nil {
		return sent, err
	}
	meta.Size = 0
	return sent, installStream(to, meta, io.MultiReader())
}

func sendPart(t *testing.T, from, to *Store, limit int) {
	t.Helper()
	if _, err := send(from, to, limit, false); !errors.Is(err, errCut) {
		t.Fatalf("got %v from a transfer that was cut", err)
	}
}

// finish completes a transfer, which must take no more than so many bytes.
func finish(t *testing.T, from, to *Store, most int, live []Ref) {
	t.Helper()
	sent, err := send(from, to, math.MaxInt, false)
	must(t, errors.Join(err, checkState(to), checkSpans(to, live), to.sweep()))
	if sent > most {
		t.Fatalf("%d bytes were sent, want at most %d", sent, most)
	}
}

const (
	bodyBytes = 10_000
	// perCut is what a cut may waste: a frame that has not all arrived, and the entry before it.
	perCut = 33_000 + bodyBytes
)

func bodiesThrough(last uint64) []Ref { return everyNth(1, last, 0, bodyBytes) }

// leaderWith returns a store whose snapshot has a body in each of so many entries.
func leaderWith(t *testing.T, entries uint64) *Store {
	s := openSmall(t)
	fill(t, s, int(entries), bodyBytes)
	compact(t, s, bodiesThrough(entries))
	return s
}

func TestATransferGoesOnFromWhereItBroke(t *testing.T) {
	leader, follower := leaderWith(t, 100), openSmall(t)
	for range 3 {
		sendPart(t, leader, follower, 300) // The file alone takes more than that.
	}
	if got := follower.arrival.file.at; got != 900 {
		t.Fatalf("%d bytes of the file have arrived", got)
	}
	for range 3 {
		sendPart(t, leader, follower, 25*bodyBytes)
	}
	finish(t, leader, follower, 25*bodyBytes+3*perCut+2000, bodiesThrough(100))
	if u := follower.Usage(); u.DiskBytes > u.LiveBytes*21/20 || follower.manifest().Staged != nil {
		t.Fatalf("%+v is left", u)
	}
}

func TestBodiesThatArrivedServeALaterSnapshotOfAnotherLeaderAfterARestart(t *testing.T) {
	fs := disktest.New()
	follower, err := openBare(fs, smallSegment)
	must(t, err)
	sendPart(t, leaderWith(t, 100), follower, 80*bodyBytes)
	follower, err = openBare(fs.PowerLoss(func() bool { return false }), smallSegment)
	must(t, err)
	finish(t, leaderWith(t, 120), follower, 40*bodyBytes+perCut+5000, bodiesThrough(120))
}

func TestBodiesThatArrivedDoNotServeAnEarlierSnapshot(t *testing.T) {
	later, earlier, follower := leaderWith(t, 100), leaderWith(t, 90), openSmall(t)
	compact(t, later, everyNth(2, 100, 0, bodyBytes))
	sendPart(t, later, follower, 30*bodyBytes)
	if _, err := send(earlier, follower, math.MaxInt, false); !errors.Is(err, ErrOlderOffer) {
		t.Fatalf("got %v", err)
	}
	_, err := send(earlier, follower, math.MaxInt, true)
	must(t, errors.Join(err, checkSpans(follower, bodiesThrough(90))))
}

func TestAReceiverKeepsItsOwnBodiesWithoutCopyingThem(t *testing.T) {
	for name, prepare := range map[string]func(*Store){
		"under its snapshot":     func(s *Store) { compact(t, s, bodiesThrough(90)) },
		"applied":                func(s *Store) { s.options.Peers = &lenders{committed: 90} },
		"of the snapshot's term": nil,
	} {
		t.Run(name, func(t *testing.T) {
			leader, follower := leaderWith(t, 100), openSmall(t)
			fill(t, follower, 90, bodyBytes)
			if prepare != nil {
				prepare(follower)
				must(t, follower.Log().StoreLog(entryOf(91, 7, bodyBytes)))
			}
			first := follower.manifest().Segments[0]
			finish(t, leader, follower, 11*bodyBytes, bodiesThrough(100))
			if follower.manifest().Segments[0] != first {
				t.Fatal("its first segment was replaced")
			}
		})
	}
}

func TestNoByteOfAnUncommittedEntryOutlivesATransfer(t *testing.T) {
	fs := disktest.New()
	follower, err := openBare(fs, smallSegment)
	must(t, err)
	follower.options.Peers = &lenders{committed: 10}
	fill(t, follower, 10, bodyBytes)
	for index := uint64(11); index <= 40; index++ {
		stale := entryOf(index, 2, 0)
		stale.Data = bytes.Repeat([]byte("stale"), bodyBytes/5)
		must(t, follower.Log().StoreLog(stale))
	}
	finish(t, leaderWith(t, 30), follower, 21*bodyBytes, bodiesThrough(30))
	for _, seg := range follower.manifest().Segments {
		if content, _ := io.ReadAll(readerFrom(seg.file, 0)); bytes.Contains(content, []byte("stalestale")) {
			t.Fatalf("%s holds some", seg.Name)
		}
	}
}

func TestBodiesThatArrivedAreDeletedOnceTheyAreOfNoUse(t *testing.T) {
	leader := leaderWith(t, 100)
	for name, overtake := range map[string]func(*Store, *disktest.Memory){
		"the log has brought them": func(s *Store, _ *disktest.Memory) {
			s.options.Peers = &lenders{committed: 60}
			must(t, s.dropArrivalIf(s.overtaken))
		},
		"it founds another cluster": func(s *Store, _ *disktest.Memory) {
			must(t, s.SetClusterID("recovered"))
			s.arrival.dropFile() // As the end of the process does.
		},
		"the disk is full": func(s *Store, fs *disktest.Memory) {
			fs.LeaveFree(1000)
			_, err := send(leader, s, math.MaxInt, false)
			wantError(t, err, "no space")
		},
	} {
		fs := disktest.New()
		follower, err := openBare(fs, smallSegment)
		must(t, err)
		sendPart(t, leader, follower, 50*bodyBytes)
		must(t, errors.Join(follower.dropArrivalIf(follower.overtaken), follower.sweep()))
		before := follower.Usage().DiskBytes
		overtake(follower, fs)
		must(t, follower.sweep())
		if after := follower.Usage().DiskBytes; before < 40*bodyBytes || after > 0 {
			t.Errorf("%s: from %d bytes to %d", name, before, after)
		}
	}
}

// The first release deletes them, as its manifest has no place for them.
func TestBodiesThatArrivedMayVanish(t *testing.T) {
	leader, fs := leaderWith(t, 100), disktest.New()
	follower, err := openBare(fs, smallSegment)
	must(t, err)
	sendPart(t, leader, follower, 80*bodyBytes)
	packs := follower.manifest().Staged.Packs
	must(t, errors.Join(fs.Remove(packs[5].Name), flip(packs[3].file, packs[3].Size+25)))
	follower, err = openBare(fs, smallSegment)
	must(t, err)
	finish(t, leader, follower, int(102-packs[3].First)*bodyBytes, bodiesThrough(100))
}

func TestPowerLossDuringABrokenTransferOrAMending(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			sim := newSimulation(t, seed, 2<<10, 1500)
			var moments []*disktest.Memory
			sim.boot(disktest.New())
			for round := range 16 {
				for range 8 {
					sim.step()
				}
				before := sim.model
				sim.disk.AfterChange = func() { moments = append(moments, sim.disk.Clone()) }
				if round%2 == 0 {
					sim.installInParts()
				} else if segments := sim.store.current.Segments; len(segments) > 0 {
					sim.store.options.Peers = &lenders{}
					must(t, sim.store.ReportDamage(segments[sim.random.IntN(len(segments))].Name, io.EOF))
					must(t, mendAll(sim.store))
				}
				sim.disk.AfterChange = nil
				must(t, sim.check(sim.store, sim.last()))
				for _, moment := range moments {
					sim.checkPowerLoss(moment, before)
				}
				moments = nil
			}
		})
	}
}

func (sim *simulation) installInParts() {
	sim.abandon()
	sim.store.options.Peers = &lenders{committed: sim.between(0, sim.last())}
	sim.extend(1 + sim.random.IntN(20))
	sim.advanceSnapshot(sim.last())
	leader, err := openBare(disktest.New(), 1<<20)
	must(sim.t, err)
	must(sim.t, leader.Log().StoreLogs(slices.Clone(sim.history)))
	must(sim.t, takeSnapshot(leader, sim.snapshot, sim.term, sim.live))
	for limit := 100; limit > 0; limit *= 2 {
		if _, err = send(leader, sim.store, limit, false); !errors.Is(err, errCut) {
			break
		}
	}
	must(sim.t, err)
	sim.store.dropSuperseded()
}
