package storage

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"warren/cluster/storage/disk/disktest"
)

var seeds = flag.Uint64("seeds", 3, "how many random histories each simulation runs")

// model is what a store should hold.
type model struct {
	history  []*raft.Log // Every entry from index 1 on, released or not.
	durable  uint64
	snapshot uint64
	live     []Ref
}

func (m model) last() uint64 { return uint64(len(m.history)) }

func (m model) content(ref Ref) []byte { return m.history[ref.Index-1].Data[ref.Offset:ref.End()] }

// check reports how s differs from m, allowing its log to end anywhere from index least on.
func (m model) check(s *Store, least uint64) error {
	first, _ := s.Log().FirstIndex()
	last, _ := s.Log().LastIndex()
	if got := s.Usage().SnapshotIndex; got != m.snapshot {
		return fmt.Errorf("snapshot at %d, want %d", got, m.snapshot)
	}
	if last < max(least, m.snapshot) || last > m.last() || first > max(m.snapshot, 1) {
		return fmt.Errorf("log of %d to %d, want it to end between %d and %d", first, last, least, m.last())
	}
	for index := max(first, 1); index <= last; index++ {
		var got raft.Log
		if err := s.Log().GetLog(index, &got); err != nil {
			return fmt.Errorf("entry %d: %w", index, err)
		}
		want := m.history[index-1]
		standIn := index == m.snapshot && got.Type == raft.LogNoop && got.Term == want.Term
		if !standIn && !sameEntry(&got, want) {
			return fmt.Errorf("entry %d differs", index)
		}
	}
	for _, ref := range m.live {
		if got, err := s.Read(ref); err != nil || !bytes.Equal(got, m.content(ref)) {
			return fmt.Errorf("live span %v is wrong: %w", ref, err)
		}
	}
	if m.snapshot == 0 {
		return nil
	}
	return checkState(s)
}

// simulation drives a store and its model through the same random steps.
type simulation struct {
	model
	t            *testing.T
	random       *rand.Rand
	disk         *disktest.Memory
	store        *Store
	term         uint64
	segmentBytes int64
	maxEntry     int
	dead         []Ref
	afterChange  func()
}

func newSimulation(t *testing.T, seed uint64, segmentBytes int64, maxEntry int) *simulation {
	return &simulation{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), term: 1,
		segmentBytes: segmentBytes, maxEntry: maxEntry,
	}
}

func (sim *simulation) boot(disk *disktest.Memory) {
	var err error
	sim.disk, disk.AfterChange = disk, sim.afterChange
	sim.store, err = openBare(disk, sim.segmentBytes)
	must(sim.t, err)
	must(sim.t, sim.check(sim.store, sim.durable))
	sim.history = sim.history[:sim.store.last.Load()]
	sim.durable = sim.last()
}

func (sim *simulation) coin() bool { return sim.random.IntN(2) == 0 }

func (sim *simulation) between(low, high uint64) uint64 { return low + sim.random.Uint64N(high-low+1) }

func (sim *simulation) step() {
	switch n := sim.random.IntN(100); {
	case n < 52:
		sim.append()
	case n < 60:
		sim.truncate()
	case n < 72:
		sim.takeSnapshot()
	case n < 88:
		sim.reclaim(sim.between(sim.snapshot/2, sim.last()+sim.snapshot))
	case n < 92:
		sim.install()
	case n < 96:
		sim.boot(sim.disk.Clone())
	default:
		sim.boot(sim.disk.PowerLoss(sim.coin))
	}
}

func (sim *simulation) extend(count int) []*raft.Log {
	sim.history = slices.Clip(sim.history)
	for range count {
		size := sim.random.IntN(sim.maxEntry) >> (4 * sim.random.IntN(3))
		sim.history = append(sim.history, entryOf(sim.last()+1, sim.term, size))
	}
	return sim.history[len(sim.history)-count:]
}

func (sim *simulation) append() {
	deferred := sim.random.IntN(4) == 0
	sim.store.DeferSync(deferred)
	must(sim.t, sim.store.Log().StoreLogs(sim.extend(1+sim.random.IntN(6))))
	if !deferred {
		sim.durable = sim.last()
	}
}

// abandon drops the history after a random uncommitted point, and starts a new term.
func (sim *simulation) abandon() {
	sim.history = sim.history[:sim.between(sim.snapshot, sim.last())]
	sim.durable = min(sim.durable, sim.last())
	sim.term++
}

func (sim *simulation) truncate() {
	last := sim.last()
	if sim.abandon(); sim.last() < last {
		must(sim.t, sim.store.Log().DeleteRange(sim.last()+1, last))
	}
}

