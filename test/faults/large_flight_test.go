//go:build large && linux

package faults_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	wire "warren/amqpwire"
	"warren/test/harness"
)

// startAtTheLeastLimit returns the first node of a cluster that must stay within 256 MiB.
func startAtTheLeastLimit(t *testing.T, size int) *harness.Node {
	cluster := harness.Start(t, harness.Config{Size: size, Args: []string{"--memory-limit=256MiB"}})
	t.Cleanup(func() { peaksBelow(t, cluster, 256) })
	return cluster.Nodes[0]
}

// getAtOnce asks for each path so many times at once, and returns the size of all the answers.
func getAtOnce(t *testing.T, node *harness.Node, times int, paths ...string) (total int64) {
	var requests errgroup.Group
	sizes := make([]int64, times*len(paths))
	for i := range sizes {
		requests.Go(func() error {
			answer, err := http.Get("http://guest:guest@" + node.HTTPAddr + paths[i%len(paths)])
			if err != nil {
				return err
			}
			defer answer.Body.Close()
			if sizes[i], err = io.Copy(io.Discard, answer.Body); err != nil {
				return fmt.Errorf("%s: %w", paths[i%len(paths)], err)
			}
			return differs(answer.StatusCode, http.StatusOK)
		})
	}
	must(t, requests.Wait())
	for _, size := range sizes {
		total += size
	}
	return total
}

func TestLargeInFlightTwelvePublishersOfHugeMessages(t *testing.T) {
	const publishers, each = 12, 4
	node := startAtTheLeastLimit(t, 3)
	c := connect(t, node)
	c.Declare("huge", nil)
	frames := message("huge", make([]byte, 15*mib))
	var all errgroup.Group
	for range publishers {
		s := logIn(t, node)
		must(t, s.SetWriteDeadline(time.Time{}))
		all.Go(func() (err error) {
			for i := 0; i < each && err == nil; i++ {
				_, err = s.Write(frames)
			}
			return err
		})
	}
	must(t, all.Wait())
	within(t, time.Minute, "the publishes", func() bool { return c.Depth("huge") == publishers*each })
}

func TestLargeInFlightPeeksAndGets(t *testing.T) {
	node := startAtTheLeastLimit(t, 1)
	fill(t, node, "q", 100, []byte(strings.Repeat(".", mib)))
	if size := getAtOnce(t, node, 10, "/api/queues/%2F/q/messages"); size < 10*100*mib {
		t.Errorf("the peeks gave only %d bytes", size)
	}
	node.Call("POST", "/api/queues/%2F/q/get", `{"count":100,"ackmode":"ack_requeue_true","encoding":"base64"}`)
	node.Call("POST", "/api/exchanges/%2F/amq.default/publish",
		`{"routing_key":"q","payload_encoding":"base64","payload":"`+strings.Repeat("AAAA", 5*mib)+`"}`)
}

func TestLargeInFlightConsumersThatNeverRead(t *testing.T) {
	for name, backlog := range map[string]struct{ consumers, messages, size int }{
		"many small messages": {50, 600_000, 1000},
		"huge messages":       {50, 50, 15 * mib},
		"many consumers":      {500, 500, mib},
	} {
		t.Run(name, func(t *testing.T) {
			node := startAtTheLeastLimit(t, 1)
			fill(t, node, "backlog", backlog.messages, make([]byte, backlog.size))
			for range backlog.consumers {
				s := logIn(t, node)
				must(t, s.Conn.(interface{ SetReadBuffer(int) error }).SetReadBuffer(16<<10))
				if backlog.messages == backlog.consumers {
					s.write(method(1, &wire.BasicQos{PrefetchCount: 1}))
				}
				s.write(method(1, &wire.BasicConsume{Queue: "backlog"}))
			}
			fill(t, node, "served", 20, make([]byte, 5*mib))
			reader := logIn(t, node)
			reader.write(method(1, &wire.BasicConsume{Queue: "served", NoAck: true}))
			for range 20 {
				reader.await(wire.BasicDeliverID)
			}
			if backlog.size < mib { // Their windows of deliveries cannot all be held.
				node.WaitLogged("too slow in reading")
			}
			within(t, time.Minute, "the return to the allowance", func() bool {
				return metric(t, node, inFlight("outgoing")) < metric(t, node, "warren_in_flight_limit_bytes")
			})
		})
	}
}

func TestLargeInFlightImportsAndListings(t *testing.T) {
	const queues = 40_000
	node := startAtTheLeastLimit(t, 1)
	for _, tooMany := range []int{400_000, 100_000} {
		// A node that refuses before it has read all may reset the socket under the request.
		if status, reply, err := node.Request("POST", "/api/definitions", queueDefinitions(tooMany)); err == nil {
			contains(t, fmt.Sprint(status, string(reply)), "413", "--memory-limit")
		}
	}
	node.Call("POST", "/api/definitions", queueDefinitions(queues))
	node.WaitMetric("rabbitmq_queues", queues)
	getAtOnce(t, node, 10, "/api/queues", "/api/queues?sort=name", "/api/bindings", "/api/definitions", "/metrics/per-object")
}

func TestLargeInFlightAllTheConnectionsThatFit(t *testing.T) {
	node := startAtTheLeastLimit(t, 1)
	connect(t, node).Declare("q", nil)
	var sockets []*socket
	for {
		s := dial(t, node)
		s.write(handshake, method(1, &wire.ChannelOpen{}))
		if s.await(wire.ChannelOpenOkID, wire.ConnectionCloseID).ID() == wire.ConnectionCloseID {
			break
		}
		sockets = append(sockets, s)
	}
	t.Logf("%d connections", len(sockets))
	frames := message("q", make([]byte, 100_000))
	for _, s := range sockets {
		s.write(frames[:len(frames)-1])
	}
	for _, s := range sockets {
		s.write(frames[len(frames)-1:])
	}
	within(t, time.Minute, "the publishes", func() bool { return metric(t, node, inFlight("small_messages")) == 0 })
}
