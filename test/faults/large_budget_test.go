//go:build large && linux

package faults_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	wire "warren/amqpwire"
	"warren/test/harness"
)

const wide = 1000 // Queues of a fanout.

// startCapped returns three nodes that are killed if they pass 256 MiB.
func startCapped(t *testing.T) (*harness.Cluster, *harness.Node) {
	cluster := harness.Start(t, harness.Config{Size: 3, MemoryCap: 256 * mib})
	t.Cleanup(func() { t.Logf("peak in all: %d MiB", cluster.Peak()/mib) })
	return cluster, cluster.Nodes[0]
}

// settled waits until a sample has been above zero, and the same, for some seconds.
func settled(t *testing.T, node *harness.Node, name string) int {
	t.Helper()
	value, changed := 0.0, time.Now()
	within(t, 5*time.Minute, name+" to settle", func() bool {
		if now := metric(t, node, name); now != value || now == 0 {
			value, changed = now, time.Now()
		}
		return time.Since(changed) > 4*time.Second
	})
	return int(value)
}

const readyMetric = "rabbitmq_queue_messages_ready"

func survivesAKill(t *testing.T, cluster *harness.Cluster) {
	t.Helper()
	t.Logf("peak before the kill: %d MiB", cluster.Peak()/mib)
	t.Logf("all three are ready after %v", killAndRestart(t, cluster))
}

func hasRoomAgain(t *testing.T, cluster *harness.Cluster) {
	t.Helper()
	for _, n := range cluster.Nodes {
		harness.Eventually(t, "the alarms to end", func() error { return n.GetJSON("/api/health/checks/alarms", new(any)) })
		c := connect(t, n)
		c.Declare(n.Name, nil)
		c.Send(n.Name, "room again")
	}
}

