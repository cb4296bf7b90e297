package cluster

import (
	"errors"
	"net"
	"os"
	"strings"
	"testing"

	"warren/cluster/internal/testnet"
)

func TestFoundingWaitsForAllFounders(t *testing.T) {
	r := newRig(t, 3)
	r.nodes[2].start()
	r.nodes[1].start()
	eventually(t, "a founder says what it waits for", r.nodes[1].logged("found 2 of the 3 nodes"))
	if s := r.nodes[1].Status(); s.ClusterID != "" || r.nodes[2].Status().ClusterID != "" {
		t.Fatalf("two of three founded a cluster: %+v", s)
	}
	r.nodes[0].start()
	r.settle()
}

func TestSurplusFoundersJoin(t *testing.T) {
	r := newRig(t, 5)
	for _, n := range r.nodes {
		n.cfg.BootstrapExpect = 3
		n.start()
	}
	if leader, _ := r.settle(); len(leader.Status().Members) != 5 {
		t.Errorf("members: %+v", leader.Status().Members)
	}
}

func TestNodesFindEachOtherByNameUnderWildcardBinds(t *testing.T) {
	r := newRig(t, 3)
	_, seedPort, _ := net.SplitHostPort(r.nodes[0].cfg.BindAddr)
	for _, n := range r.nodes {
		n.cfg.BindAddr = strings.TrimPrefix(n.cfg.BindAddr, "127.0.0.1")
		n.cfg.Join = []string{"localhost:" + seedPort}
	}
	r.nodes[2].cfg.AdvertiseAddr = "localhost"
	for _, n := range r.nodes {
		n.start()
	}
	leader, _ := r.settle()
	for n, host := range map[*node]string{r.nodes[1]: "127.0.0.1", r.nodes[2]: "localhost"} {
		if got, want := leader.view(n).Addr, host+n.cfg.BindAddr; got != want {
			t.Errorf("%s is at %s, want %s", n.cfg.Name, got, want)
		}
	}
}

func TestWipingEachNodeInTurnLosesNothing(t *testing.T) {
	r := startRig(t, 3, smallSizes)
	clusterID := r.nodes[0].Status().ClusterID
	for i, n := range r.nodes {
		n.write(load{count: 100, size: 5000, window: 10})
		old := n.ID()
		n.stop()
		must(t, Rebuild(n.cfg.DataDir))
		n.start()
		leader, _ := r.settle()
		if s := leader.Status(); n.ID() == old || len(s.Members) != 3 || s.ClusterID != clusterID {
			t.Fatalf("%s came back as %s: %+v", old, n.ID(), s)
		}
		r.agree(100 * (i + 1))
	}
	eventually(t, "it has told of its progress", r.nodes[2].logged("caught up"))
}

// The wiped node's old self held the only other copy of some entries. Were it to
// vote, the node that lacks them could be elected.
func TestWipedNodeDoesNotVoteAsItsOldSelf(t *testing.T) {
	r := startRig(t, 3)
	leader, followers := r.settle()
	behind, wiped := followers[0], followers[1]
	behind.stop()
	leader.write(load{count: 10})
	leader.stop()
	wiped.stop()
	must(t, os.RemoveAll(wiped.cfg.DataDir))
	wiped.start()
	behind.start()
	eventually(t, "the wiped node says why it waits", wiped.logged("no leader to admit"))
	if s := behind.Status(); s.Leader != "" {
		t.Fatalf("a leader was elected without a majority: %+v", s)
	}
	leader.start()
	r.settle()
	r.agree(10)
}

func TestVoterThatMissedAChangeOfMembersElectsANewcomer(t *testing.T) {
	r := startRig(t, 3)
	leader, followers := r.settle()
	behind, leaving := followers[0], followers[1]
	behind.write(load{count: 1})
	behind.stop()
	newcomer := r.add()
	newcomer.start()
	r.settle()
	must(t, leader.Remove(deadline(t), leaving.cfg.Name))
	leaving.stop()
	newcomer.write(load{count: 1})
	leader.stop()
	behind.start() // With the newcomer, of whom it has never heard, it makes two of three.
	r.settle()
	r.agree(2)
}

