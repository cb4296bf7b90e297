package faults_test

import (
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	wire "warren/amqpwire"
	"warren/test/harness"
	"warren/test/traffic"
)

// littleMemory is used up by about 500,000 queued messages.
const littleMemory = "--memory-limit=48MiB"

// runaway is a client that publishes numbered messages.
type runaway struct {
	*traffic.Client
	t        *testing.T
	socket   net.Conn
	blocking chan amqp.Blocking
	sent     int
	last     *amqp.DeferredConfirmation
}

func newRunaway(t *testing.T, url string) *runaway {
	r := &runaway{t: t}
	r.Client = traffic.Dial(t, url, amqp.Config{Dial: func(network, addr string) (_ net.Conn, err error) {
		r.socket, err = net.Dial(network, addr)
		return r.socket, err
	}})
	r.blocking = r.Conn.NotifyBlocked(make(chan amqp.Blocking, 10_000))
	must(t, r.Confirm(false))
	return r
}

func (r *runaway) publish(exchange, key string, count int) {
	r.t.Helper()
	for range count {
		var err error
		r.last, err = r.PublishWithDeferredConfirm(exchange, key, false, false, amqp.Publishing{Body: []byte(strconv.Itoa(r.sent))})
		must(r.t, err)
		r.sent++
	}
}

// untilBlocked returns the reason. Some of the messages are then still waiting.
func (r *runaway) untilBlocked(exchange, key string) string {
	r.t.Helper()
	for r.sent < 20_000 {
		r.publish(exchange, key, 50)
		select {
		case <-r.last.Done():
		case b := <-r.blocking:
			return b.Reason
		case <-r.t.Context().Done():
		}
	}
	r.t.Fatalf("%d messages have not blocked their publisher", r.sent)
	return ""
}

// arrivesWhole takes all that was sent from a queue, and expects the publisher to be released.
func (r *runaway) arrivesWhole(consumer *traffic.Client, queue string) {
	r.t.Helper()
	deliveries := consumer.Subscribe(queue)
	for i := range r.sent {
		must(r.t, consumer.Receive(deliveries, strconv.Itoa(i), false).Ack(false))
	}
	must(r.t, differs(consumer.Depth(queue), 0))
	next(r.t, "the last confirm", r.last.Done())
	must(r.t, differs(r.last.Acked(), true))
}

func urlOf(node *harness.Node, user, vhost string) string {
	return fmt.Sprintf("amqp://%[1]s:%[1]s@%s/%s", user, node.AMQPAddr, vhost)
}

// copies is how many queues fanOut makes, so that few messages fill the memory.
const copies = 200

func deleteCopies(t *testing.T, node *harness.Node, but int) {
	c := connect(t, node)
	for i := but; i < copies; i++ {
		_, err := c.QueueDelete(fmt.Sprint("copy", i), false, false, i < copies-1)
		must(t, err)
	}
}

const blamesACopy = "low on memory: queue 'copy"

func TestOnlyThePublishersOfARunawayQueueAreBlocked(t *testing.T) {
	cluster := start(t, 3, littleMemory)
	node := cluster.Nodes[0]
	fanOut(t, node, copies)
	connect(t, node).Declare("modest", nil)
	r := newRunaway(t, node.URL())
	contains(t, r.untilBlocked("amq.fanout", ""), blamesACopy, "in vhost '/' holds too much")
	for _, n := range cluster.Nodes {
		n.WaitLogged(blamesACopy)
		c := connect(t, n)
		c.Send("modest", "a", "b")
		c.Holds("modest", "a", "b")
		must(t, c.Close())
		n.WaitMetric("warren_all_publishers_blocked", 0)
	}

	node.Call("PUT", "/api/users/outsider", `{"password":"outsider","tags":""}`)
	node.Call("PUT", "/api/permissions/%2F/outsider", `{"configure":"","write":"^amq\\.fanout$","read":""}`)
	must(t, differs(newRunaway(t, urlOf(node, "outsider", "")).untilBlocked("amq.fanout", ""), "low on memory"))
}

