//go:build large && linux

package faults_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	wire "warren/amqpwire"
	"warren/test/harness"
)

func TestLargeTenMinutesOfFullLoadDisturbNothing(t *testing.T) {
	cluster := harness.Start(t, harness.Config{Size: 3})
	check, full := undisturbed(t, cluster.Nodes), startLoad(t, cluster.Nodes, 1000)
	var disk int64
	for began := time.Now(); time.Since(began) < 10*time.Minute && full.Running(); time.Sleep(time.Second) {
		disk = max(disk, largestDirectory(t, cluster))
	}
	check()
	full.finish()
	peaksBelow(t, cluster, 512)
	t.Logf("the largest directory at any time: %d MiB", disk/mib)
}

func TestLargeOneUnackedMessagePinsNoDisk(t *testing.T) {
	const size, total = 16_000, 4_000_000_000
	cluster := harness.Start(t, harness.Config{Size: 3})
	holder := connect(t, cluster.Nodes[0])
	holder.Declare("held", nil)
	holder.Send("held", "old")
	holder.Receive(holder.Subscribe("held"), "old", false)

	full := startLoad(t, cluster.Nodes, size)
	var peak int64
	within(t, 10*time.Minute, "passing 4 GB", func() bool {
		peak = max(peak, largestDirectory(t, cluster))
		return metric(t, cluster.Nodes[0], "rabbitmq_global_messages_acknowledged_total")*size > total
	})
	full.finish()
	took := within(t, time.Minute, "freeing the disk", func() bool { return largestDirectory(t, cluster) < 512*mib })
	t.Logf("the largest directory: %d MiB at its peak, and %d MiB after %v", peak/mib, largestDirectory(t, cluster)/mib, took)

	cluster.Kill()
	cluster.Start()
	for _, n := range cluster.Nodes {
		c := connect(t, n)
		c.Receive(c.Subscribe("held"), "old", true)
		must(t, c.Close())
	}
}

func TestLargeAFollowerCatchesUpBySnapshotUnderLoad(t *testing.T) {
	const count = 200_000
	body := make([]byte, 10_000)
	rand.Read(body)
	cluster := harness.Start(t, harness.Config{Size: 3})
	laggard := cluster.Followers()[0]
	laggard.Kill()
	others := cluster.Running()
	fill(t, others[0], "backlog", count, body)

	check, full := undisturbed(t, others), startLoad(t, others, 1000)
	laggard.Start()
	took := within(t, 10*time.Minute, "catching up", func() bool { return laggard.Ready() == nil })
	t.Logf("ready after %v", took)
	full.finish()
	check()
	contains(t, laggard.Output(), "receiving a snapshot")

	c := connect(t, laggard)
	deliveries, err := c.Consume("backlog", "", true, false, false, false, nil)
	must(t, err)
	for i := range count {
		if !bytes.Equal(next(t, "a delivery", deliveries).Body, body) {
			t.Fatalf("message %d has changed", i)
		}
	}
	peaksBelow(t, cluster, 512)
}

func TestLargeAnIdleNodeCostsLittle(t *testing.T) {
	for _, size := range []int{1, 3} {
		cluster := harness.Start(t, harness.Config{Size: size})
		node := cluster.Leader()
		if size == 1 {
			node.Wipe()
			began := time.Now()
			node.Start()
			node.WaitListening()
			connect(t, node).Declare("first", nil)
			t.Logf("a new node has declared a queue %v after its start", time.Since(began))
		}
		const rest = 20 * time.Second
		before := metric(t, node, "rabbitmq_process_cpu_seconds_total")
		time.Sleep(rest)
		t.Logf("the leader of %d uses %.2f%% of a core", size, 100*(metric(t, node, "rabbitmq_process_cpu_seconds_total")-before)/rest.Seconds())
		own := memory(t, node, "RssAnon")
		if t.Logf("it holds %d MiB, and %d with the pages of its binary", own, memory(t, node, "VmRSS")); own >= 30 {
			t.Error("that should stay below 30 MiB")
		}
		cluster.Kill()
	}
}

