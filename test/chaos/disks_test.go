package chaos

import (
	"fmt"

	"warren/cluster/storage/disk/disktest"
)

// ailing returns a fault that strikes the disks of up to a minority.
func ailing(name string, faults ...disktest.Fault) *kind {
	return &kind{name, true, func(r *run, nodes []*node) string {
		victims, fault := r.some(nodes), faults[r.random.IntN(len(faults))]
		for _, n := range victims {
			r.must(fault.Inflict(n.DataDir))
			n.ailing = true
		}
		return fmt.Sprintf("%s on %v", fault, victims)
	}}
}

// failing returns a fault on which a node may stop, and must then give the reason. It starts
// again with the files that it left.
func failing(name string, fault disktest.Fault, reason string) *kind {
	return &kind{name, true, func(r *run, nodes []*node) string {
		n := nodes[0]
		r.must(fault.Inflict(n.DataDir))
		n.ailing = true
		n.ending = func() {
			if n.Running() {
				r.kill(nodes[:1]) // It may be on its way out.
			} else {
				r.expectExit(n, reason)
				r.census.counts["stops on "+name]++
			}
			r.start(n)
		}
		return n.Name
	}}
}

func (r *run) cureDisks() {
	for _, n := range r.nodes {
		r.must(disktest.None.Inflict(n.DataDir))
		n.ailing = false
	}
}
