package chaos

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"warren/cluster/storage/disk/disktest"
	"warren/test/chaos/network"
	"warren/test/harness"
)

// kind is a sort of fault. It strikes the first of the nodes that it is given, and says what it did.
type kind struct {
	name   string
	silent bool // Only a timeout reveals it.
	strike func(r *run, nodes []*node) string
}

var (
	kill         = &kind{"kill", false, func(r *run, nodes []*node) string { return r.kill(nodes[:1]) }}
	killMinority = &kind{"kill-minority", false, func(r *run, nodes []*node) string { return r.kill(nodes[:r.minority(nodes)]) }}
	killAll      = &kind{"kill-all", false, (*run).kill}
	terminate    = &kind{"terminate", false, (*run).terminate}
	freeze       = &kind{"freeze", true, (*run).freeze}
	partition    = &kind{"partition", true, (*run).partition}
	oneWay       = &kind{"one-way", true, (*run).cutOneWay}
	bridge       = &kind{"bridge", true, (*run).bridge}
	sever        = &kind{"sever", false, (*run).sever}
	wipe         = &kind{"wipe", false, (*run).wipe}
	damage       = &kind{"damage", false, (*run).damage}
	resize       = &kind{"resize", false, (*run).resize}
	hungDisk     = ailing("hung-disk", disktest.HungSyncs, disktest.HungSyncs, disktest.HungWrites, disktest.HungReads)
	slowDisk     = ailing("slow-disk", disktest.SlowSyncs)
	failedSync   = failing("failed-sync", disktest.FailedSyncs, "input/output error")
	fullDisk     = failing("full-disk", disktest.Full, "no space left on device")

	// passing faults destroy no data, so they may strike on top of any other.
	passing = []*kind{kill, killMinority, killAll, terminate, freeze, partition, oneWay, bridge, sever, hungDisk, slowDisk, failedSync, fullDisk}
	kinds   = append([]*kind{wipe, damage, resize, wipe, damage, resize}, passing...)
)

// minority returns how many of the nodes the cluster can do without.
func (r *run) minority(nodes []*node) int { return min(len(nodes), (len(r.members())-1)/2) }

// some returns the first few nodes, at most a minority.
func (r *run) some(nodes []*node) []*node { return nodes[:1+r.random.IntN(r.minority(nodes))] }

func (r *run) kill(nodes []*node) string {
	for _, n := range nodes {
		n.Signal(syscall.SIGKILL)
	}
	for _, n := range nodes {
		n.Wait()
		r.network.Down(n.index)
	}
	return fmt.Sprint(nodes)
}

func (r *run) terminate(nodes []*node) string {
	n := nodes[0]
	// No program can handle a signal in its first moments.
	harness.Eventually(r.t, n.Name+" to start", func() error {
		if !strings.Contains(n.Stderr(), "msg=started") {
			return errors.New("it has not said so")
		}
		return nil
	})
	if code := n.Terminate(); code != 0 {
		r.t.Fatalf("%s exited with %d on SIGTERM", n, code)
	}
	r.network.Down(n.index)
	return n.Name
}

func (r *run) freeze(nodes []*node) string {
	victims := r.some(nodes)
	for _, n := range victims {
		n.Freeze()
		n.frozen = true
	}
	return fmt.Sprint(victims)
}

func (r *run) cut(from, to []*node, dialled bool) {
	for _, a := range from {
		for _, b := range to {
			r.network.Cut(network.Cut{From: a.index, To: b.index, Dialled: dialled})
		}
	}
}

func (r *run) allBut(nodes ...*node) []*node {
	return slices.DeleteFunc(r.members(), func(n *node) bool { return slices.Contains(nodes, n) })
}

func (r *run) separate(a, b []*node) string {
	r.cut(a, b, false)
	r.cut(b, a, false)
	return fmt.Sprint(a, " from ", b)
}

func (r *run) partition(nodes []*node) string {
	side := r.some(nodes)
	return r.separate(side, r.allBut(side...))
}

func (r *run) cutOneWay(nodes []*node) string {
	from := r.some(nodes)
	to, dialled := r.allBut(from...), r.random.IntN(2) == 0
	if r.random.IntN(2) == 0 {
		from, to = to, from
	}
	r.cut(from, to, dialled)
	return fmt.Sprintf("%v to %v, dialled %v", from, to, dialled)
}

// bridge splits the cluster in two, but for one node that reaches both sides.
func (r *run) bridge(nodes []*node) string {
	middle := r.allBut(nodes[0])[r.random.IntN(len(r.members())-1)]
	rest := append([]*node{nodes[0]}, r.allBut(nodes[0], middle)...)
	return r.separate(rest[:len(rest)/2], rest[len(rest)/2:]) + " but for " + middle.Name
}

// sever breaks all connections between nodes, so that nobody knows what arrived.
func (r *run) sever([]*node) string {
	for _, n := range r.nodes {
		r.network.Sever(n.index)
	}
	return "all"
}

// wipe starts its victims again at once, so that a second fault finds them catching up.
func (r *run) wipe(nodes []*node) string {
	victims := r.some(nodes)
	r.kill(victims)
	for _, n := range victims {
		n.Wipe()
		r.start(n)
	}
	return fmt.Sprint(victims)
}

// resize adds the spare node or, if there is none, removes a member.
func (r *run) resize(nodes []*node) string {
	if spare := slices.IndexFunc(r.nodes, func(n *node) bool { return n.spare }); spare >= 0 {
		n := r.nodes[spare]
		n.spare = false
		r.start(n)
		return "adding " + n.Name
	}
	n, asked := nodes[0], nodes[1]
	removed := make(chan error, 1)
	go func() { removed <- remove(n, asked) }()
	n.ending = func() {
		if <-removed != nil {
			r.await(n.Name+" to be removed", func() error { return remove(n, asked) })
		}
		r.expectExit(n, "was removed from the cluster")
		n.Wipe()
		n.spare = true
	}
	return "removing " + n.Name
}
