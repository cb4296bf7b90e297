//go:build clients

package clients

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"

	"warren/test/harness"
)

var onRabbitMQ = os.Getenv("WARREN_TEST_URL") != ""

func skipOnRabbitMQ(t *testing.T, reason string) {
	t.Helper()
	if onRabbitMQ {
		t.Skip(reason)
	}
}

// A node is one broker process, of Warren or of RabbitMQ.
type node struct {
	amqpAddr string
	httpURL  string
	kill     func() // Nil if the test may not.
	start    func()
}

// startCluster returns three nodes. Warren's leader is the first.
func startCluster(t *testing.T) []*node {
	t.Helper()
	if onRabbitMQ {
		return rabbitNodes(t)
	}
	t.Parallel() // No other test can be hurt by what this one does to its cluster.
	cluster := harness.Start(t, harness.Config{Size: 3})
	var nodes []*node
	for _, n := range append([]*harness.Node{cluster.Leader()}, cluster.Followers()...) {
		nodes = append(nodes, &node{amqpAddr: n.AMQPAddr, httpURL: n.HTTPURL(), kill: func() { n.Kill() }, start: n.Start})
	}
	return nodes
}

func rabbitNodes(t *testing.T) []*node {
	t.Helper()
	amqpURLs, httpURLs := strings.Split(os.Getenv("WARREN_TEST_URL"), ","), strings.Split(os.Getenv("WARREN_TEST_HTTP_URL"), ",")
	if len(amqpURLs) != 3 || len(httpURLs) != 3 {
		t.Fatal("WARREN_TEST_URL and WARREN_TEST_HTTP_URL must each hold three URLs")
	}
	var nodes []*node
	for i, amqpURL := range amqpURLs {
		parsed, err := url.Parse(amqpURL)
		must(t, err)
		n := &node{amqpAddr: parsed.Host, httpURL: strings.TrimSuffix(httpURLs[i], "/")}
		if kill, start := os.Getenv("WARREN_TEST_KILL"), os.Getenv("WARREN_TEST_START"); kill != "" && start != "" {
			n.kill = func() { control(t, kill, i+1) }
			n.start = func() { control(t, start, i+1) }
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func control(t *testing.T, command string, number int) {
	if output, err := exec.Command("sh", "-c", command+" "+strconv.Itoa(number)).CombinedOutput(); err != nil {
		t.Errorf("%s %d: %v\n%s", command, number, err, output)
	}
}

// whileDown kills the nodes, calls during, and starts them again even if the test fails.
func whileDown(t *testing.T, nodes []*node, during func()) {
	t.Helper()
	for _, n := range nodes {
		if n.kill == nil {
			t.Skip("needs WARREN_TEST_KILL and WARREN_TEST_START")
		}
		n.kill()
	}
	defer func() {
		var starting sync.WaitGroup // A RabbitMQ node does not finish starting alone.
		for _, n := range nodes {
			starting.Go(n.start)
		}
		starting.Wait()
		for _, n := range nodes {
			harness.Eventually(t, "a restarted node", n.ready)
		}
	}()
	during()
}

func (n *node) ready() error {
	if onRabbitMQ {
		return n.call(http.MethodGet, "/api/health/checks/ready-to-serve-clients", "", nil)
	}
	return n.call(http.MethodGet, "/readyz", "", nil)
}

// call sends a request to the HTTP API as guest, and decodes the answer unless result is nil.
func (n *node) call(method, path, body string, result any) error {
	request, err := http.NewRequest(method, n.httpURL+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.SetBasicAuth("guest", "guest")
	request.Header.Set("Content-Type", "application/json")
	request.Close = true // The node at this address comes and goes.
	response, err := (&http.Client{Timeout: harness.Patience}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		reason, _ := io.ReadAll(response.Body)
		return fmt.Errorf("%s %s: %s %s", method, path, response.Status, reason)
	}
	if result == nil {
		return nil
	}
	return json.NewDecoder(response.Body).Decode(result)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
