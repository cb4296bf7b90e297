package faults_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	wire "warren/amqpwire"
	"warren/test/harness"
	"warren/test/traffic"
)

// badClients each get a node with a queue of their own, named "own", and leave what they like running.
var badClients = map[string]func(t *testing.T, node *harness.Node){
	"never reads": func(t *testing.T, node *harness.Node) {
		const count, size = 200, 100_000
		fill(t, node, "own", count, make([]byte, size))
		s := logIn(t, node)
		s.write(method(1, &wire.BasicConsume{Queue: "own", NoAck: true}))
		s.await(wire.BasicConsumeOkID)
		c := connect(t, node)
		must(t, s.Close())
		// What never fitted into the socket comes back, although it needed no ack.
		if len(next(t, "a requeued message", c.Subscribe("own")).Body) != size {
			t.Fatal("no message came back")
		}
	},
	"never takes its returns": func(t *testing.T, node *harness.Node) {
		s := logIn(t, node)
		unroutable := wire.AppendContent(method(1, &wire.BasicPublish{RoutingKey: "nowhere", Mandatory: true}), 1, frameMax, nil, make([]byte, 100_000))
		for written := 0; ; written += len(unroutable) {
			if written > 128<<20 {
				t.Fatal("the node goes on reading, and keeps every answer")
			}
			must(t, s.SetWriteDeadline(time.Now().Add(time.Second)))
			if _, err := s.Write(unroutable); errors.Is(err, os.ErrDeadlineExceeded) {
				return
			}
		}
	},
	"never acknowledges": func(t *testing.T, node *harness.Node) {
		fill(t, node, "own", 1, []byte("job"))
		s := logIn(t, node)
		s.write(method(1, &wire.BasicConsume{Queue: "own", Arguments: wire.Table{"x-consumer-timeout": 200}}))
		s.await(wire.BasicDeliverID)
		c := connect(t, node)
		c.Receive(c.Subscribe("own"), "job", true)
	},
	"never finishes its handshake": func(t *testing.T, node *harness.Node) {
		mute, slow := dial(t, node), dial(t, node)
		slow.write([]byte(wire.ProtocolHeader), wire.AppendHeartbeat(nil), []byte{1, 0, 0})
		hungUp(t, mute)
		hungUp(t, slow)
	},
	"logs in with a huge frame": func(t *testing.T, node *harness.Node) {
		s := dial(t, node)
		s.write([]byte(wire.ProtocolHeader), method(0, &wire.ConnectionStartOk{Response: strings.Repeat(".", 20_000)}))
		s.closedWith("frame_too_large")
	},
	"stalls in mid-message": func(t *testing.T, node *harness.Node) {
		s := logIn(t, node)
		whole := message("own", make([]byte, 300_000))
		s.write(method(1, &wire.QueueDeclare{Queue: "own", Durable: true}), whole[:200_000])
		s.await(wire.QueueDeclareOkID)
		c := connect(t, node)
		c.Send("own", "overtakes")
		c.Holds("own", "overtakes")
	},
	"floods": func(t *testing.T, node *harness.Node) {
		s := logIn(t, node)
		s.write(method(1, &wire.ConfirmSelect{}))
		s.repeat(message("nowhere", make([]byte, 100)))
		s.await(wire.BasicAckID)
	},
	"builds an endless transaction": func(t *testing.T, node *harness.Node) {
		s := logIn(t, node)
		s.write(method(1, &wire.QueueDeclare{Queue: "own"}), method(1, &wire.TxSelect{}))
		s.repeat(message("own", make([]byte, 100_000)))
		s.closedWith("uncommitted transactions", "may not exceed")
		must(t, differs(connect(t, node).Depth("own"), 0))
	},
	"commits too many copies": func(t *testing.T, node *harness.Node) {
		s := logIn(t, node)
		s.write(method(1, &wire.TxSelect{}), bytes.Repeat(fanOut(t, node, 500), 501), method(1, &wire.TxCommit{}))
		s.closedWith("250000")
		must(t, differs(connect(t, node).Depth("copy0"), 0))
	},
	"sends huge arguments": func(t *testing.T, node *harness.Node) {
		connect(t, node).Declare("own", amqp.Table{"padding": strings.Repeat(".", 16_000)})
		padding := strings.Repeat(".", 16<<10)
		huge := wire.Table{"padding": padding}
		for _, m := range []wire.Method{
			&wire.QueueDeclare{Queue: "new", Arguments: huge},
			&wire.ExchangeDeclare{Exchange: "new", Type: "fanout", Arguments: huge},
			&wire.QueueBind{Queue: "own", Exchange: "amq.match", Arguments: huge},
			&wire.ExchangeBind{Destination: "amq.topic", Source: "amq.match", Arguments: huge},
			&wire.BasicConsume{Queue: "own", Arguments: huge},
		} {
			s := logIn(t, node)
			s.write(method(1, m))
			s.closedWith("arguments may take at most 16384 bytes")
		}
		for path, verb := range map[string]string{"queues/%2F/new": "PUT", "exchanges/%2F/new": "PUT", "bindings/%2F/e/amq.match/q/own": "POST"} {
			status, reply, err := node.Request(verb, "/api/"+path, `{"type": "fanout", "arguments": {"padding": "`+padding+`"}}`)
			contains(t, fmt.Sprint(status, string(reply), err), "400", "at most 16384 bytes")
		}
	},
}

func TestABadClientHurtsOnlyItself(t *testing.T) {
	t.Parallel()
	for name, misbehave := range badClients {
		t.Run(name, func(t *testing.T) {
			node := start(t, 1).Nodes[0]
			bystander := connect(t, node)
			bystander.Declare("bystander", nil)
			misbehave(t, node)

			bystander.Send("bystander", "served")
			bystander.Holds("bystander", "served")
			newcomers := traffic.StartStream(t, "newcomers", node, node)
			newcomers.Flows()
			newcomers.Finish()
		})
	}
}

func hungUp(t *testing.T, conn net.Conn) {
	t.Helper()
	must(t, conn.SetReadDeadline(time.Now().Add(harness.Patience)))
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the node did not hang up")
	}
}

func TestClientsCannotUseUpTheFileDescriptors(t *testing.T) {
	const files, connections, logins = 200, 130, 10
	cluster := newRigged(t, 1)
	node := cluster.Nodes[0]
	launchThrough(t, node, fmt.Sprint("ulimit -n ", files), `exec "$@"`)
	cluster.Start()
	c := connect(t, node)
	c.Declare("backlog", nil)

	// Sockets that say nothing give way to a client that logs in.
	for range logins {
		dial(t, node)
	}
	leaver := logIn(t, node)
	for range connections - 2 {
		logIn(t, node)
	}
	refused := dial(t, node)
	refused.write(handshake)
	refused.closedWith("node connection limit (130) is reached")
	must(t, leaver.Close())
	harness.Eventually(t, "a place to be free", func() error {
		_, err := amqp.Dial(node.URL())
		return err
	})

	for range 40 {
		dial(t, node)
		conn, err := net.Dial("tcp", node.HTTPAddr)
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
	}
	c.Send("backlog", backlog[:30]...) // The log needs new files for these.
	c.Holds("backlog", backlog[:30]...)
}