func publishOverHTTP(node *harness.Node, vhost, exchange, key string) string {
	status, reply, err := node.Request("POST", "/api/exchanges/"+vhost+"/"+exchange+"/publish",
		`{"routing_key":"`+key+`","payload":"over HTTP","payload_encoding":"string"}`)
	return fmt.Sprint(status, " ", string(reply), err)
}

func TestAPublishOverHTTPIsRefusedInPlaceOfBlocked(t *testing.T) {
	node := start(t, 1, littleMemory).Nodes[0]
	fanOut(t, node, copies)
	newRunaway(t, node.URL()).untilBlocked("amq.fanout", "")
	contains(t, publishOverHTTP(node, "%2F", "amq.fanout", ""), fmt.Sprint(http.StatusServiceUnavailable), "publishing is blocked", blamesACopy)
	connect(t, node).Declare("modest", nil)
	contains(t, publishOverHTTP(node, "%2F", "amq.default", "modest"), `"routed":true`)
}

func TestBlockedMessagesOutliveASnapshotAndTheLeader(t *testing.T) {
	cluster := newRigged(t, 3)
	for _, n := range cluster.Nodes {
		n.Args = []string{littleMemory}
	}
	cluster.Start()
	leader, home, restored := cluster.Leader(), cluster.Followers()[0], cluster.Followers()[1]
	fanOut(t, home, copies)
	r := newRunaway(t, home.URL())
	r.untilBlocked("amq.fanout", "")
	r.publish("amq.fanout", "", 100)

	passing := connect(t, restored)
	for range 2 { // The first may have been begun before the messages came.
		before := snapshotOf(t, restored)
		harness.Eventually(t, "another snapshot", func() error {
			passing.Send("nowhere", strings.Repeat(".", 500_000))
			return differs(snapshotOf(t, restored) != before, true)
		})
	}
	restored.Restart()
	leader.Kill()
	cluster.Leader()

	deleteCopies(t, restored, 1)
	r.arrivesWhole(connect(t, restored), "copy0")
}

// limited returns a client of a virtual host that has room for few messages, and a queue "full".
func limited(t *testing.T, node *harness.Node, limit string, value int) *traffic.Client {
	node.Call("PUT", "/api/vhosts/limited", `{}`)
	node.Call("PUT", "/api/permissions/limited/guest", `{"configure":".*","write":".*","read":".*"}`)
	node.Call("PUT", "/api/vhost-limits/limited/"+limit, fmt.Sprintf(`{"value":%d}`, value))
	c := traffic.Dial(t, node.URL()+"limited", amqp.Config{})
	c.Declare("full", nil)
	return c
}

func TestALimitOnMessagesBlocksOnlyItsVirtualHost(t *testing.T) {
	t.Parallel()
	for limit, value := range map[string]int{"max-messages": 70, "max-message-bytes": 10 + 60*2} {
		t.Run(limit, func(t *testing.T) {
			node := start(t, 1).Nodes[0]
			consumer, r := limited(t, node, limit, value), newRunaway(t, node.URL()+"limited")
			reason := "vhost 'limited' has reached its limit " + limit
			must(t, differs(r.untilBlocked("", "full"), reason))
			must(t, differs(consumer.Depth("full"), 70))
			contains(t, publishOverHTTP(node, "limited", "amq.default", "full"), reason)

			other := connect(t, node)
			other.Declare("free", nil)
			other.Send("free", "confirmed")
			r.arrivesWhole(consumer, "full")
		})
	}
}

