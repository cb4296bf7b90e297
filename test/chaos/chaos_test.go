// Package chaos runs real clusters under load and faults, and checks what their clients saw.
// docs/guarantees.md describes it.
package chaos

import (
	"flag"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"warren/test/chaos/history"
	"warren/test/harness"
)

var (
	seedFlag     = flag.Uint64("seed", 1, "the seed of the first cluster; each further one adds 1")
	faultsFlag   = flag.Int("faults", 0, "how many faults TestChaos draws for each cluster")
	nodesFlag    = flag.String("nodes", "3,5", "the size of each cluster of TestChaos, separated by commas")
	withinFlag   = flag.Duration("within", 0, "begin no round this long after the start, and check the history so far")
	sabotageFlag = flag.Bool("sabotage", false, "build broken brokers, which the checker must catch")
)

const shownViolations = 20

func TestShort(t *testing.T) {
	plan := script(kill, partition, wipe, freeze, terminate, damage, killAll, hungDisk, failedSync, resize, resize)
	if seen := keepsPromise(t, 3, plan); seen.counts["snapshots installed"] == 0 {
		t.Error("no node caught up by a snapshot")
	}
}

func TestChaos(t *testing.T) {
	if *faultsFlag == 0 {
		t.Skip("run it with make chaos")
	}
	for i, field := range strings.Split(*nodesFlag, ",") {
		size, err := strconv.Atoi(field)
		if err != nil || size < 3 || size > 7 {
			t.Fatalf("-nodes takes sizes from 3 to 7, not %q", field)
		}
		seed := *seedFlag + uint64(i)
		t.Run(fmt.Sprintf("nodes=%d,seed=%d", size, seed), func(t *testing.T) {
			t.Parallel()
			keepsPromise(t, size, draw(seed, *faultsFlag))
		})
	}
}

func keepsPromise(t *testing.T, size int, plan []round) *census {
	began := time.Now()
	r := startRun(t, harness.PatchedBinary(t, "chaos", miniature...), size)
	r.awaitReclaiming()
	for _, round := range plan {
		if *withinFlag > 0 && time.Since(began) > *withinFlag {
			break
		}
		r.play(round)
	}
	violations := r.finish()
	for _, v := range violations[:min(len(violations), shownViolations)] {
		t.Error(v)
	}
	t.Logf("%d violations in %+v\nfaults: %v\nseen: %v", len(violations), r.load.history.Totals(), r.struck, r.census.counts)
	return r.census
}

func TestSabotage(t *testing.T) {
	if !*sabotageFlag {
		t.Skip("run it with make chaos")
	}
	for _, s := range sabotages {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			r := startRun(t, harness.PatchedBinary(t, s.name, slices.Concat(miniature, s.patches)...), 3)
			for _, round := range script(slices.Repeat([]*kind{sever, killAll, sever, kill}, 5)...) {
				r.play(round)
			}
			caught := slices.DeleteFunc(r.finish(), func(v history.Violation) bool { return v.Rule != s.breaks })
			if len(caught) == 0 {
				t.Fatalf("the checker found no message %s", s.breaks)
			}
			t.Logf("caught %d times, first as %v", len(caught), caught[0])
		})
	}
}

func needsSignals(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot freeze or terminate a process by a signal")
	}
}
