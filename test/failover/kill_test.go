// Package failover_test kills, stops and restarts real nodes, and checks what clients see.
package failover_test

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
	"warren/test/traffic"
)

func startThree(t *testing.T) *harness.Cluster {
	t.Parallel()
	return harness.Start(t, harness.Config{Size: 3})
}

var victims = map[string]func(*harness.Cluster) *harness.Node{
	"leader":   (*harness.Cluster).Leader,
	"follower": func(c *harness.Cluster) *harness.Node { return c.Followers()[0] },
}

func TestKillingOneNodeIsOnlyAPause(t *testing.T) {
	t.Parallel()
	for role, pick := range victims {
		t.Run(role, func(t *testing.T) {
			cluster := startThree(t)
			victim := pick(cluster)
			// What the victim confirmed to its own clients must outlive it.
			var own *traffic.Stream
			traffic.Unnoticed(t, cluster, victim, func() {
				own = traffic.StartStream(t, "own", victim, nil)
				own.Reaches(&own.Confirmed, traffic.Window)
				victim.Kill()
			})
			own.Survived(victim)
		})
	}
}

func TestAKilledNodesClientsAreCleanedUp(t *testing.T) {
	t.Parallel()
	for role, pick := range victims {
		t.Run(role, func(t *testing.T) {
			cluster := startThree(t)
			victim := pick(cluster)
			doomed, survivor := traffic.Connect(t, victim), traffic.Connect(t, traffic.Others(cluster, victim)[0])
			_, err := doomed.QueueDeclare("private", false, false, true, false, nil)
			traffic.Must(t, err)
			doomed.Declare("jobs", amqp.Table{"x-single-active-consumer": true})
			active, standby := doomed.Subscribe("jobs"), survivor.Subscribe("jobs")
			survivor.Send("jobs", "done", "held")
			traffic.Must(t, doomed.Receive(active, "done", false).Ack(false))
			doomed.Receive(active, "held", false)
			doomed.Depth("jobs") // The ack has taken effect once this is answered.

			victim.Kill()
			// A client that moves to another node declares its exclusive queue again, once.
			_, err = traffic.Connect(t, traffic.Others(cluster, victim)[1]).QueueDeclare("private", false, false, true, false, nil)
			traffic.Must(t, err)
			survivor.Receive(standby, "held", true)
		})
	}
}

func TestKillingEveryNodeLosesNothingConfirmed(t *testing.T) {
	cluster := startThree(t)
	var streams []*traffic.Stream
	commits := startTransactions(t, cluster.Nodes[0])
	harness.Eventually(t, "a commit", commits.began)
	for _, node := range cluster.Nodes {
		streams = append(streams, traffic.StartStream(t, node.Name, node, nil))
	}
	for _, s := range streams {
		s.Reaches(&s.Confirmed, 3*traffic.Window)
	}

	cluster.Kill()
	cluster.Start()
	for i, s := range streams {
		s.Survived(cluster.Nodes[(i+1)%3])
	}
	commits.wereAtomic(t, traffic.Connect(t, cluster.Nodes[1]))
}

// transactions publish to the queues "debits" and "credits" together, until their node goes.
type transactions struct {
	committed atomic.Int64
	running   sync.WaitGroup
}

func startTransactions(t *testing.T, node *harness.Node) *transactions {
	c, tx := traffic.Connect(t, node), &transactions{}
	c.Declare("debits", nil)
	c.Declare("credits", nil)
	traffic.Must(t, c.Tx())
	tx.running.Go(func() {
		for errors.Join(c.Publish("", "debits", false, false, amqp.Publishing{}),
			c.Publish("", "credits", false, false, amqp.Publishing{}), c.TxCommit()) == nil {
			tx.committed.Add(1)
		}
	})
	return tx
}

func (tx *transactions) began() error {
	if tx.committed.Load() == 0 {
		return errors.New("none yet")
	}
	return nil
}

func (tx *transactions) wereAtomic(t *testing.T, c *traffic.Client) {
	tx.running.Wait()
	debits, credits, committed := c.Depth("debits"), c.Depth("credits"), int(tx.committed.Load())
	if debits != credits || debits < committed || debits > committed+1 {
		t.Fatalf("%d commits left %d debits and %d credits", committed, debits, credits)
	}
}

func TestQueueStateOutlivesEveryNode(t *testing.T) {
	cluster := startThree(t)
	c := traffic.Connect(t, cluster.Leader())
	c.DeclarePair("durable", true)
	c.DeclarePair("passing", false)
	c.PublishConfirmed("durable", "", amqp.Publishing{DeliveryMode: amqp.Transient, Body: []byte("transient")})
	c.Declare("once", amqp.Table{"x-message-deduplication": true, "x-cache-ttl": 3_600_000})
	c.PublishConfirmed("", "once", amqp.Publishing{MessageId: "1", Body: []byte("first")})
	c.Declare("dead", nil)
	c.Declare("poison", amqp.Table{"x-delivery-limit": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	c.Send("poison", "pill")
	c.Receive(c.Subscribe("poison"), "pill", false)
	traffic.Must(t, c.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	c.Declare("due", nil)
	traffic.Must(t, c.QueueBind("due", "", "later", false, nil))
	c.PublishConfirmed("later", "", amqp.Publishing{Headers: amqp.Table{"x-delay": 2000}, Body: []byte("delayed")})

	cluster.Kill()
	cluster.Start()
	c = traffic.Connect(t, cluster.Followers()[0])
	c.Exists("passing", false)
	c.PublishConfirmed("durable", "", amqp.Publishing{Body: []byte("still bound")})
	c.Holds("durable", "transient", "still bound")
	c.PublishConfirmed("", "once", amqp.Publishing{MessageId: "1", Body: []byte("duplicate")})
	c.Holds("once", "first")
	traffic.Must(t, c.Receive(c.Subscribe("poison"), "pill", true).Reject(true))
	c.Holds("dead", "pill")
	c.Receive(c.Subscribe("due"), "delayed", false)
}

func TestRollingRestartKeepsEverything(t *testing.T) {
	cluster := startThree(t)
	c := traffic.Connect(t, cluster.Nodes[0])
	c.DeclarePair("passing", false)
	c.Send("passing", "kept")

	// Starting with the leader makes sure that a handover is among the stops.
	leader := cluster.Leader()
	for _, node := range append([]*harness.Node{leader}, traffic.Others(cluster, leader)...) {
		own := traffic.Connect(t, node)
		traffic.Unnoticed(t, cluster, node, func() {
			if code := node.Terminate(); code != 0 {
				t.Fatalf("%s exited with %d", node.Name, code)
			}
		})
		if reason := <-own.Closed; reason == nil || reason.Code != amqp.ConnectionForced || !strings.Contains(reason.Reason, "CONNECTION_FORCED") {
			t.Fatalf("a client of %s was closed with %v", node.Name, reason)
		}
	}
	c = traffic.Connect(t, cluster.Nodes[0])
	c.Exists("passing", true)
	c.Holds("passing", "kept")
}