func TestABlockedClientThatGoesLeavesNothingHeld(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*testing.T, *runaway, *harness.Node){
		"it dies": func(t *testing.T, r *runaway, _ *harness.Node) { must(t, r.socket.Close()) },
		"it is closed by force": func(t *testing.T, r *runaway, node *harness.Node) {
			name := strings.ReplaceAll(fmt.Sprint(r.socket.LocalAddr(), " -> ", node.AMQPAddr), " ", "%20")
			node.Call("DELETE", "/api/connections/"+name, "")
			forcedOut(t, r.Client)
		},
		"its node shuts down": func(t *testing.T, r *runaway, node *harness.Node) {
			needsUnix(t)
			node.Signal(syscall.SIGTERM)
			forcedOut(t, r.Client)
			must(t, differs(node.Wait(), 0))
		},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := start(t, 3)
			home, elsewhere := cluster.Nodes[0], cluster.Nodes[1]
			heir, r := limited(t, elsewhere, "max-messages", 10), newRunaway(t, home.URL()+"limited")
			heir.Declare("jobs", nil)
			heir.Send("jobs", "held")
			held := r.Receive(r.Subscribe("jobs"), "held", false)
			_, err := r.QueueDeclare("private", false, false, true, false, nil)
			must(t, err)
			r.untilBlocked("", "full")
			must(t, held.Ack(false)) // It must not stand without the publishes before it.

			end(t, r, home)
			heir.Receive(heir.Subscribe("jobs"), "held", true)
			elsewhere.WaitMetric("rabbitmq_queues", 2)
			must(t, differs(heir.Depth("full"), 9))
		})
	}
}

func TestACloseBehindBlockedPublishesIsAnsweredOnceTheyAreIn(t *testing.T) {
	node := start(t, 1).Nodes[0]
	node.Call("PUT", "/api/vhost-limits/%2F/max-messages", `{"value":1}`)
	c, s := connect(t, node), logIn(t, node)
	c.Declare("full", nil)
	// In one write, so that the node has read the close before it knows that the rest must wait.
	s.write(message("full", []byte("a")), message("full", []byte("b")), message("full", []byte("c")), method(0, &wire.ConnectionClose{}))
	s.await(wire.ConnectionBlockedID)
	// Four probes outlast the time that a client which has not asked to close is waited for.
	for range 4 {
		frame, err := s.frames.Next()
		must(t, err)
		must(t, differs(frame.Type, wire.FrameHeartbeat))
	}
	must(t, differs(c.Depth("full"), 1))
	node.Call("DELETE", "/api/vhost-limits/%2F/max-messages", "")
	s.await(wire.ConnectionCloseOkID)
	c.Holds("full", "a", "b", "c")
}

func TestDeduplicationIDsHoldNoAlarm(t *testing.T) {
	const messages = 3000 // Their IDs would take more than all the memory.
	node := start(t, 1, littleMemory).Nodes[0]
	node.Call("PUT", "/api/policies/%2F/forgetful",
		`{"pattern":"^copy","definition":{"message-deduplication":true,"cache-ttl":3600000,"max-length":1}}`)
	fanOut(t, node, copies)
	r := newRunaway(t, node.URL())
	publish := func(id int, body string) (err error) {
		r.last, err = r.PublishWithDeferredConfirm("amq.fanout", "", false, false,
			amqp.Publishing{Headers: amqp.Table{"x-deduplication-header": strconv.Itoa(id)}, Body: []byte(body)})
		return err
	}
	for id := range messages {
		must(t, publish(id, "first"))
	}
	must(t, publish(messages-1, "repeated"))
	next(t, "the last confirm", r.last.Done())
	must(t, differs(len(r.blocking), 0))
	r.Holds("copy0", "first")
	r.Declare("new", nil)
}

func TestANodeThatStartsPastALimitTakesNoPublish(t *testing.T) {
	t.Parallel()
	for format, args := range map[string][]string{"format 1": holdFormat, "format 2": nil} {
		for cause, limit := range map[string]string{"memory": "--memory-limit=32MiB", "disk": "--disk-free-limit=1EB"} {
			t.Run(format+", "+cause, func(t *testing.T) {
				node := start(t, 1, args...).Nodes[0]
				const depth = 3000
				s := logIn(t, node)
				s.write([]byte(strings.Repeat(string(fanOut(t, node, copies)), depth)))
				s.sync()
				connect(t, node).Declare("empty", nil)

				node.Kill()
				node.Args = append(node.Args, limit)
				node.Start()
				node.WaitReady()
				s = dial(t, node)
				s.write(handshake, method(1, &wire.ChannelOpen{}), method(1, &wire.ConfirmSelect{}), message("empty", nil))
				contains(t, fmt.Sprintf("%+v", s.await(wire.ConnectionBlockedID, wire.BasicAckID)), "Reason", cause)
				must(t, differs(connect(t, node).Depth("empty"), 0))
			})
		}
	}
}
