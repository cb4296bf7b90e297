package cluster

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

var (
	faultCount = flag.Int("faults", 5, "how many faults TestRandomFaults draws for each cluster")
	faultSeed  = flag.Uint64("seed", 1, "the seed from which TestRandomFaults draws")
)

// fault disturbs one node while another writes, and returns how to undo that.
type fault func(r *rig, victim *node) (undo func())

var faults = []fault{
	func(_ *rig, victim *node) func() {
		victim.stop()
		return victim.start
	},
	func(r *rig, victim *node) func() {
		victim.stop()
		must(r.t, Rebuild(victim.cfg.DataDir))
		return victim.start
	},
	func(r *rig, victim *node) func() {
		for _, other := range r.nodes {
			r.cables.Cut(victim.cfg.BindAddr, other.cfg.BindAddr)
		}
		return r.cables.Heal
	},
	func(r *rig, victim *node) func() {
		ctx, cancel := context.WithTimeout(r.t.Context(), time.Second)
		defer cancel()
		_ = victim.HandOver(ctx) // As at a shutdown, which goes ahead either way.
		victim.restart()
		return func() {}
	},
	func(r *rig, victim *node) func() {
		for _, other := range r.nodes {
			if other != victim {
				victim.mesh.Link(other.id).Reset()
			}
		}
		return func() {}
	},
}

func TestRandomFaults(t *testing.T) {
	for _, size := range []int{3, 5} {
		t.Run(fmt.Sprint(size, " nodes"), func(t *testing.T) {
			r := startRig(t, size, smallSizes, withCables)
			random := rand.New(rand.NewPCG(*faultSeed, uint64(size)))
			for range *faultCount {
				victim, followers := r.settle()
				writer := followers[0]
				if random.IntN(3) == 0 {
					victim = followers[1]
				}
				writer.write(load{count: 1, op: opDrain})
				stop := writer.keepWriting(random.IntN(20_000))
				time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
				kind := random.IntN(len(faults))
				t.Logf("fault %d on %s", kind, victim.cfg.Name)
				undo := faults[kind](r, victim)
				kept := len(writer.machine.copy().Kept) + 5 + random.IntN(50)
				eventually(t, "the majority goes on", func() bool { return len(writer.machine.copy().Kept) > kept })
				undo()
				r.settle()
				r.agree(stop())
			}
		})
	}
}
