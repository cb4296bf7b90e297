package harness

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
)

// Config describes a cluster. The zero value is one node that runs alone.
type Config struct {
	Size int      // How many nodes found the cluster.
	Args []string // More flags for every node.
	Env  []string // More variables for every node, as NAME=value.

	Binary string // In place of the usual build.

	// MemoryCap is each node's --memory-limit, in bytes. One whose resident size passes it is
	// killed, and fails the test. It needs Linux, and makes LeanBinary the usual build.
	MemoryCap int64
}

// Cluster is a set of nodes on loopback, named n1, n2 and so on. Methods that start or
// change nodes are for one goroutine at a time.
type Cluster struct {
	Nodes []*Node
	// Secret is empty for a single node, which then starts with no cluster flags.
	Secret string

	t      T
	config Config
	dir    string
	peak   atomic.Int64
}

// Start starts a cluster and waits until every node is ready.
func Start(t T, config Config) *Cluster {
	t.Helper()
	c := New(t, config)
	c.Start()
	return c
}

// New prepares a cluster and starts nothing.
func New(t T, config Config) *Cluster {
	t.Helper()
	config.Size = max(config.Size, 1)
	usual := Binary
	if config.MemoryCap > 0 {
		usual, config.Args = LeanBinary, append([]string{fmt.Sprint("--memory-limit=", config.MemoryCap)}, config.Args...)
	}
	if config.Binary == "" {
		config.Binary = usual(t)
	}
	c := &Cluster{t: t, config: config, dir: TempDir(t)}
	if config.Size > 1 {
		c.Secret = rand.Text()
	}
	for range config.Size {
		c.Add()
	}
	return c
}

// Add prepares one more node, which joins the others once it is started.
func (c *Cluster) Add() *Node {
	c.t.Helper()
	name := fmt.Sprintf("n%d", len(c.Nodes)+1)
	n := &Node{
		Name:    name,
		DataDir: filepath.Join(c.dir, name),
		Binary:  c.config.Binary,
		Args:    slices.Clone(c.config.Args),
		Env:     slices.Clone(c.config.Env),
		cluster: c,
	}
	n.Move()
	c.Nodes = append(c.Nodes, n)
	return n
}

// Start starts the nodes that are not running, and waits until every node is ready.
func (c *Cluster) Start() {
	c.t.Helper()
	for _, n := range c.Nodes {
		if !n.Running() {
			n.Start()
		}
	}
	for _, n := range c.Nodes {
		n.WaitReady()
	}
}

// Kill kills every node, and signals all before it waits for any, as a power cut would.
func (c *Cluster) Kill() {
	c.t.Helper()
	running := c.Running()
	for _, n := range running {
		n.Signal(os.Kill)
	}
	for _, n := range running {
		n.Wait()
	}
}

// Running returns the nodes that have a process.
func (c *Cluster) Running() []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return !n.Running() })
}

// Leader waits until the nodes that are running and not frozen all name one of themselves
// as the leader, and returns it.
func (c *Cluster) Leader() *Node {
	c.t.Helper()
	var leader *Node
	Eventually(c.t, "a leader", func() (err error) {
		leader, err = agreedLeader(c.awake())
		return err
	})
	return leader
}

// Followers returns the nodes that are running and not frozen, without the leader.
func (c *Cluster) Followers() []*Node {
	c.t.Helper()
	leader := c.Leader()
	return slices.DeleteFunc(c.awake(), func(n *Node) bool { return n == leader })
}

func (c *Cluster) awake() []*Node {
	return slices.DeleteFunc(c.Running(), func(n *Node) bool { return n.frozen.Load() })
}

func agreedLeader(nodes []*Node) (*Node, error) {
	var named []string
	for _, n := range nodes {
		var status struct {
			Leader string `json:"leader"`
		}
		if err := n.GetJSON("/api/cluster", &status); err != nil {
			return nil, err
		}
		named = append(named, status.Leader)
	}
	if named = slices.Compact(named); len(named) == 1 {
		if i := slices.IndexFunc(nodes, func(n *Node) bool { return n.Name == named[0] }); i >= 0 {
			return nodes[i], nil
		}
	}
	return nil, fmt.Errorf("the nodes name %q", named)
}

func (c *Cluster) joinList() string {
	addrs := make([]string, len(c.Nodes))
	for i, n := range c.Nodes {
		addrs[i] = n.ClusterAddr
	}
	return strings.Join(addrs, ",")
}
