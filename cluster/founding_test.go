package cluster

import (
	"slices"
	"strings"
	"testing"
)

func (n *node) awaitObstacle(text string) {
	t := n.rig.t
	t.Helper()
	eventually(t, "it waits or founds", func() bool { return n.logged(text)() || n.clusterID() != "" })
	if n.clusterID() != "" {
		t.Fatalf("%s founded a second cluster", n.cfg.Name)
	}
}

func TestFoundersWaitForAClusterThatTheyCannotSee(t *testing.T) {
	t.Parallel()
	for name, founders := range map[string]int{"one": 1, "three": 3} {
		t.Run(name, func(t *testing.T) {
			r := startRig(t, 2)
			r.nodes[0].write(load{count: 1})
			unseen := slices.Clone(r.nodes)
			for _, n := range unseen {
				n.stop()
			}
			for range founders {
				n := r.add()
				n.cfg.BootstrapExpect = founders
				n.start()
			}
			r.nodes[len(r.nodes)-1].awaitObstacle(unseen[0].cfg.BindAddr)
			for _, n := range unseen {
				n.start()
			}
			r.settle()
			r.agree(1)
		})
	}
}

func TestFoundersDoNotWaitForASpare(t *testing.T) {
	r := newRig(t, 4)
	r.tuning.listenFirst = 0
	for _, n := range r.nodes[:3] {
		n.cfg.BootstrapExpect = 3
		n.start()
	}
	r.settle()
}

func TestFounderWaitsForANameThatDoesNotResolve(t *testing.T) {
	n := newRig(t, 1).nodes[0]
	n.cfg.Join = append(n.cfg.Join, "no..name") // Malformed, so that no server is asked.
	n.start()
	n.awaitObstacle("no..name")
}

func TestWipedFirstNodeIsFoundBeforeItFoundsAgain(t *testing.T) {
	r := newRig(t, 1)
	first := r.nodes[0]
	first.cfg.Join, r.tuning.listenFirst = nil, 0
	first.start()
	r.add().start()
	r.add().start()
	r.settle()
	first.write(load{count: 1})
	for _, n := range r.nodes {
		n.stop()
	}
	must(t, Rebuild(first.cfg.DataDir))
	r.tuning.listenFirst = patience
	first.start()
	first.awaitObstacle("might yet call")
	r.nodes[1].start()
	r.nodes[2].start()
	r.settle()
	r.agree(1)
}

func TestFounderRemembersAClusterThatItHasLostSightOf(t *testing.T) {
	r := startRig(t, 2)
	member, founder := r.nodes[0], r.add()
	r.nodes[1].stop()
	member.stop()
	founder.cfg.Join, founder.cfg.BootstrapExpect = nil, 1
	r.tuning.listenFirst = patience
	founder.start()
	member.cfg.Join = []string{founder.cfg.BindAddr}
	member.start()
	founder.awaitObstacle("no leader to admit")
	member.stop()
	if obstacle := founder.lobby.considerFounding(nil, nil); !strings.Contains(obstacle, "a cluster was seen at n1") {
		t.Errorf("with no peer in sight, it waits because %q", obstacle)
	}
}

func TestFoundersThatExpectDifferentNumbersFoundOneCluster(t *testing.T) {
	r := newRig(t, 3)
	r.nodes[0].cfg.BootstrapExpect, r.nodes[1].cfg.BootstrapExpect, r.nodes[2].cfg.BootstrapExpect = 1, 2, 2
	for _, n := range r.nodes {
		n.start()
	}
	r.settle()
	if !r.nodes[0].logged("founded a cluster")() {
		t.Error("the node that expects the fewest did not found it")
	}
}

func TestNodeThatTwoClustersAdmitStaysInOne(t *testing.T) {
	r := newRig(t, 0)
	a, b := r.add(), r.add()
	for _, n := range r.nodes {
		n.cfg.Secret, n.cfg.Join = "", nil
		n.start()
		n.write(load{count: 1})
		n.cfg.Secret = testSecret
		n.restart()
		r.settle(n)
	}
	torn := r.add()
	torn.start()
	eventually(t, "it votes", func() bool { return torn.Status().Voter })
	if torn.clusterID() != a.clusterID() {
		a, b = b, a
	}
	must(t, b.tenure.Load().admit(torn.id, torn.cfg.Name)) // In case it was too slow.
	eventually(t, "the other cluster lets it go, and names both", func() bool {
		s := b.Status()
		return len(s.Members) == 1 && slices.Equal(s.Outsiders, []Outsider{
			{Name: a.cfg.Name, Addr: a.cfg.BindAddr, ClusterID: a.clusterID()},
			{Name: torn.cfg.Name, Addr: torn.cfg.BindAddr, ClusterID: a.clusterID()},
		})
	})
	b.stop()
	must(t, Rebuild(b.cfg.DataDir))
	b.cfg.Join = []string{a.cfg.BindAddr}
	b.start()
	r.settle()
	eventually(t, "the warning ends", func() bool { return len(a.Status().Outsiders) == 0 })
}
