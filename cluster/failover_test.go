package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"warren/proto/clusterpb"
)

func TestSurvivorsReplaceADeadLeader(t *testing.T) {
	for _, size := range []int{3, 5} {
		t.Run(fmt.Sprint(size, " nodes"), func(t *testing.T) {
			r := startRig(t, size)
			written := 0
			for range 3 {
				old, followers := r.settle()
				stop := followers[0].keepWriting(100)
				followers[1].write(load{count: 20})
				old.stop()
				r.settle()
				for _, n := range followers {
					eventually(t, "all know the old leader dead", func() bool { return n.view(old).Health == Dead })
				}
				written += 20 + stop()
				old.start()
				for _, n := range followers {
					eventually(t, "it is alive again", func() bool { return n.view(old).Health == Alive })
				}
			}
			r.agree(written)
		})
	}
}

// With the timers out of the way, only the poll can start this election.
func TestElectionsNeedNoRaftTimer(t *testing.T) {
	r := startRig(t, 3)
	leader, _ := r.settle()
	for _, n := range r.nodes {
		timers := n.raft.ReloadableConfig()
		timers.HeartbeatTimeout, timers.ElectionTimeout = time.Hour, time.Hour
		if n != leader {
			must(t, n.raft.ReloadConfig(timers))
		}
	}
	leader.stop()
	next, _ := r.settle()
	next.write(load{count: 1})
}

// Testimony that is older than the vote would start a second election on top of the first.
func TestSlowVoteCountsAsAnElectionUnderWay(t *testing.T) {
	old, followers := startRig(t, 3).settle()
	voting := make(chan *node, 1)
	slow, finish := context.WithCancel(t.Context())
	for _, n := range followers {
		n.onVoteRequest(sync.OnceFunc(func() { voting <- n; <-slow.Done() }))
	}
	inquiry := &clusterpb.Inquiry{Suspect: old.id}
	old.stop()
	voter, began := <-voting, time.Now()
	time.AfterFunc(electionTime/3, finish)
	testimony, err := peerServer{g: voter.Group}.Testify(deadline(t), inquiry)
	must(t, err)
	if testimony.Leaderless && time.Since(began) < electionTime {
		t.Errorf("a node that has just voted testifies %v", testimony)
	}
}

func TestLongestLogIsNominated(t *testing.T) {
	r := startRig(t, 3, withCables)
	leader, followers := r.settle()
	slices.SortFunc(followers, func(a, b *node) int { return slices.Compare([]byte(a.id), []byte(b.id)) })
	behind, ahead := followers[0], followers[1] // The one that runs the poll is behind.
	r.cables.Cut(behind.cfg.BindAddr, leader.cfg.BindAddr)
	leader.write(load{count: 10})
	term := leader.Status().Elections
	leader.stop()
	if next, _ := r.settle(); next != ahead || next.Status().Elections != term+1 {
		t.Errorf("%s leads in term %d, want %s in term %d", next.cfg.Name, next.Status().Elections, ahead.cfg.Name, term+1)
	}
	r.agree(10)
}

func TestCutOffLeaderCommitsNothingStale(t *testing.T) {
	r := startRig(t, 3, withCables)
	old, followers := r.settle()
	old.write(load{count: 1})
	r.agree(1)
	r.cables.Cut(old.cfg.BindAddr, followers[0].cfg.BindAddr, followers[1].cfg.BindAddr)
	const staleWriter = 1 << 40
	old.Propose(proposal(staleWriter, 0, opKeep, 10))

	next, _ := r.settle(followers...)
	next.write(load{count: 5})
	eventually(t, "the old leader is found silent", func() bool { return next.view(old).Health == Silent })
	eventually(t, "it steps down", func() bool { return !old.Status().Leading })
	if contact := old.Status().LeaderContact; time.Since(contact) < leaderSilence {
		t.Errorf("a node in a minority claims contact with a leader %v ago", time.Since(contact))
	}
	_, err := next.Ask(deadline(t), old.id, nil)
	wantError(t, err, "silent")

	term := next.Status().Elections
	r.cables.Heal()
	if leader, _ := r.settle(); leader != next || leader.Status().Elections != term {
		t.Errorf("the returning node deposed the leader")
	}
	r.agree(6)
	if old.machine.next(staleWriter) != 0 {
		t.Error("a proposal that reached no majority was applied")
	}
}

