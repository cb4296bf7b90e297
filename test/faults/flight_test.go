package faults_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	wire "warren/amqpwire"
	"warren/test/harness"
)

// smallNode has about 9 MiB for what is in flight, so that a message of wholeRoom goes alone.
func smallNode(t *testing.T) *harness.Node { return start(t, 1, "--memory-limit=64MiB").Nodes[0] }

const wholeRoom = 7 << 20

func inFlight(use string) string { return `warren_in_flight_bytes{use="` + use + `"}` }

func awaitInFlight(t *testing.T, node *harness.Node, use string) {
	t.Helper()
	harness.Eventually(t, use+" to take room", func() error { return differs(metric(t, node, inFlight(use)) > 0, true) })
}

func TestAStalledSenderHoldsUpNoSmallMessageAndGivesWayToALargeOne(t *testing.T) {
	node := smallNode(t)
	c, stalled, waiting := connect(t, node), logIn(t, node), logIn(t, node)
	c.Declare("q", nil)
	large := message("nowhere", make([]byte, wholeRoom))
	stalled.write(large[:300_000])
	awaitInFlight(t, node, "large_messages")
	c.Send("q", "small")
	c.Holds("q", "small")

	waiting.write(large)
	waiting.sync()
	stalled.closedWith("too slow in sending")
	node.WaitMetric(inFlight("large_messages"), 0)
}

func TestInterleavedMessagesThatExceedTheRoomAllArrive(t *testing.T) {
	node := smallNode(t)
	c := connect(t, node)
	c.Declare("q", nil)
	body := bytes.Repeat([]byte("0123456"), wholeRoom/2/7)
	first := message("q", body)
	second := wire.AppendContent(method(2, &wire.BasicPublish{RoutingKey: "q"}), 2, frameMax, nil, body)
	begun := len(first) - len(body) - (len(body)/(frameMax-wire.FrameOverhead)+1)*wire.FrameOverhead + frameMax
	s := logIn(t, node)
	s.write(method(2, &wire.ChannelOpen{}), first[:begun], second[:begun], first[begun:], second[begun:])
	s.sync()
	c.Holds("q", string(body), string(body))
	node.WaitMetric(inFlight("large_messages"), 0)
}

func TestClientsThatNeverReadAreClosedOnceTheyHoldTooMuch(t *testing.T) {
	node := smallNode(t)
	unroutable := wire.AppendContent(method(1, &wire.BasicPublish{RoutingKey: "nowhere", Mandatory: true}), 1, frameMax, nil, make([]byte, wholeRoom))
	for range 2 {
		logIn(t, node).repeat(unroutable)
	}
	node.WaitLogged("too slow in reading")
	c := connect(t, node)
	c.Declare("q", nil)
	c.Send("q", "served")
	c.Holds("q", "served")
}

func TestConnectionsAreLimitedByMemory(t *testing.T) {
	node := start(t, 1, "--memory-limit=48MiB").Nodes[0]
	for {
		s := dial(t, node)
		s.write(handshake)
		if refusal, ok := s.await(wire.ConnectionOpenOkID, wire.ConnectionCloseID).(*wire.ConnectionClose); ok {
			contains(t, refusal.ReplyText, "--memory-limit has no room")
			return
		}
	}
}

func queueDefinitions(count int) string {
	var file strings.Builder
	for i := range count {
		fmt.Fprintf(&file, `,{"name":"queue-%d","vhost":"/","durable":true,"auto_delete":false,"arguments":{}}`, i)
	}
	return `{"queues":[` + file.String()[1:] + `]}`
}

func TestAnImportThatCannotFitIsRefused(t *testing.T) {
	node := smallNode(t)
	status, reply, err := node.Request("POST", "/api/definitions", queueDefinitions(25_000))
	contains(t, fmt.Sprint(status, string(reply), err), "413", "--memory-limit", "in parts")
	node.WaitMetric(inFlight("http_requests"), 0)
	node.Call("POST", "/api/definitions", queueDefinitions(100))
}

func TestDefinitionsThatCannotFitStopANodeFromStarting(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "definitions.json")
	must(t, os.WriteFile(path, []byte(queueDefinitions(25_000)), 0o600))
	node := harness.New(t, harness.Config{Args: []string{"--memory-limit=64MiB", "--definitions", path}}).Nodes[0]
	p := harness.Run(t, node.Command())
	contains(t, p.Output(), "--definitions", "--memory-limit leaves")
}

type shownMessage struct {
	Payload  string
	Encoding string `json:"payload_encoding"`
}

func TestAPeekStreamsMoreThanThereIsRoomForAndAGetReturnsFewer(t *testing.T) {
	node := smallNode(t)
	// Characters of several bytes straddle the pieces in which a body is read.
	text := strings.Repeat("a€\"😀", 1<<20/9)
	c := connect(t, node)
	c.Declare("q", nil)
	c.Send("q", append(slices.Repeat([]string{text}, 9), text+"\xff")...)

	var peeked, got []shownMessage
	must(t, node.GetJSON("/api/queues/%2F/q/messages", &peeked))
	want := append(slices.Repeat([]shownMessage{{text, "string"}}, 9), shownMessage{base64.StdEncoding.EncodeToString([]byte(text + "\xff")), "base64"})
	must(t, differs(slices.Equal(peeked, want), true))

	must(t, json.Unmarshal([]byte(node.Call("POST", "/api/queues/%2F/q/get", `{"count":10,"ackmode":"ack_requeue_false","encoding":"auto"}`)), &got))
	if len(got) == 0 || len(got) == 10 || got[0] != want[0] {
		t.Fatalf("got %d messages, or a wrong one", len(got))
	}
	must(t, differs(c.Depth("q"), 10-len(got)))
}

func TestAStalledUploadGivesWayToAnotherRequest(t *testing.T) {
	node := smallNode(t)
	stalled := dialHTTP(t, node)
	_, err := fmt.Fprintf(stalled, "POST /api/definitions HTTP/1.1\r\nHost: localhost\r\nAuthorization: Basic %s\r\nContent-Length: %d\r\n\r\n{",
		base64.StdEncoding.EncodeToString([]byte("guest:guest")), 3<<20)
	must(t, err)
	awaitInFlight(t, node, "http_requests")
	node.Call("POST", "/api/definitions", strings.Repeat(" ", 2<<20)+queueDefinitions(1))
	hungUp(t, stalled)
}

func dialHTTP(t *testing.T, node *harness.Node) net.Conn {
	conn, err := net.Dial("tcp", node.HTTPAddr)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}
