package failover_test

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"warren/test/harness"
	"warren/test/traffic"
)

// refuses expects a command to exit non-zero with one line that names the cause.
func refuses(t *testing.T, command harness.Command, cause string) {
	t.Helper()
	run := harness.Run(t, command)
	if said := run.Stderr(); run.Wait() <= 0 || run.Stdout() != "" || strings.Count(said, "\n") != 1 || !strings.Contains(said, cause) {
		t.Fatalf("want one line about %q and a failure, got exit code %d and:\n%s", cause, run.Wait(), run.Output())
	}
}

func TestServeRefusesBadSettings(t *testing.T) {
	t.Parallel()
	const secret = "WARREN_CLUSTER_SECRET"
	for name, test := range map[string]struct {
		args, env []string
		cause     string
	}{
		"unknown flag":           {args: []string{"--colour"}, cause: "--colour"},
		"stray argument":         {args: []string{"stray"}, cause: "stray"},
		"malformed number":       {args: []string{"--bootstrap-expect", "three"}, cause: "three"},
		"malformed variable":     {env: []string{"WARREN_BOOTSTRAP_EXPECT=three"}, cause: "WARREN_BOOTSTRAP_EXPECT"},
		"malformed address":      {args: []string{"--amqp-addr", "127.0.0.1:port"}, cause: "port"},
		"fraction for a size":    {args: []string{"--disk-free-limit", "1.5"}, cause: "fraction"},
		"memory without a unit":  {args: []string{"--memory-limit", "512"}, cause: "unit"},
		"short secret":           {env: []string{secret + "=short"}, cause: "16"},
		"peers without a secret": {args: []string{"--join", "127.0.0.1:1"}, cause: secret},
	} {
		t.Run(name, func(t *testing.T) {
			node := harness.New(t, harness.Config{Args: test.args, Env: test.env}).Nodes[0]
			refuses(t, node.Command(), test.cause)
		})
	}
}

func TestServeRefusesABusyPort(t *testing.T) {
	t.Parallel()
	node := harness.New(t, harness.Config{Size: 3}).Nodes[0]
	for _, addr := range []string{node.AMQPAddr, node.HTTPAddr, node.ClusterAddr} {
		squatter, err := net.Listen("tcp", addr)
		traffic.Must(t, err)
		refuses(t, node.Command(), addr)
		traffic.Must(t, squatter.Close())
	}
}

func TestServeRefusesAnUnusableDataDirectory(t *testing.T) {
	t.Parallel()
	owner := harness.Start(t, harness.Config{}).Nodes[0]
	intruder := harness.New(t, harness.Config{}).Nodes[0]
	traffic.Must(t, os.WriteFile(intruder.DataDir, nil, 0o600))
	refuses(t, intruder.Command(), intruder.DataDir)

	intruder.DataDir = owner.DataDir
	refuses(t, intruder.Command(), owner.DataDir)
	traffic.Connect(t, owner).Declare("unharmed", nil)
}

// keepsMessages checks that a node is a durable broker across a kill.
func keepsMessages(t *testing.T, node *harness.Node, command harness.Command) {
	t.Helper()
	start := func() *traffic.Client {
		node.Process = harness.Spawn(t, command)
		node.WaitReady()
		return traffic.Connect(t, node)
	}
	c := start()
	c.Declare("q", nil)
	c.Send("q", "a", "b")
	node.Kill()
	start().Holds("q", "a", "b")
}

func TestServeTakesVariablesAndPrefersFlags(t *testing.T) {
	t.Parallel()
	cluster := harness.New(t, harness.Config{})
	node := cluster.Nodes[0]
	keepsMessages(t, node, harness.Command{
		Args: []string{"serve", "--node-name", node.Name},
		Env: []string{
			"WARREN_NODE_NAME=overruled", "WARREN_DATA_DIR=" + node.DataDir,
			"WARREN_AMQP_ADDR=" + node.AMQPAddr, "WARREN_HTTP_ADDR=" + node.HTTPAddr,
		},
	})
	cluster.Leader() // Found by its name.
}

// The default ports are checked in the help, since a real broker may be using them.
func TestServeHasDefaults(t *testing.T) {
	t.Parallel()
	help := harness.Run(t, harness.Command{Args: []string{"serve", "--help"}}).Stdout()
	for _, addr := range []string{`":5672"`, `":15672"`, `":25672"`} {
		if !strings.Contains(help, addr) {
			t.Errorf("the help has no default of %s:\n%s", addr, help)
		}
	}

	cluster, dir := harness.New(t, harness.Config{}), harness.TempDir(t)
	node := cluster.Nodes[0]
	keepsMessages(t, node, harness.Command{Args: []string{"serve", "--amqp-addr", node.AMQPAddr, "--http-addr", node.HTTPAddr}, Dir: dir})
	_, err := os.Stat(filepath.Join(dir, "warren-data"))
	traffic.Must(t, err)
	node.Name, err = os.Hostname()
	traffic.Must(t, err)
	cluster.Leader()
}

func TestANodeWithNoSecretOpensNoClusterPort(t *testing.T) {
	t.Parallel()
	node := harness.New(t, harness.Config{}).Nodes[0]
	node.Env = []string{"WARREN_CLUSTER_ADDR=" + node.ClusterAddr}
	node.Start()
	node.WaitReady()
	listener, err := net.Listen("tcp", node.ClusterAddr)
	traffic.Must(t, err)
	traffic.Must(t, listener.Close())
}

func TestAClusterFormsOnceAllFoundersAreThere(t *testing.T) {
	t.Parallel()
	cluster := harness.New(t, harness.Config{Size: 3})
	last := cluster.Nodes[2]
	last.Start()
	harness.Eventually(t, "a lone founder to say that it is not ready", func() error {
		status, _, err := last.Request(http.MethodGet, "/readyz", "")
		if err == nil && status != http.StatusServiceUnavailable {
			t.Fatalf("/readyz gave %d", status)
		}
		return err
	})
	cluster.Start()

	var status struct {
		Nodes []struct{ Name, Role, Address string }
	}
	leader := cluster.Leader()
	traffic.Must(t, leader.GetJSON("/api/cluster", &status))
	for _, node := range cluster.Nodes {
		want := struct{ Name, Role, Address string }{node.Name, "follower", node.ClusterAddr}
		if node == leader {
			want.Role = "leader"
		}
		if !slices.Contains(status.Nodes, want) {
			t.Errorf("%v is not in %v", want, status.Nodes)
		}
	}
	for path, want := range map[string]int{"/readyz": http.StatusOK, "/api/cluster": http.StatusUnauthorized} {
		response, err := http.Get(leader.HTTPURL() + path)
		traffic.Must(t, err)
		traffic.Must(t, response.Body.Close())
		if response.StatusCode != want {
			t.Errorf("%s with no login gave %d, want %d", path, response.StatusCode, want)
		}
	}
}

func TestAHealthyNodeLogsNothingPerClient(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, harness.Config{}).Nodes[0]
	const clients = 20
	for range clients {
		c := traffic.Connect(t, node)
		c.Declare("q", nil)
		c.Send("q", "a")
		traffic.Must(t, c.Conn.Close())
	}
	code := node.Terminate()
	if log := node.Output(); code != 0 || strings.Count(log, "\n") >= clients || strings.Contains(log, "WARN") || strings.Contains(log, "ERROR") {
		t.Fatalf("exit code %d after:\n%s", code, log)
	}
}
