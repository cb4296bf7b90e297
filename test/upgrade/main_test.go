//go:build upgrade

package upgrade

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
	"warren/test/traffic"
)

const (
	firstRelease = "c086a7f39608fa4e217c9ef7eaff8c3e16a51d48"
	formatMetric = "warren_format_version"
)

var (
	must    = traffic.Must
	connect = traffic.Connect
)

// build is a way to run a node.
type build struct {
	binary string
	args   []string
}

var released, current, holding build

func TestMain(m *testing.M) {
	harness.Main(m, func(t harness.T) {
		released = build{binary: harness.ReleasedBinary(t, firstRelease)}
		current = build{binary: harness.Binary(t)}
		holding = build{current.binary, []string{"--hold-format"}}
	})
}

// install has the node run the build from its next start.
func (b build) install(node *harness.Node) { node.Binary, node.Args = b.binary, b.args }

// restart kills the node if it is running, and brings it up as this build.
func (b build) restart(node *harness.Node) {
	b.install(node)
	node.Restart()
}

// run runs a command that must succeed.
func (b build) run(t *testing.T, args ...string) {
	t.Helper()
	if p := harness.Run(t, harness.Command{Binary: b.binary, Args: args}); p.Wait() != 0 {
		t.Fatalf("%s failed:\n%s", p, p.Output())
	}
}

// backUp returns the file of a backup. Making it also has the node take a snapshot.
func backUp(t *testing.T, node *harness.Node) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "backup")
	build{binary: node.Binary}.run(t, "backup", file, "--url", "http://guest:guest@"+node.HTTPAddr)
	return file
}

// prepare returns a cluster with a node of each build, and starts nothing.
func prepare(t *testing.T, builds ...build) *harness.Cluster {
	cluster := harness.New(t, harness.Config{Size: len(builds)})
	for i, b := range builds {
		b.install(cluster.Nodes[i])
	}
	return cluster
}

func found(t *testing.T, builds ...build) *harness.Cluster {
	cluster := prepare(t, builds...)
	cluster.Start()
	return cluster
}

func stop(t *testing.T, node *harness.Node) {
	t.Helper()
	if code := node.Terminate(); code != 0 {
		t.Fatalf("%s stopped with exit code %d", node.Name, code)
	}
}

// staysAtFirstFormat waits for a message that only a working leader can expire, and that lives
// through several of its chances to raise the format.
func staysAtFirstFormat(t *testing.T, cluster *harness.Cluster) {
	t.Helper()
	c, queue := connect(t, cluster.Leader()), rand.Text()
	c.Declare(queue, nil)
	c.Declare(queue+".timer", amqp.Table{"x-message-ttl": 1500, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue})
	c.Send(queue+".timer", "expired")
	must(t, c.Receive(c.Subscribe(queue), "expired", false).Ack(false))
	for _, node := range cluster.Running() {
		if format, err := node.Metric(formatMetric); format != 1 {
			t.Fatalf("%s is at format %v, not 1: %v", node.Name, format, err)
		}
	}
}

func risesToSecondFormat(cluster *harness.Cluster) {
	for _, node := range cluster.Running() {
		node.WaitMetric(formatMetric, 2)
	}
}

// awaitAbsence waits until the leader has given a stopped node up.
func awaitAbsence(cluster *harness.Cluster, node *harness.Node) {
	cluster.Leader().WaitMetric(fmt.Sprintf("warren_member_up{member=%q}", node.Name), 0)
}