// advanceSnapshot lets some live spans die, and adds some from the newly covered entries.
func (sim *simulation) advanceSnapshot(index uint64) {
	var live []Ref
	for _, ref := range sim.live {
		if sim.random.IntN(4) == 0 {
			sim.dead = append(sim.dead, ref)
		} else {
			live = append(live, ref)
		}
	}
	for _, entry := range sim.history[sim.snapshot:index] {
		for size := uint64(len(entry.Data)); size > 0 && sim.coin(); {
			offset := sim.between(0, size-1)
			live = append(live, Ref{Index: entry.Index, Offset: uint32(offset), Size: uint32(sim.between(1, size-offset))})
		}
	}
	sim.random.Shuffle(len(live), func(i, j int) { live[i], live[j] = live[j], live[i] })
	sim.snapshot, sim.live, sim.durable = index, live, max(sim.durable, index)
}

func (sim *simulation) takeSnapshot() {
	if sim.last() > 0 {
		sim.advanceSnapshot(sim.between(max(sim.snapshot, 1), sim.last()))
		must(sim.t, takeSnapshot(sim.store, sim.snapshot, sim.history[sim.snapshot-1].Term, sim.live))
	}
}

func (sim *simulation) reclaim(through uint64) {
	sim.store.Release(through)
	must(sim.t, errors.Join(sim.store.reclaim(&reclaimer{}), sim.store.sweep()))
}

// install receives a snapshot from a leader whose history parts from this one.
func (sim *simulation) install() {
	sim.abandon()
	sim.extend(1 + sim.random.IntN(8))
	sim.advanceSnapshot(sim.last())
	leader, err := openBare(disktest.New(), 1<<20)
	must(sim.t, err)
	must(sim.t, leader.Log().StoreLogs(sim.history))
	must(sim.t, takeSnapshot(leader, sim.snapshot, sim.term, sim.live))
	must(sim.t, transfer(leader, sim.store))
	sim.store.dropSuperseded()
}

func TestRandomHistoriesMatchTheModel(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			sim := newSimulation(t, seed, 200<<10, 100<<10)
			sim.boot(disktest.New())
			for range 120 {
				sim.step()
				must(t, sim.check(sim.store, sim.last()))
				if got := sim.store.Durable(); got < sim.durable || got > sim.last() {
					t.Fatalf("durable up to %d, want between %d and %d", got, sim.durable, sim.last())
				}
			}
			for _, ref := range sim.dead {
				got, err := sim.store.Read(ref)
				if !errors.Is(err, ErrReclaimed) && !bytes.Equal(got, sim.content(ref)) {
					t.Fatalf("dead span %v is neither right nor reclaimed: %v", ref, err)
				}
			}
		})
	}
}

// The power fails after every change to the disk in turn. What is left must be the store as it
// was before that step or after it, with every entry that was durable in both.
func TestPowerLossAtEveryPoint(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			sim := newSimulation(t, seed, 2<<10, 1500)
			var moments []*disktest.Memory
			sim.afterChange = func() { moments = append(moments, sim.disk.Clone()) }
			sim.boot(disktest.New())
			for range 70 {
				before := sim.model
				sim.step()
				for _, moment := range moments {
					sim.checkPowerLoss(moment, before)
				}
				moments = nil
			}
		})
	}
}

// Random histories seldom get as far as a rewrite, so this one goes straight there.
func TestPowerLossDuringARewrite(t *testing.T) {
	sim := newSimulation(t, 0, 2<<10, 1500)
	sim.boot(disktest.New())
	must(t, sim.store.Log().StoreLogs(sim.extend(60)))
	sim.advanceSnapshot(60)
	must(t, takeSnapshot(sim.store, 60, 1, sim.live))
	var moments []*disktest.Memory
	sim.disk.AfterChange = func() { moments = append(moments, sim.disk.Clone()) }
	sim.reclaim(60)
	if !slices.ContainsFunc(sim.store.current.Segments, (*segment).isPack) {
		t.Fatal("nothing was rewritten")
	}
	for _, moment := range slices.Repeat(moments, 8) {
		sim.checkPowerLoss(moment.Clone(), sim.model)
	}
}

func (sim *simulation) checkPowerLoss(moment *disktest.Memory, before model) {
	check := func(disk *disktest.Memory) {
		s, err := openBare(disk, sim.segmentBytes)
		must(sim.t, err)
		least := min(before.durable, sim.durable)
		if after := sim.check(s, least); after != nil {
			if err := before.check(s, least); err != nil {
				sim.t.Fatalf("neither as before the step (%v) nor as after it (%v)", err, after)
			}
		}
	}
	check(moment.PowerLoss(func() bool { return false }))
	check(moment.PowerLoss(sim.coin))
	// Or the process is killed here, and the power fails while the next one recovers.
	var during []*disktest.Memory
	moment.AfterChange = func() { during = append(during, moment.PowerLoss(sim.coin)) }
	check(moment)
	check(during[sim.random.IntN(len(during))])
}
