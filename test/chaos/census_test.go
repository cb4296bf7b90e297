package chaos

import (
	"slices"
	"strings"

	"warren/test/harness"
)

// census counts the storage work of a run by looking at the nodes after each round. It misses
// what came and went between two looks, so its counts are lower bounds.
type census struct {
	counts map[string]int
	last   map[*harness.Process]sighting
}

type sighting struct {
	installs                   int
	snapshots, packs, segments []string
}

func newCensus() *census {
	return &census{counts: map[string]int{}, last: map[*harness.Process]sighting{}}
}

func (c *census) take(nodes []*node) {
	for _, n := range nodes {
		was, known := c.last[n.Process]
		is := sighting{
			installs:  min(was.installs+1, strings.Count(n.Stderr(), "received_bytes=0 ")),
			snapshots: n.files("*.snap"), packs: n.files("*.pack"), segments: n.files("*.log"),
		}
		c.last[n.Process] = is
		if is.installs > was.installs {
			c.counts["snapshots installed"]++
		} else if known {
			c.counts["snapshots taken"] += countNew(is.snapshots, was.snapshots)
			c.counts["packs written"] += countNew(is.packs, was.packs)
			c.counts["segments reclaimed"] += countNew(was.segments, is.segments)
		}
	}
}

func countNew(names, old []string) int {
	return len(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(old, name) }))
}