func TestLargeTenMillionMessages(t *testing.T) {
	const count = 10_000_000
	body := strings.Repeat(".", 100)
	cluster := harness.Start(t, harness.Config{Size: 3})
	began := time.Now()
	fill(t, cluster.Leader(), "backlog", count, []byte(body))
	t.Logf("filled in %v; %d MiB on disk", time.Since(began).Round(time.Second), largestDirectory(t, cluster)/mib)
	peaksBelow(t, cluster, 512)

	t.Logf("all three are ready %v after a kill", killAndRestart(t, cluster))
	peaksBelow(t, cluster, 512)
	for _, n := range cluster.Nodes {
		c := connect(t, n)
		must(t, differs(c.Depth("backlog"), count))
		d, _, err := c.Get("backlog", false)
		must(t, err)
		must(t, differs(string(d.Body), body))
		must(t, c.Close())
	}
}

func killAndRestart(t *testing.T, cluster *harness.Cluster) time.Duration {
	cluster.Kill()
	for _, n := range cluster.Nodes {
		n.Start()
	}
	return within(t, 5*time.Minute, "restarting", func() bool {
		return !slices.ContainsFunc(cluster.Nodes, func(n *harness.Node) bool { return n.Ready() != nil })
	})
}

// A container's limit kills at the first byte past it, so the peak is what counts.
func TestLargeARunawayQueueStaysWithinTheBudget(t *testing.T) {
	const budget = 256
	cluster := harness.Start(t, harness.Config{Size: 3, Args: []string{fmt.Sprintf("--memory-limit=%dMiB", budget)}})
	connect(t, cluster.Nodes[0]).Declare("runaway", nil)
	for _, n := range cluster.Nodes {
		logIn(t, n).repeat(message("runaway", nil))
	}
	watcher, depth, grew := connect(t, cluster.Nodes[0]), 0, time.Now()
	within(t, 5*time.Minute, "stopping the publishers", func() bool {
		if now := watcher.Depth("runaway"); now != depth {
			depth, grew = now, time.Now()
		}
		return time.Since(grew) > 10*time.Second
	})
	t.Logf("blocked at %d messages", depth)
	peaksBelow(t, cluster, budget)

	t.Logf("all three are ready %v after a kill", killAndRestart(t, cluster))
	peaksBelow(t, cluster, budget)
	laggard := cluster.Followers()[0]
	laggard.Wipe()
	cluster.Start()
	peaksBelow(t, cluster, budget)
	purged, err := connect(t, laggard).QueuePurge("runaway", false)
	must(t, err)
	must(t, differs(purged, depth))
	connect(t, laggard).Send("runaway", "room again")
}

func TestLargeConsumersThatNeverReadCostLittle(t *testing.T) {
	cluster := harness.Start(t, harness.Config{})
	node := cluster.Nodes[0]
	fill(t, node, "backlog", 1_000_000, make([]byte, 1000))
	for range 50 {
		logIn(t, node).write(method(1, &wire.BasicConsume{Queue: "backlog", NoAck: true}))
	}
	// Each of these asks for answers without end.
	logIn(t, node).repeat(message("nowhere", make([]byte, 1000)))
	logIn(t, node).repeat(method(1, &wire.QueueDeclare{Queue: "backlog", Passive: true}))
	logIn(t, node).repeat(wire.AppendContent(method(1, &wire.BasicPublish{RoutingKey: "nowhere", Mandatory: true}), 1, frameMax, nil, make([]byte, 100_000)))
	within(t, time.Minute, "the flood", func() bool {
		return metric(t, node, "rabbitmq_global_messages_received_total") > 2_000_000
	})
	peaksBelow(t, cluster, 512)
}

