package faults_test

import (
	"errors"
	"slices"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	wire "warren/amqpwire"
	"warren/test/chaos/network"
	"warren/test/harness"
	"warren/test/traffic"
)

func TestAThawedLeaderActsOnNothingStale(t *testing.T) {
	needsUnix(t)
	cluster := start(t, 3)
	old := cluster.Leader()
	survivor, holder := connect(t, traffic.Others(cluster, old)[0]), connect(t, old)
	holder.Declare("jobs", nil)
	holder.Send("jobs", "held")
	held := holder.Receive(holder.Subscribe("jobs"), "held", false)

	old.Freeze()
	// The redelivery shows that the others have a new leader, and have given the old one up.
	survivor.Receive(survivor.Subscribe("jobs"), "held", true)
	must(t, held.Ack(false))
	stale, err := holder.PublishWithDeferredConfirm("", "jobs", false, false, amqp.Publishing{Body: []byte("stale")})
	must(t, err)
	must(t, survivor.Close())
	old.Thaw()

	forcedOut(t, holder)
	if stale.Wait() {
		t.Fatal("the old leader confirmed a message")
	}
	old.WaitReady()
	back := connect(t, old)
	must(t, differs(back.Depth("jobs"), 1))
	back.Receive(back.Subscribe("jobs"), "held", true)
}

func forcedOut(t *testing.T, c *traffic.Client) {
	t.Helper()
	if reason := next(t, "the node to close its client", c.Closed); reason == nil || reason.Code != amqp.ConnectionForced {
		t.Fatalf("the client was closed with %v, not 320", reason)
	}
}

func TestANodeInAMinorityStandsAside(t *testing.T) {
	t.Parallel()
	for role, pick := range map[string]func(*harness.Cluster) *harness.Node{
		"leader":   (*harness.Cluster).Leader,
		"follower": func(c *harness.Cluster) *harness.Node { return c.Followers()[0] },
	} {
		t.Run(role, func(t *testing.T) {
			cluster := newRigged(t, 3)
			links := behindProxies(t, cluster.Nodes)
			cluster.Start()
			lone := pick(cluster)
			majority := traffic.Others(cluster, lone)
			stranded := connect(t, lone)
			stranded.Declare("jobs", nil)
			stranded.Send("jobs", "before")

			for _, peer := range majority {
				a, b := slices.Index(cluster.Nodes, lone), slices.Index(cluster.Nodes, peer)
				links.Cut(network.Cut{From: a, To: b}, network.Cut{From: b, To: a})
			}
			doomed, err := stranded.PublishWithDeferredConfirm("", "jobs", false, false, amqp.Publishing{Body: []byte("cut off")})
			must(t, err)
			forcedOut(t, stranded)
			if doomed.Wait() {
				t.Fatal("a node confirmed a message by itself")
			}
			refusesClients(t, lone)

			connect(t, majority[0]).Send("jobs", "meanwhile")
			before := term(t, majority[0])
			links.Heal()
			lone.WaitReady()
			connect(t, lone).Holds("jobs", "before", "meanwhile")
			for _, n := range cluster.Nodes {
				if now := term(t, n); now != before {
					t.Errorf("rejoining took the term of %s from %v to %v", n.Name, before, now)
				}
			}
		})
	}
}

func refusesClients(t *testing.T, node *harness.Node) {
	t.Helper()
	if _, err := amqp.Dial(node.URL()); err == nil || errors.Is(err, amqp.ErrCredentials) {
		t.Fatalf("a new client should be sent elsewhere, but got the error %v", err)
	}
	if node.Ready() == nil {
		t.Fatalf("%s says that it is ready", node.Name)
	}
}

func TestSIGTERMConfirmsAllThatTookEffect(t *testing.T) {
	needsUnix(t)
	cluster := start(t, 3)
	leader := cluster.Leader()
	other := connect(t, traffic.Others(cluster, leader)[0])
	other.Declare("jobs", nil)
	s := logIn(t, leader)
	s.write(method(1, &wire.ConfirmSelect{}))
	s.repeat(message("jobs", make([]byte, 4000)))
	answer := s.await(wire.BasicAckID)

	leader.Signal(syscall.SIGTERM)
	var confirmed uint64
	for ; answer.ID() == wire.BasicAckID; answer = s.await(wire.BasicAckID, wire.ConnectionCloseID) {
		confirmed = answer.(*wire.BasicAck).DeliveryTag
	}
	must(t, differs(answer.(*wire.ConnectionClose).ReplyCode, wire.ConnectionForced))
	must(t, s.Close())
	must(t, differs(leader.Wait(), 0))
	must(t, differs(other.Depth("jobs"), int(confirmed)))
}