func TestLargeBudgetDelayedMessagesFallDueIntoAWideFanout(t *testing.T) {
	const sample = 5
	for _, count := range []int{20_000, 100_000} {
		t.Run(strconv.Itoa(count), func(t *testing.T) {
			cluster, node := startCapped(t)
			fanOut(t, node, wide)
			c := connect(t, node)
			must(t, c.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
			must(t, c.ExchangeBind("amq.fanout", "", "later", false, nil))
			due := time.Now().Add(5 * time.Second)
			for i := range count {
				delay := max(time.Until(due).Milliseconds(), 1000)
				must(t, c.Publish("later", "", false, false, amqp.Publishing{Headers: amqp.Table{"x-delay": delay}, Body: []byte(strconv.Itoa(i))}))
			}
			t.Logf("%d copies fit", settled(t, node, readyMetric))
			survivesAKill(t, cluster)

			c = connect(t, node)
			for i := sample; i < wide; i++ {
				_, err := c.QueueDelete(fmt.Sprint("copy", i), false, false, true)
				must(t, err)
			}
			for i := range sample {
				deliveries, err := c.Consume(fmt.Sprint("copy", i), "", true, false, false, false, nil)
				must(t, err)
				bodies := map[string]bool{}
				for range count {
					bodies[string(next(t, "a delivery", deliveries).Body)] = true
				}
				must(t, differs(len(bodies), count))
			}
			hasRoomAgain(t, cluster)
			node.WaitMetric(readyMetric, float64(len(cluster.Nodes)))
		})
	}
}

func TestLargeBudgetAnUnconfirmedBurstIntoAWideFanout(t *testing.T) {
	cluster, node := startCapped(t)
	tiny := fanOut(t, node, wide)
	for i := range 12 {
		logIn(t, cluster.Nodes[i%3]).repeat(tiny)
	}
	t.Logf("%d copies fit", settled(t, node, readyMetric))
	survivesAKill(t, cluster)
	c := connect(t, node)
	for i := range wide {
		_, err := c.QueuePurge(fmt.Sprint("copy", i), true)
		must(t, err)
	}
	hasRoomAgain(t, cluster)
}

// importUntilRefused offers 400,000 queues to the virtual host "crowded", whole and then in parts.
func importUntilRefused(t *testing.T, node *harness.Node) {
	const total, part = 400_000, 10_000
	node.Call("PUT", "/api/vhosts/crowded", "{}")
	node.Call("PUT", "/api/permissions/crowded/guest", `{"configure":".*","write":".*","read":".*"}`)
	// A node that refuses before it has read all may reset the socket under the request.
	if status, _, err := node.Request("POST", "/api/definitions/crowded", queueDefinitions(total)); err == nil {
		must(t, differs(status, http.StatusRequestEntityTooLarge))
	}
	for i := range total / part {
		status, reply, err := node.Request("POST", "/api/definitions/crowded", strings.ReplaceAll(queueDefinitions(part), "queue-", fmt.Sprint(i, "-")))
		if must(t, err); status >= http.StatusBadRequest {
			contains(t, string(reply), "out of memory")
			return
		}
	}
	t.Fatal("all the queues were taken")
}

func TestLargeBudgetAnImportOfTooManyQueues(t *testing.T) {
	cluster, node := startCapped(t)
	importUntilRefused(t, node)
	queues := settled(t, node, "rabbitmq_queues")
	t.Logf("%d queues fit", queues)
	survivesAKill(t, cluster)
	node.WaitMetric("rabbitmq_queues", float64(queues))
	node.Call("DELETE", "/api/vhosts/crowded", "")
	node.WaitMetric("rabbitmq_queues", 0)
	hasRoomAgain(t, cluster)
}

// fillBacklog returns how many tiny messages the queue "backlog" has taken.
func fillBacklog(t *testing.T, node *harness.Node) int {
	connect(t, node).Declare("backlog", nil)
	s := logIn(t, node)
	s.repeat(message("backlog", nil))
	settled(t, node, readyMetric)
	must(t, s.Close())
	node.WaitMetric("rabbitmq_connections", 1)
	depth := int(metric(t, node, readyMetric))
	t.Logf("%d messages fit", depth)
	return depth
}

func TestLargeBudgetAConsumerWithNoPrefetchOnAFullBacklog(t *testing.T) {
	cluster, node := startCapped(t)
	depth := fillBacklog(t, node)
	hoarder := logIn(t, node)
	hoarder.write(method(1, &wire.BasicConsume{Queue: "backlog"}))
	must(t, hoarder.SetReadDeadline(time.Time{}))
	go func() { _, _ = io.Copy(io.Discard, hoarder) }()
	t.Logf("it was given %d", settled(t, node, "rabbitmq_queue_messages_unacked"))
	survivesAKill(t, cluster)

	s := logIn(t, node)
	s.write(method(1, &wire.BasicConsume{Queue: "backlog"}))
	for tag := 1; tag <= depth; tag++ {
		if s.await(wire.BasicDeliverID); tag%1000 == 0 || tag == depth {
			s.write(method(1, &wire.BasicAck{DeliveryTag: uint64(tag), Multiple: true}))
		}
	}
	node.WaitMetric("rabbitmq_queue_messages", 0)
	hasRoomAgain(t, cluster)
}

func TestLargeBudgetAFullFollowerInstallsASnapshot(t *testing.T) {
	for name, state := range map[string]struct {
		fill func(*testing.T, *harness.Node)
		path string
	}{
		"messages": {func(t *testing.T, n *harness.Node) { fillBacklog(t, n) }, "/api/queues/%2F/backlog"},
		"queues":   {importUntilRefused, "/api/vhosts/crowded"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, _ := startCapped(t)
			leader, laggard := cluster.Leader(), cluster.Followers()[0]
			state.fill(t, leader)
			laggard.Call("GET", "/api/overview", "") // It waits until the node has it all.
			laggard.Freeze()
			s, passing := logIn(t, leader), bytes.Repeat(message("nowhere", make([]byte, 100_000)), 10)
			for range 800 { // Far more than the leader keeps for a follower.
				s.write(passing)
			}
			s.sync()
			laggard.Thaw()
			laggard.WaitLogged("receiving a snapshot")
			laggard.WaitLogged("closing all clients")
			laggard.WaitReady()
			survivesAKill(t, cluster)
			laggard.Call("DELETE", state.path, "")
			laggard.WaitMetric("rabbitmq_queues", 0)
			hasRoomAgain(t, cluster)
		})
	}
}