func TestLargeAStallInMidMessageEndsTheConnection(t *testing.T) {
	s := logIn(t, harness.Start(t, harness.Config{}).Nodes[0])
	s.write(method(1, &wire.BasicPublish{}))
	// Heartbeats must not keep it open, so they go on for most of the minute that it is given.
	for range 50 {
		s.write(wire.AppendHeartbeat(nil))
		time.Sleep(time.Second)
	}
	s.closedWith("the rest of a message did not arrive within 1m")
}

func TestLargeCountsThatUsersNeed(t *testing.T) {
	const queues, connections = 100_000, 10_000
	cluster := harness.Start(t, harness.Config{})
	node := cluster.Nodes[0]
	s := logIn(t, node)
	for i := range queues {
		name := fmt.Sprint("q", i)
		s.write(method(1, &wire.QueueDeclare{Queue: name, Durable: true, NoWait: true}),
			method(1, &wire.QueueBind{Queue: name, Exchange: "amq.topic", RoutingKey: name + ".*", NoWait: true}))
	}
	s.sync()
	for i := range connections {
		logIn(t, node).write(method(1, &wire.BasicConsume{Queue: fmt.Sprint("q", i)}))
	}
	node.WaitMetric("rabbitmq_consumers", connections)
	peaksBelow(t, cluster, 1024)
	t.Logf("ready %v after a kill", killAndRestart(t, cluster))
	node.WaitMetric("rabbitmq_queues", queues)
}

func TestLargeAMillionConsumersAndNoMore(t *testing.T) {
	node := harness.Start(t, harness.Config{}).Nodes[0]
	s := logIn(t, node)
	s.write(method(1, &wire.QueueDeclare{Queue: "crowded"}))
	consume := method(1, &wire.BasicConsume{Queue: "crowded", NoWait: true})
	for range 1000 {
		s.write(bytes.Repeat(consume, 1000))
	}
	s.sync()
	s.write(consume)
	s.closedWith("at most 1000000 consumers")
}

// inOwnMounts has a node started in a mount namespace of its own, after some commands.
func inOwnMounts(t *testing.T, node *harness.Node, commands string) {
	launchThrough(t, node, `exec unshare --map-root-user --mount sh -ec '`+commands+`; exec "$@"' sh "$@"`)
}

func TestLargeARealDiskFillsAndDrains(t *testing.T) {
	cluster := harness.New(t, harness.Config{})
	node := cluster.Nodes[0]
	inOwnMounts(t, node, fmt.Sprintf("mkdir %[1]s; mount -t tmpfs -o size=1600m disk %[1]s", node.DataDir))
	cluster.Start()
	consumer, publisher := connect(t, node), logIn(t, node)
	consumer.Declare("jobs", nil)
	body := strings.Repeat(".", 1_000_000)
	sent, reason := publishUntilBlocked(publisher, message("jobs", []byte(body)))
	t.Logf("%s after %d MB", reason, sent)
	deliveries := consumer.Subscribe("jobs")
	for range sent {
		must(t, consumer.Receive(deliveries, body, false).Ack(false))
	}
	publisher.await(wire.ConnectionUnblockedID)
}

// The cgroup's files are stand-ins, for both versions, so nothing enforces the limit.
func TestLargeTheBudgetFollowsTheCgroup(t *testing.T) {
	const limit = 500_000_000
	cluster := harness.New(t, harness.Config{})
	node := cluster.Nodes[0]
	inOwnMounts(t, node, fmt.Sprintf(`mount -t tmpfs cgroups /sys/fs/cgroup; cd /sys/fs/cgroup
		v1=memory$(sed -n "s/^[0-9]*:memory://p" /proc/self/cgroup); v2=.$(sed -n "s/^0:://p" /proc/self/cgroup)
		mkdir -p $v1 $v2; touch $v1/memory.stat; echo %d | tee $v1/memory.limit_in_bytes > $v2/memory.max`, limit))
	cluster.Start()
	must(t, differs(metric(t, node, "rabbitmq_resident_memory_limit_bytes"), 0.45*limit))
}
