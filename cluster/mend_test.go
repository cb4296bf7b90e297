package cluster

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func (n *node) spoil(part []byte) string { return n.spoilAfter(part, 0) }

// spoilAfter changes a byte some way after the start of part, in each file that holds it, and returns the last.
func (n *node) spoilAfter(part []byte, distance int) (damaged string) {
	t := n.rig.t
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(n.cfg.DataDir, "0*"))
	for _, path := range files {
		content, _ := os.ReadFile(path) // A running node may have deleted it.
		if at := bytes.Index(content, part); at >= 0 {
			f, err := os.OpenFile(path, os.O_WRONLY, 0)
			must(t, err)
			_, err = f.WriteAt([]byte{^content[at+distance]}, int64(at+distance))
			must(t, err)
			must(t, f.Close())
			damaged = path
		}
	}
	if damaged == "" {
		t.Fatalf("%s has no such bytes", n.cfg.Name)
	}
	return damaged
}

// startOf returns bytes that only the given proposal has.
func (n *node) startOf(kept int) []byte {
	body, err := n.Read(n.machine.copy().Kept[kept])
	must(n.rig.t, err)
	return slices.Clone(body[:proposalHeader+10])
}

func (n *node) awaitMending() {
	n.rig.t.Helper()
	eventually(n.rig.t, n.cfg.Name+" has mended a file", func() bool { return n.Mended() > 0 && len(n.store.Damage()) == 0 })
}

func TestDamageThatApplyMeetsIsMended(t *testing.T) {
	r := startRig(t, 3, func(r *rig) { r.store.SegmentBytes, r.store.OutlineBytes = 256<<10, 100 })
	_, followers := r.settle()
	n := followers[0]
	n.write(load{count: 20, size: 100_000, window: 1})
	part := n.startOf(3)
	n.stop()
	n.spoilAfter(part, 95_000) // As it starts, Raft reads only around each entry's head.
	n.start()
	r.settle()
	n.awaitMending()
	r.agree(20)
}

func TestDamageThatNoPeerCanMendNamesTheFileAndTheRemedy(t *testing.T) {
	r := startRig(t, 3, smallSizes)
	leader, followers := r.settle()
	leader.write(load{count: 40, size: 20_000, window: 1})
	r.agree(40)
	part := leader.startOf(3)
	leader.spoil(part)
	followers[1].spoil(part)
	n := followers[0]
	path := n.spoil(part)
	must(t, n.store.ReportDamage(filepath.Base(path), os.ErrNotExist))
	wantError(t, failure(n), path, "no peer has a good copy", "warren cluster rebuild --data-dir "+n.cfg.DataDir)
}

func TestMendingWaitsForThePeerThatHasACopy(t *testing.T) {
	r := startRig(t, 3, smallSizes, func(r *rig) { r.tuning.borrowFor = 200 * time.Millisecond })
	leader, followers := r.settle()
	leader.write(load{count: 40, size: 20_000, window: 1})
	r.agree(40)
	part, n := leader.startOf(3), followers[0]
	followers[1].stop()
	leader.spoil(part)
	must(t, n.store.ReportDamage(filepath.Base(n.spoil(part)), os.ErrNotExist))
	eventually(t, "it says what it waits for", n.logged("cannot mend a damaged file yet"))
	n.write(load{count: 1})
	followers[1].start()
	n.awaitMending()
}

func TestDamageToWhatHasDiedNeedsNoPeer(t *testing.T) {
	n := startLone(t, func(r *rig) { r.store.SegmentBytes = 256 << 10 })
	n.write(load{count: 3, size: 1000, window: 1})
	part := n.startOf(1)
	n.write(load{count: 1, op: opDrain})
	n.write(load{count: 3, size: 1000, window: 1})
	must(t, n.store.ReportDamage(filepath.Base(n.spoil(part)), os.ErrNotExist))
	n.awaitMending()
	n.restart()
	n.rig.settle()
	n.rig.agree(3)
}