func TestGrowFromALoneNodeAndShrinkUnderLoad(t *testing.T) {
	first := startLone(t, smallSizes)
	r := first.rig
	first.write(load{count: 100, size: 5000, window: 10})
	first.cfg.Secret = testSecret
	first.restart()
	stop := first.keepWriting(2000)
	for range 2 {
		r.add().start()
		r.add().start()
		r.settle()
	}
	for len(r.running()) > 1 {
		leaving, followers := r.settle()
		if leaving == first { // It is writing, so another leads for its own removal.
			must(t, first.HandOver(deadline(t)))
			continue
		}
		must(t, followers[0].Remove(deadline(t), leaving.cfg.Name))
		if err := failure(leaving); !errors.Is(err, ErrRemoved) {
			t.Fatalf("a removed node failed with %v", err)
		}
		leaving.stop()
	}
	r.agree(100 + stop())
	if members := first.Status().Members; len(members) != 1 {
		t.Errorf("members: %+v", members)
	}
}

func TestRemove(t *testing.T) {
	r := startRig(t, 3)
	leader, followers := r.settle()
	down, up := followers[0], followers[1]
	down.write(load{count: 1})
	down.stop()
	eventually(t, "it is known dead", func() bool { return leader.view(down).Health == Dead })
	if err := up.Remove(deadline(t), "nobody"); !errors.Is(err, ErrNoSuchMember) {
		t.Errorf("removing a stranger gave %v", err)
	}
	wantError(t, up.Remove(deadline(t), up.cfg.Name), "would leave no majority")
	must(t, up.Remove(deadline(t), down.cfg.Name))

	down.start()
	if err := failure(down); !errors.Is(err, ErrRemoved) {
		t.Fatalf("a node removed while it was down failed with %v", err)
	}
	if members := leader.Status().Members; len(members) != 2 {
		t.Errorf("members: %+v", members)
	}
}

func TestNamesakeOfALiveMemberIsRefused(t *testing.T) {
	r := startRig(t, 2)
	namesake := r.add()
	namesake.cfg.Name = "n1"
	namesake.start()
	eventually(t, "it is told why", namesake.logged("needs a name of its own"))
	if members := r.nodes[0].Status().Members; len(members) != 2 {
		t.Errorf("members: %+v", members)
	}
}

func TestEachNodeInTurnChangesItsAddressAndName(t *testing.T) {
	r := startRig(t, 3)
	for i, n := range r.nodes {
		n.stop()
		n.cfg.Join = []string{r.nodes[(i+1)%3].cfg.BindAddr}
		n.cfg.BindAddr, n.cfg.Name = testnet.FreePair(t), n.cfg.Name+"-moved"
		n.start()
		if leader, _ := r.settle(); leader.view(n).Addr != n.cfg.BindAddr {
			t.Errorf("the leader sees %+v", leader.view(n))
		}
		n.write(load{count: 5})
	}
	r.agree(15)

	reader := r.nodes[0]
	must(t, reader.takeSnapshot(deadline(t)))
	for _, n := range r.nodes {
		n.stop()
	}
	if reader.start(); reader.view(r.nodes[1]).ID == "" {
		t.Errorf("a snapshot lost the new names: %+v", reader.Status().Members)
	}
}

func TestTwoClustersDoNotMix(t *testing.T) {
	r := newRig(t, 2)
	for _, n := range r.nodes {
		lone := n.cfg
		n.cfg.Secret, n.cfg.Join, n.cfg.BootstrapExpect = "", nil, 0
		n.start()
		n.write(load{count: 1})
		n.stop()
		n.cfg = lone
	}
	for _, n := range r.nodes {
		n.start()
	}
	for _, n := range r.nodes {
		eventually(t, "each warns of the other", n.logged("another cluster"))
		if members := n.Status().Members; len(members) != 1 {
			t.Errorf("members: %+v", members)
		}
	}
}

func TestSecretIsReplacedByRollingRestarts(t *testing.T) {
	const next = "the secret that comes next"
	r := startRig(t, 3)
	for _, step := range [][]string{{testSecret, next}, {next, testSecret}, {next}} {
		for _, n := range r.nodes {
			must(t, n.HandOver(deadline(t)))
			n.cfg.Secret, n.cfg.OldSecrets = step[0], step[1:]
			n.restart()
			r.settle()
			n.write(load{count: 1})
		}
	}
	r.agree(9)

	stranger := r.add()
	stranger.start()
	eventually(t, "a member says why it is not heard", r.nodes[0].logged("different cluster secret"))
	for _, n := range r.nodes {
		if log := n.log.String(); strings.Contains(log, next) || strings.Contains(log, testSecret) {
			t.Errorf("%s logged a secret", n.cfg.Name)
		}
	}
}
