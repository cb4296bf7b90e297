package storage

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"warren/cluster/storage/disk"
	"warren/cluster/storage/disk/disktest"
)

// Every sync fails in turn, and the process starts again on the same page cache. Whatever it
// then vouches for must survive a power loss.
func TestARestartAfterAFailedSyncVouchesOnlyForWhatIsOnDisk(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			sim := newSimulation(t, seed, 2<<10, 1500)
			sim.boot(disktest.New())
			for range 70 {
				var failures []*disktest.Memory
				before, running := sim.model, sim.disk
				running.SyncFails = func() bool {
					failures = append(failures, running.AfterFailedSyncs())
					return false
				}
				sim.step()
				for _, cached := range failures {
					sim.checkRestart(cached, before)
				}
			}
		})
	}
}

func (sim *simulation) checkRestart(cached *disktest.Memory, before model) {
	restarted, err := openBare(cached, sim.segmentBytes)
	must(sim.t, err)
	for _, survives := range []bool{false, true} {
		s, err := openBare(cached.PowerLoss(func() bool { return survives }), sim.segmentBytes)
		must(sim.t, err)
		if got, want := s.Usage().SnapshotIndex, restarted.Usage().SnapshotIndex; got != want {
			sim.t.Fatalf("the snapshot at %d has given way to one at %d", want, got)
		}
		if after := sim.check(s, restarted.Durable()); after != nil {
			if err := before.check(s, restarted.Durable()); err != nil {
				sim.t.Fatalf("neither as before the step (%v) nor as after it (%v)", err, after)
			}
		}
	}
}

func TestEntriesThatLeaveTheCacheDuringAStartAreNotVouchedFor(t *testing.T) {
	memory := disktest.New()
	s, err := openBare(memory, 1<<20)
	must(t, err)
	fill(t, s, 2, 1000)
	memory.SyncFails = func() bool { return true }
	if err := s.Log().StoreLog(entryOf(3, 1, 1000)); !errors.Is(err, syscall.EIO) {
		t.Fatalf("got %v from a failed sync", err)
	}
	for evictAt, reads := 1, 1; evictAt <= reads; evictAt++ {
		cached := memory.Clone()
		reads = 0
		s, err := openBare(disk.Observe(cached, disktest.Hook(func(op disk.Op, name string) error {
			if op == disk.Read && strings.HasSuffix(name, logSuffix) {
				if reads++; reads == evictAt {
					f, _ := cached.Open(name)
					return f.Evict()
				}
			}
			return nil
		})), 1<<20)
		must(t, err)
		after, err := openBare(cached.PowerLoss(func() bool { return true }), 1<<20)
		must(t, err)
		if after.Durable() != s.Durable() {
			t.Errorf("evicted before read %d: vouched for %d entries, and kept %d", evictAt, s.Durable(), after.Durable())
		}
	}
}

// Linux reports a failure to only one of the syncs of a file that are under way.
func TestASyncBesideAFailingOneFailsToo(t *testing.T) {
	var armed atomic.Bool
	entered, overtaken := make(chan struct{}), make(chan struct{})
	s, err := openBare(disk.AroundSync(disktest.New(), func(sync func() error) error {
		if !armed.Swap(false) {
			return sync()
		}
		close(entered)
		select {
		case <-overtaken:
		case <-time.After(50 * time.Millisecond): // The other one waits its turn.
		}
		return syscall.EIO
	}), 1<<20)
	must(t, err)
	s.DeferSync(true)
	fill(t, s, 1, 10)
	armed.Store(true)
	var sealing sync.WaitGroup
	sealing.Go(func() { _, _ = s.Roll(1) })
	<-entered
	err = s.WaitDurable(1)
	close(overtaken)
	sealing.Wait()
	if err == nil || s.Durable() != 0 {
		t.Errorf("durable up to %d, with error %v", s.Durable(), err)
	}
}
