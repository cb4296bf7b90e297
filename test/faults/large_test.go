//go:build large && linux

package faults_test

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	wire "warren/amqpwire"
	"warren/test/harness"
)

const mib = 1 << 20

// load is warren bench, flat out, which fails if a message is lost, repeated or reordered.
type load struct {
	t *testing.T
	*harness.Process
}

type loadResult struct {
	Consumed int64
	Rate     float64 `json:"consume_rate"`
	Pause    float64 `json:"longest_pause_ms"`
}

func startLoad(t *testing.T, nodes []*harness.Node, size int) load {
	args := []string{"bench", "--json", "--quiet", "--duration=0", "--warmup=0s", "--patience=30s",
		fmt.Sprint("--queues=", len(nodes)), fmt.Sprint("--size=", size)}
	for _, n := range nodes {
		args = append(args, n.URL())
	}
	return load{t, harness.Spawn(t, harness.Command{Args: args})}
}

func (l load) finish() (result loadResult) {
	l.t.Helper()
	l.Signal(syscall.SIGINT)
	if l.Wait() != 0 {
		l.t.Fatalf("the load failed:\n%s", l.Output())
	}
	must(l.t, json.Unmarshal([]byte(l.Stdout()), &result))
	l.t.Logf("load: %d messages, %.0f a second, longest pause %.0f ms", result.Consumed, result.Rate, result.Pause)
	return result
}

// within polls until done, and returns how long that took.
func within(t *testing.T, limit time.Duration, what string, done func() bool) time.Duration {
	t.Helper()
	began := time.Now()
	for !done() {
		if time.Since(began) > limit {
			t.Fatalf("%s took more than %v", what, limit)
		}
		time.Sleep(100 * time.Millisecond)
	}
	return time.Since(began).Round(100 * time.Millisecond)
}

// memory reads a line of the kernel's account: VmRSS is now, and VmHWM is the peak.
func memory(t *testing.T, node *harness.Node, line string) (mebibytes int) {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", node.PID()))
	must(t, err)
	_, rest, _ := strings.Cut(string(status), line+":")
	var kibibytes int
	_, err = fmt.Sscan(rest, &kibibytes)
	must(t, err)
	return kibibytes >> 10
}

func peaksBelow(t *testing.T, cluster *harness.Cluster, mebibytes int) {
	t.Helper()
	for _, n := range cluster.Nodes {
		peak := memory(t, n, "VmHWM")
		t.Logf("%s: %d MiB of memory now, and %d at its peak", n.Name, memory(t, n, "VmRSS"), peak)
		if peak >= mebibytes {
			t.Errorf("%s should stay below %d MiB", n.Name, mebibytes)
		}
	}
}

func largestDirectory(t *testing.T, cluster *harness.Cluster) (largest int64) {
	for _, n := range cluster.Nodes {
		files, err := os.ReadDir(n.DataDir)
		must(t, err)
		var size int64
		for _, file := range files {
			if info, err := file.Info(); err == nil { // It may have been deleted since.
				size += info.Size()
			}
		}
		largest = max(largest, size)
	}
	return largest
}

// undisturbed returns a check that there has been no election, and that no epoch has ended.
func undisturbed(t *testing.T, nodes []*harness.Node) (check func()) {
	before := term(t, nodes[0])
	return func() {
		for _, n := range nodes {
			if now := term(t, n); now != before {
				t.Errorf("the term of %s went from %v to %v", n.Name, before, now)
			}
			if strings.Contains(n.Output(), "closing all clients") {
				t.Errorf("an epoch of %s ended", n.Name)
			}
		}
	}
}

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

func TestLargeTenMillionMessages(t *testing.T) {
	const count = 10_000_000
	body := strings.Repeat(".", 100)
	cluster := harness.Start(t, harness.Config{Size: 3})
	began := time.Now()
	fill(t, cluster.Leader(), "backlog", count, []byte(body))
	t.Logf("filled in %v; %d MiB on disk", time.Since(began).Round(time.Second), largestDirectory(t, cluster)/mib)
	peaksBelow(t, cluster, 1024)

	t.Logf("all three are ready %v after a kill", killAndRestart(t, cluster))
	peaksBelow(t, cluster, 1024)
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
	awaitMetric(t, node, "rabbitmq_consumers", connections)
	peaksBelow(t, cluster, 1024)
	t.Logf("ready %v after a kill", killAndRestart(t, cluster))
	awaitMetric(t, node, "rabbitmq_queues", queues)
}
