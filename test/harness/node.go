package harness

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Node is one member of a Cluster. A test may change its fields before any Start.
type Node struct {
	*Process // The latest run, and nil before the first.

	Name        string
	DataDir     string
	AMQPAddr    string
	HTTPAddr    string
	ClusterAddr string
	Binary      string
	Args        []string // Added to the flags that the harness sets.
	Env         []string

	cluster *Cluster
}

// client keeps no connection, since the node at an address comes and goes.
var client = &http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}

// URL is where guest reaches the default virtual host.
func (n *Node) URL() string { return "amqp://guest:guest@" + n.AMQPAddr + "/" }

// HTTPURL is the root of the HTTP API, with no trailing slash.
func (n *Node) HTTPURL() string { return "http://" + n.HTTPAddr }

// Running reports whether the node has a process, frozen or not.
func (n *Node) Running() bool { return n.Process != nil && n.Process.Running() }

// Command is what Start runs.
func (n *Node) Command() Command {
	args := []string{
		"serve", "--node-name", n.Name, "--data-dir", n.DataDir,
		"--amqp-addr", n.AMQPAddr, "--http-addr", n.HTTPAddr,
	}
	var env []string
	if c := n.cluster; c.Secret != "" {
		args = append(args, "--cluster-addr", n.ClusterAddr, "--join", c.joinList(),
			"--bootstrap-expect", strconv.Itoa(c.config.Size))
		env = []string{"WARREN_CLUSTER_SECRET=" + c.Secret}
	}
	return Command{Binary: n.Binary, Args: slices.Concat(args, n.Args), Env: slices.Concat(env, n.Env), Dir: n.cluster.dir}
}

// Start starts the node and does not wait for it, since it may need its peers first.
func (n *Node) Start() {
	t := n.cluster.t
	t.Helper()
	if n.Running() {
		t.Fatalf("%s is running already", n.Name)
	}
	n.Process = Spawn(t, n.Command())
	if n.cluster.config.MemoryCap > 0 {
		n.cluster.enforceCap(n.Name, n.Process)
	}
}

// Restart kills the node if it is running, starts it, and waits until it is ready.
func (n *Node) Restart() {
	n.cluster.t.Helper()
	n.Kill()
	n.Start()
	n.WaitReady()
}

// Wipe kills the node if it is running, and deletes its data.
func (n *Node) Wipe() {
	t := n.cluster.t
	t.Helper()
	n.Kill()
	if err := os.RemoveAll(n.DataDir); err != nil {
		t.Fatalf("wiping %s: %v", n.Name, err)
	}
}

// Move gives the node new ports, which it uses from its next Start.
func (n *Node) Move() {
	n.cluster.t.Helper()
	addrs := reserveBlock(n.cluster.t)
	n.AMQPAddr, n.HTTPAddr, n.ClusterAddr = addrs[0], addrs[1], addrs[2] // Gossip takes the fourth.
}

// Ready returns nil if /readyz answers 200.
func (n *Node) Ready() error {
	_, err := n.get("/readyz")
	return err
}

// WaitListening returns the moment that the AMQP port is open.
func (n *Node) WaitListening() {
	for n.Running() {
		if socket, err := net.Dial("tcp", n.AMQPAddr); err == nil && socket.Close() == nil {
			return
		}
		time.Sleep(time.Millisecond)
	}
	n.cluster.t.Fatalf("%s is not running", n.Name)
}

// WaitReady waits until /readyz answers 200.
func (n *Node) WaitReady() {
	t := n.cluster.t
	t.Helper()
	Eventually(t, n.Name+" to be ready", func() error {
		if !n.Running() {
			t.Fatalf("%s is not running", n.Name)
		}
		return n.Ready()
	})
}

// Request calls the HTTP API as guest. The body is JSON, or empty.
func (n *Node) Request(method, path, body string) (status int, reply []byte, err error) {
	request, err := http.NewRequest(method, n.HTTPURL()+path, strings.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.SetBasicAuth("guest", "guest")
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	reply, err = io.ReadAll(response.Body)
	return response.StatusCode, reply, err
}

// Call makes a request that must succeed, and returns the reply.
func (n *Node) Call(method, path, body string) string {
	t := n.cluster.t
	t.Helper()
	status, reply, err := n.Request(method, path, body)
	if err != nil || status >= http.StatusMultipleChoices {
		t.Fatalf("%s %s on %s: %d %s %v", method, path, n.Name, status, reply, err)
	}
	return string(reply)
}

// Metric reads a sample, whose name includes its labels if it has any.
func (n *Node) Metric(name string) (float64, error) {
	page, err := n.get("/metrics")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(page)) {
		if value, ok := strings.CutPrefix(line, name+" "); ok {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, fmt.Errorf("%s has no metric %s", n.Name, name)
}

// WaitMetric waits until a sample has a value.
func (n *Node) WaitMetric(name string, want float64) {
	n.cluster.t.Helper()
	Eventually(n.cluster.t, fmt.Sprintf("%s to be %v on %s", name, want, n.Name), func() error {
		got, err := n.Metric(name)
		if err == nil && got != want {
			err = fmt.Errorf("it is %v", got)
		}
		return err
	})
}

// GetJSON decodes the API's answer at path into result.
func (n *Node) GetJSON(path string, result any) error {
	reply, err := n.get(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(reply, result)
}

func (n *Node) get(path string) ([]byte, error) {
	status, reply, err := n.Request(http.MethodGet, path, "")
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("GET %s on %s: %d %s", path, n.Name, status, reply)
	}
	return reply, err
}

// WaitLogged waits until the node's latest run has logged some text.
func (n *Node) WaitLogged(text string) {
	n.cluster.t.Helper()
	Eventually(n.cluster.t, n.Name+"'s log", func() error {
		if !strings.Contains(n.Output(), text) {
			return fmt.Errorf("it has no %q", text)
		}
		return nil
	})
}
