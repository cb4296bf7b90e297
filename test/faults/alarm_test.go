package faults_test

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	wire "warren/amqpwire"
	"warren/test/harness"
)

// publishUntilBlocked writes frames one round trip at a time, and returns how many times it did,
// counting the time that was held up, and why that was.
func publishUntilBlocked(s *socket, frames []byte) (times int, reason string) {
	s.t.Helper()
	for {
		s.write(frames, method(1, &wire.BasicQos{}))
		times++
		if blocked, ok := s.await(wire.BasicQosOkID, wire.ConnectionBlockedID).(*wire.ConnectionBlocked); ok {
			return times, blocked.Reason
		}
	}
}

func TestOneFullDiskBlocksPublishersUntilConsumersHaveDrained(t *testing.T) {
	cluster := newRigged(t, 3)
	small := cluster.Nodes[2]
	small.Env, small.Args = []string{fmt.Sprint("RIG_DISK=", 9<<20)}, []string{"--disk-free-limit=1MiB"}
	cluster.Start()
	consumer, publisher := connect(t, small), logIn(t, cluster.Nodes[0])
	consumer.Declare("jobs", nil)
	body := strings.Repeat(".", 50_000)
	sent, reason := publishUntilBlocked(publisher, message("jobs", []byte(body)))
	must(t, differs(reason, "low on disk: queue 'jobs' in vhost '/' holds too much"))

	// The last message can arrive only once the alarm has cleared.
	deliveries := consumer.Subscribe("jobs")
	for range sent {
		must(t, consumer.Receive(deliveries, body, false).Ack(false))
	}
	publisher.await(wire.ConnectionUnblockedID)
	publisher.sync()
	must(t, differs(consumer.Depth("jobs"), 0))
}

func TestAClientThatDiesWhileBlockedIsNoticed(t *testing.T) {
	node := start(t, 1, "--disk-free-limit=1EB").Nodes[0]
	node.WaitMetric("warren_publishers_blocked", 1)
	s := logIn(t, node)
	s.write(method(1, &wire.QueueDeclare{Queue: "private", Exclusive: true}))
	s.await(wire.QueueDeclareOkID)
	s.repeat(message("private", make([]byte, 1000)))
	s.await(wire.ConnectionBlockedID)
	node.WaitMetric("rabbitmq_queues", 1)
	must(t, s.Close())
	node.WaitMetric("rabbitmq_queues", 0)

	// Nor does a blocked client hold up a shutdown.
	s = logIn(t, node)
	publishUntilBlocked(s, message("nowhere", nil))
	needsUnix(t)
	must(t, differs(node.Terminate(), 0))
	s.closedWith("CONNECTION_FORCED")
}

// fanOut binds so many durable queues to amq.fanout, and returns a message for all of them.
func fanOut(t *testing.T, node *harness.Node, queues int) []byte {
	s := logIn(t, node)
	for i := range queues {
		name := fmt.Sprint("copy", i)
		s.write(method(1, &wire.QueueDeclare{Queue: name, Durable: true, NoWait: true}),
			method(1, &wire.QueueBind{Queue: name, Exchange: "amq.fanout", NoWait: true}))
	}
	s.sync()
	return wire.AppendContent(method(1, &wire.BasicPublish{Exchange: "amq.fanout"}), 1, frameMax, nil, nil)
}

func TestARunawayQueueIsStoppedAndTheNodeRestarts(t *testing.T) {
	const queues, perRound = 100, 50
	node := start(t, 1, littleMemory).Nodes[0]
	publisher := logIn(t, node)
	round := []byte(strings.Repeat(string(fanOut(t, node, queues)), perRound))
	rounds, reason := publishUntilBlocked(publisher, round)
	contains(t, reason, "memory")

	node.Restart()
	c := connect(t, node)
	for i := range queues {
		purged, err := c.QueuePurge(fmt.Sprint("copy", i), false)
		must(t, err)
		if purged < (rounds-1)*perRound {
			t.Fatalf("a queue kept %d messages of %d rounds", purged, rounds)
		}
	}
	c.Send("copy0", "room again")
}

func TestRunawayDeclaresAreStopped(t *testing.T) {
	node := start(t, 1, littleMemory).Nodes[0]
	c := connect(t, node)
	c.Declare("hoard", nil)
	var err error
	for i := 0; err == nil; i++ {
		if i == 10_000 {
			t.Fatal("the node has taken three times its memory in bindings")
		}
		err = c.QueueBind("hoard", fmt.Sprint(i), "amq.direct", false, amqp.Table{"padding": strings.Repeat(".", 16_000)})
	}
	contains(t, err.Error(), "the cluster is out of memory")

	c = connect(t, node)
	_, err = c.QueueDelete("hoard", false, false, false)
	must(t, err)
	c.Send("nowhere", "confirmed once the alarm has cleared")
	c.Declare("new", nil)
}

func TestAConnectionIsPaidForUntilItsCloseIsApplied(t *testing.T) {
	needsUnix(t)
	cluster := start(t, 3)
	node := cluster.Nodes[0]
	s := logIn(t, node)
	for _, n := range cluster.Nodes[1:] {
		n.Freeze()
	}
	must(t, s.Conn.(*net.TCPConn).CloseWrite())
	_, _ = io.Copy(io.Discard, s) // Until the node has given up waiting, and has hung up.
	if metric(t, node, inFlight("sockets")) == 0 {
		contains(t, node.Output(), "closing all clients") // Only the end of its epoch may have freed it.
	}
	for _, n := range cluster.Nodes[1:] {
		n.Thaw()
	}
	node.WaitMetric(inFlight("sockets"), 0)
}
