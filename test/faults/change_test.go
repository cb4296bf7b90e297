package faults_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
	"warren/test/traffic"
)

func TestGrowingFromOneToFiveAndBack(t *testing.T) {
	cluster := start(t, 1)
	first := cluster.Nodes[0]
	c := connect(t, first)
	c.Declare("kept", nil)
	c.Send("kept", "from the lone node")
	cluster.Secret = "a secret of some length"
	first.Restart()

	stream := traffic.StartStream(t, "load", first, first)
	for _, size := range []int{3, 5} {
		for len(cluster.Nodes) < size {
			cluster.Add().Args = []string{"--bootstrap-expect=0"}
		}
		cluster.Start()
		awaitMembers(t, cluster.Nodes...)
		stream.Flows()
	}
	stream.Finish()

	// The founder goes first, so that the lead has to move and only copies remain.
	last := cluster.Nodes[4]
	stream = traffic.StartStream(t, "more load", last, last)
	for i, node := range cluster.Nodes[:4] {
		warren(t, "cluster", "remove", node.Name, "--url", "http://guest:guest@"+last.HTTPAddr)
		node.Wait()
		awaitMembers(t, cluster.Nodes[i+1:]...)
		stream.Flows()
	}
	stream.Finish()
	last.Restart()
	connect(t, last).Holds("kept", "from the lone node")
}

func TestEveryAddressChanges(t *testing.T) {
	cluster := start(t, 3)
	c := connect(t, cluster.Nodes[0])
	c.Declare("kept", nil)
	c.Send("kept", "before")

	cluster.Kill()
	for _, node := range cluster.Nodes {
		node.Move()
	}
	cluster.Start()
	connect(t, cluster.Nodes[1]).Send("kept", "moved")

	// As pods do, each comes back at an address that another has had.
	cluster.Kill()
	a, b, d := cluster.Nodes[0], cluster.Nodes[1], cluster.Nodes[2]
	a.ClusterAddr, b.ClusterAddr, d.ClusterAddr = b.ClusterAddr, d.ClusterAddr, a.ClusterAddr
	cluster.Start()

	leader := cluster.Leader()
	traffic.Unnoticed(t, cluster, leader, func() {
		leader.Kill()
		leader.Move()
	})
	awaitMembers(t, cluster.Nodes...)
	connect(t, leader).Holds("kept", "before", "moved")
}

func TestAClockThatJumpsExpiresNothingAndStopsNothing(t *testing.T) {
	const decade = 10 * 365 * 24 * time.Hour
	cluster, clocks := newRigged(t, 3), t.TempDir()
	for _, n := range cluster.Nodes {
		n.Env = append(n.Env, "RIG_CLOCK="+filepath.Join(clocks, n.Name))
	}
	setClock := func(n *harness.Node, offset time.Duration) {
		must(t, os.WriteFile(filepath.Join(clocks, n.Name), fmt.Append(nil, offset.Milliseconds()), 0o600))
	}
	cluster.Start()
	c := connect(t, cluster.Nodes[0])
	c.Declare("lasting", amqp.Table{"x-message-ttl": 3_600_000})
	c.Declare("brief", amqp.Table{"x-message-ttl": 50, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "expired"})
	c.Declare("expired", nil)
	c.Send("lasting", "for an hour")

	leader := cluster.Leader()
	for _, jump := range []time.Duration{-decade, decade} {
		setClock(leader, jump)
		if off := time.Until(expireOne(t, leader)) - jump; off.Abs() > time.Hour {
			t.Fatalf("the leader's clock has not jumped by %v", jump)
		}
	}

	// The next leader must not take up the time of the last, nor bring its own.
	leader.Restart()
	expireOne(t, leader)
	setClock(leader, 0)
	heir := cluster.Leader()
	setClock(heir, decade)
	cluster.Kill()
	cluster.Start()
	expireOne(t, heir)
	connect(t, heir).Holds("lasting", "for an hour")
}

// expireOne shows that time passes, and returns the wall time of a message's death.
func expireOne(t *testing.T, node *harness.Node) time.Time {
	t.Helper()
	c := connect(t, node)
	c.Send("brief", "tick")
	d := c.Receive(c.Subscribe("expired"), "tick", false)
	must(t, d.Ack(false))
	must(t, c.Close())
	return d.Headers["x-death"].([]any)[0].(amqp.Table)["time"].(time.Time)
}
