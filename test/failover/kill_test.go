package failover_test

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
)

// others returns the nodes of a cluster but one.
func others(cluster *harness.Cluster, node *harness.Node) []*harness.Node {
	return slices.DeleteFunc(slices.Clone(cluster.Nodes), func(n *harness.Node) bool { return n == node })
}

// unnoticed runs a fault on one node while messages flow both ways between the other two,
// whose clients must see no nack, duplicate, reordering or disconnection.
func unnoticed(t *testing.T, cluster *harness.Cluster, victim *harness.Node, fault func()) {
	t.Helper()
	var streams []*stream
	survivors := others(cluster, victim)
	for i, from := range survivors {
		streams = append(streams, startStream(t, from.Name+" without "+victim.Name, from, survivors[1-i]))
	}
	flow := func() {
		for _, s := range streams {
			s.flows()
		}
	}
	flow()
	fault()
	flow()
	for _, s := range streams {
		s.finish()
	}
	victim.Restart()
	for _, s := range streams {
		connect(t, victim).holds(s.queue)
	}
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
			var own *stream
			unnoticed(t, cluster, victim, func() {
				own = startStream(t, "own", victim, nil)
				own.reaches(&own.confirmed, window)
				victim.Kill()
			})
			own.survived(victim)
		})
	}
}

func TestAKilledNodesClientsAreCleanedUp(t *testing.T) {
	t.Parallel()
	for role, pick := range victims {
		t.Run(role, func(t *testing.T) {
			cluster := startThree(t)
			victim := pick(cluster)
			doomed, survivor := connect(t, victim), connect(t, others(cluster, victim)[0])
			_, err := doomed.QueueDeclare("private", false, false, true, false, nil)
			must(t, err)
			doomed.declare("jobs", amqp.Table{"x-single-active-consumer": true})
			active, standby := doomed.consume("jobs"), survivor.consume("jobs")
			survivor.send("jobs", "done", "held")
			must(t, doomed.receive(active, "done", false).Ack(false))
			doomed.receive(active, "held", false)
			doomed.depth("jobs") // The ack has taken effect once this is answered.

			victim.Kill()
			// A client that moves to another node declares its exclusive queue again, once.
			_, err = connect(t, others(cluster, victim)[1]).QueueDeclare("private", false, false, true, false, nil)
			must(t, err)
			survivor.receive(standby, "held", true)
		})
	}
}

func TestKillingEveryNodeLosesNothingConfirmed(t *testing.T) {
	cluster := startThree(t)
	var streams []*stream
	commits := startTransactions(t, cluster.Nodes[0])
	harness.Eventually(t, "a commit", commits.began)
	for _, node := range cluster.Nodes {
		streams = append(streams, startStream(t, node.Name, node, nil))
	}
	for _, s := range streams {
		s.reaches(&s.confirmed, 3*window)
	}

	cluster.Kill()
	cluster.Start()
	for i, s := range streams {
		s.survived(cluster.Nodes[(i+1)%3])
	}
	commits.wereAtomic(connect(t, cluster.Nodes[1]))
}

// transactions publish to the queues "debits" and "credits" together, until their node goes.
type transactions struct {
	committed atomic.Int64
	running   sync.WaitGroup
}

func startTransactions(t *testing.T, node *harness.Node) *transactions {
	c, tx := connect(t, node), &transactions{}
	c.declare("debits", nil)
	c.declare("credits", nil)
	must(t, c.Tx())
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

func (tx *transactions) wereAtomic(c *client) {
	tx.running.Wait()
	debits, credits, committed := c.depth("debits"), c.depth("credits"), int(tx.committed.Load())
	if debits != credits || debits < committed || debits > committed+1 {
		c.t.Fatalf("%d commits left %d debits and %d credits", committed, debits, credits)
	}
}

func TestQueueStateOutlivesEveryNode(t *testing.T) {
	cluster := startThree(t)
	c := connect(t, cluster.Leader())
	c.declarePair("durable", true)
	c.declarePair("passing", false)
	c.publish("durable", "", amqp.Publishing{DeliveryMode: amqp.Transient, Body: []byte("transient")})
	c.declare("once", amqp.Table{"x-message-deduplication": true, "x-cache-ttl": 3_600_000})
	c.publish("", "once", amqp.Publishing{MessageId: "1", Body: []byte("first")})
	c.declare("dead", nil)
	c.declare("poison", amqp.Table{"x-delivery-limit": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	c.send("poison", "pill")
	c.receive(c.consume("poison"), "pill", false)
	must(t, c.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	c.declare("due", nil)
	must(t, c.QueueBind("due", "", "later", false, nil))
	c.publish("later", "", amqp.Publishing{Headers: amqp.Table{"x-delay": 2000}, Body: []byte("delayed")})

	cluster.Kill()
	cluster.Start()
	c = connect(t, cluster.Followers()[0])
	c.exists("passing", false)
	c.publish("durable", "", amqp.Publishing{Body: []byte("still bound")})
	c.holds("durable", "transient", "still bound")
	c.publish("", "once", amqp.Publishing{MessageId: "1", Body: []byte("duplicate")})
	c.holds("once", "first")
	must(t, c.receive(c.consume("poison"), "pill", true).Reject(true))
	c.holds("dead", "pill")
	c.receive(c.consume("due"), "delayed", false)
}

func TestRollingRestartKeepsEverything(t *testing.T) {
	cluster := startThree(t)
	c := connect(t, cluster.Nodes[0])
	c.declarePair("passing", false)
	c.send("passing", "kept")

	// Starting with the leader makes sure that a handover is among the stops.
	leader := cluster.Leader()
	for _, node := range append([]*harness.Node{leader}, others(cluster, leader)...) {
		own := connect(t, node)
		unnoticed(t, cluster, node, func() {
			if code := node.Terminate(); code != 0 {
				t.Fatalf("%s exited with %d", node.Name, code)
			}
		})
		if reason := <-own.closed; reason == nil || reason.Code != amqp.ConnectionForced || !strings.Contains(reason.Reason, "CONNECTION_FORCED") {
			t.Fatalf("a client of %s was closed with %v", node.Name, reason)
		}
	}
	c = connect(t, cluster.Nodes[0])
	c.exists("passing", true)
	c.holds("passing", "kept")
}
