package cluster

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"

	"warren/cluster/storage"
	"warren/proto/clusterpb"
)

func TestLoneNodeKeepsItsLogAndOpensNoPort(t *testing.T) {
	n := startLone(t)
	listener, err := net.Listen("tcp", n.cfg.BindAddr)
	must(t, err)
	listener.Close()
	n.write(load{count: 3000, size: 3, window: 3000})
	id, clusterID := n.ID(), n.Status().ClusterID

	n.cfg.Name = "renamed"
	n.restart()
	n.rig.settle()
	n.rig.agree(3000)
	if s := n.Status(); n.ID() != id || s.ClusterID != clusterID || len(s.Members) != 1 {
		t.Errorf("after a restart: ID %s, %+v; want %s in %s", n.ID(), s, id, clusterID)
	}
	must(t, n.HandOver(deadline(t)))
	if log := n.log.String(); log != "" {
		t.Errorf("a lone node logged:\n%s", log)
	}
}

func TestCrashInTheMiddleOfFoundingIsHarmless(t *testing.T) {
	n := newRig(t, 0).add()
	n.cfg.Secret = ""
	must(t, withStore(n.cfg.DataDir, func(store *storage.Store) error { return store.Stable().SetUint64(termKey, 1) }))
	n.start()
	n.write(load{count: 1})
}

func TestEveryNodeProposesAndAllAgree(t *testing.T) {
	r := startRig(t, 3)
	for _, n := range r.nodes {
		n.write(load{count: 200, size: 100, window: 50})
	}
	_, followers := r.settle()
	followers[0].write(load{count: 2, size: 5 << 20, window: 2}) // Past gRPC's default limit, to the leader and from it.
	r.agree(602)
	for _, n := range r.nodes {
		if log := n.log.String(); strings.Contains(log, "level=ERROR") || strings.Contains(log, "raft:") {
			t.Errorf("%s logged:\n%s", n.cfg.Name, log)
		}
	}
}

func TestAsk(t *testing.T) {
	r := startRig(t, 3)
	leader, followers := r.settle()
	for _, n := range r.nodes {
		eventually(t, "a member answers", func() bool {
			answer, _ := followers[0].Ask(deadline(t), n.ID(), []byte("this"))
			return string(answer) == n.cfg.Name+" heard this"
		})
	}
	_, err := leader.Ask(deadline(t), "nobody", nil)
	wantError(t, err, "not a member")

	gone, ctx := followers[0].ID(), deadline(t)
	followers[0].stop()
	if _, err = leader.Ask(ctx, gone, nil); err == nil || ctx.Err() != nil {
		t.Errorf("asking a dead member gave %v, with the context at %v", err, ctx.Err())
	}
}

func TestAskAtNeedsOnlyTheSecret(t *testing.T) {
	addr := startRig(t, 1).nodes[0].cfg.BindAddr
	if answer, err := AskAt(deadline(t), addr, testSecret, []byte("this")); string(answer) != "n1 heard this" {
		t.Errorf("got %q, %v", answer, err)
	}
	_, err := AskAt(deadline(t), addr, "some other secret of enough length", nil)
	wantError(t, err, "different cluster secret")
}

func TestMachineErrorStopsTheNode(t *testing.T) {
	n := startLone(t)
	broken := errors.New("out of order")
	n.machine.hook.Store(new(func(Entry) error { return broken }))
	go write(t.Context(), n.Group, n.machine, load{count: 1})
	if err := failure(n); !errors.Is(err, broken) {
		t.Fatalf("failed with %v", err)
	}
	last := n.raft.LastIndex()
	must(t, within(deadline(t), func() error { n.tasks.Wait(); return nil }))
	if got := n.raft.LastIndex(); got != last {
		t.Errorf("the log of a failed leader grew from %d to %d", last, got)
	}
	n.restart()
	n.rig.agree(1) // The entry was not skipped.
}

func TestCloseDoesNotWaitForAStalledDisk(t *testing.T) {
	n := startLone(t, func(r *rig) { r.store.StallTimeout = 3 * time.Second })
	n.write(load{count: 1})
	release := n.holdSyncs()
	n.Propose(proposal(lastWriter.Add(1), 0, opKeep, 10))
	wantError(t, failure(n), "has not answered")
	wantError(t, within(deadline(t), n.Close), "has not answered")
	release()
	must(t, n.closing())
}

// Damage ends Raft's main loop, and leaves a peer's call waiting for it.
func TestCloseEndsCallsThatWaitOnAnAbandonedRaft(t *testing.T) {
	leader, followers := startRig(t, 2).settle()
	peer := followers[0].mesh.Link(leader.id).Control
	leader.onVoteRequest(func() { leader.abandon(errors.New("damage")) })
	_, _ = clusterpb.NewRaftClient(peer).Vote(deadline(t), &clusterpb.VoteRequest{}, grpc.WaitForReady(true))
	wantError(t, failure(leader), "damage")
	leader.raft.Barrier(time.Millisecond) // It fills Raft's queue.
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, _ = clusterpb.NewPeerClient(peer).Barrier(ctx, &clusterpb.Empty{})
	must(t, leader.Close())
}

func TestOpenRefuses(t *testing.T) {
	r := startRig(t, 1)
	running, other := r.nodes[0], r.add()
	for want, change := range map[string]func(*Config){
		storage.ErrLocked.Error(): func(c *Config) { c.DataDir = running.cfg.DataDir },
		"cluster port":            func(c *Config) { c.BindAddr = running.cfg.BindAddr },
		"at least 16 characters":  func(c *Config) { c.OldSecrets = []string{"short"} },
		"WARREN_CLUSTER_SECRET":   func(c *Config) { c.Secret = "" },
		"printable":               func(c *Config) { c.Name = "a\x1b[2Jb" },
		"address to join":         func(c *Config) { c.Join = []string{"127.0.0.1:http"} },
		"must name one host":      func(c *Config) { c.AdvertiseAddr = "0.0.0.0:25672" },
		"too long":                func(c *Config) { c.AdvertiseAddr = strings.Repeat("x", 600) },
	} {
		cfg := other.cfg
		change(&cfg)
		_, err := Open(cfg)
		if wantError(t, err, want); strings.Contains(err.Error(), "\n") {
			t.Errorf("%q is not one line", err)
		}
	}
	other.start() // No refusal left a port or the directory held.
}

func TestMemberDoesNotStartWithoutTheSecret(t *testing.T) {
	n := startRig(t, 2).nodes[0]
	n.stop()
	n.cfg.Secret, n.cfg.Join, n.cfg.BootstrapExpect = "", nil, 0
	wantError(t, n.tryStart(), "belongs to a cluster", "WARREN_CLUSTER_SECRET")
}