// The follower keeps polling and asking for pre-votes, and the third node hears it.
func TestFollowerThatLosesOnlyTheLeaderDeposesNobody(t *testing.T) {
	r := startRig(t, 3, withCables)
	leader, followers := r.settle()
	term := leader.Status().Elections
	r.cables.Cut(followers[0].cfg.BindAddr, leader.cfg.BindAddr)
	eventually(t, "Raft's own timer has fired", func() bool { return followers[0].Status().Leader == "" })
	leader.write(load{count: 5})
	r.cables.Heal()
	followers[0].write(load{count: 5})
	r.agree(10)
	for _, n := range r.nodes {
		if got := n.Status().Elections; got != term {
			t.Errorf("%s went from term %d to %d", n.cfg.Name, term, got)
		}
	}
}

func TestBusyFollowersCostTheLeaderNothing(t *testing.T) {
	r := startRig(t, 3)
	leader, followers := r.settle()
	term := leader.Status().Elections
	stuck, release := context.WithCancel(t.Context())
	defer release()
	for _, n := range followers {
		n.machine.hook.Store(new(func(Entry) error { <-stuck.Done(); return nil }))
	}
	// Raft's queue to apply fills, and its main loop stops answering.
	ctx, cancel := context.WithTimeout(t.Context(), silentAfter+time.Second)
	defer cancel()
	written := write(ctx, leader.Group, leader.machine, load{count: 1000})
	if s := leader.Status(); written == 1000 || !s.Leading || s.Elections != term || leader.view(followers[0]).Health != Alive {
		t.Errorf("after %d proposals: %+v", written, s)
	}
	release()
	r.agree(written)
}

func TestBrokenStreamRaisesDoubt(t *testing.T) {
	r := startRig(t, 3)
	leader, followers := r.settle()
	n, term := followers[0], leader.Status().Elections
	stop := n.keepWriting(100)
	for range 5 {
		kept := len(n.machine.copy().Kept)
		eventually(t, "proposals get through", func() bool { return len(n.machine.copy().Kept) > kept+5 })
		n.mesh.Link(leader.id).Reset()
		leader.mesh.Link(n.id).Reset()
	}
	r.agree(stop())
	if got := leader.Status().Elections; got != term {
		t.Errorf("a broken stream took the cluster from term %d to %d", term, got)
	}
}

func TestHandOver(t *testing.T) {
	r := startRig(t, 3)
	written := 0
	for range 3 {
		old, _ := r.settle()
		stop := old.keepWriting(1000)
		must(t, old.HandOver(deadline(t)))
		if s := old.Status(); s.Leading || s.Leader == old.id {
			t.Fatalf("after handing over: %+v", s)
		}
		written += stop()
	}
	r.agree(written)
}

func TestHandOverSkipsAVoterThatLags(t *testing.T) {
	r := startRig(t, 3, withCables)
	leader, followers := r.settle()
	r.cables.Cut(followers[0].cfg.BindAddr, leader.cfg.BindAddr)
	leader.write(load{count: 3})
	must(t, leader.HandOver(deadline(t)))
	if got := leader.Status().Leader; got != followers[1].id {
		t.Errorf("handed over to %s, want %s", got, followers[1].id)
	}
}

func TestStaleNominationIsIgnored(t *testing.T) {
	leader, followers := startRig(t, 3).settle()
	term := leader.Status().Elections
	wantError(t, leader.transport.Nominate(followers[0].id, term-1), "lapsed")
	wantError(t, leader.transport.Nominate(leader.id, term), "lapsed")
}

func TestWholeClusterRestartsOnNewAddresses(t *testing.T) {
	r := startRig(t, 3, smallSizes)
	r.nodes[0].write(load{count: 100, size: 5000, window: 10})
	for _, n := range r.nodes {
		n.stop()
	}
	// Each takes another's port, as pods take each other's addresses.
	a, b, c := &r.nodes[0].cfg, &r.nodes[1].cfg, &r.nodes[2].cfg
	a.BindAddr, b.BindAddr, c.BindAddr = b.BindAddr, c.BindAddr, a.BindAddr
	for _, n := range r.nodes {
		n.start()
	}
	r.settle()
	r.agree(100)
}
