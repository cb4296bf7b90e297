package faults_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
	"warren/test/traffic"
)

// backlog is enough for the rigged build to seal segments, take a snapshot and release its log.
var backlog = func() (bodies []string) {
	for i := range 60 {
		bodies = append(bodies, fmt.Sprintf("<body %d>%s", i, strings.Repeat(".", 20_000)))
	}
	return bodies
}()

// startWithBacklog returns three nodes that each have a snapshot.
func startWithBacklog(t *testing.T) *harness.Cluster {
	cluster := newRigged(t, 3)
	cluster.Start()
	c := connect(t, cluster.Leader())
	c.Declare("backlog", nil)
	c.Send("backlog", backlog...)
	for _, n := range cluster.Nodes {
		n.WaitMetric("rabbitmq_queue_messages_ready", float64(len(backlog)))
		awaitSnapshot(t, n)
	}
	return cluster
}

func awaitSnapshot(t *testing.T, node *harness.Node) {
	harness.Eventually(t, "a snapshot on "+node.Name, func() error {
		if snapshotOf(t, node) == "" {
			return errors.New("the manifest lists none")
		}
		return nil
	})
}

// snapshotOf returns the path of the snapshot that counts, or "".
func snapshotOf(t *testing.T, node *harness.Node) string {
	data, err := os.ReadFile(filepath.Join(node.DataDir, "manifest"))
	must(t, err)
	var manifest struct{ Snapshot struct{ ID string } }
	_, afterChecksum, _ := bytes.Cut(data, []byte("\n"))
	must(t, json.Unmarshal(afterChecksum, &manifest))
	if manifest.Snapshot.ID == "" {
		return ""
	}
	return filepath.Join(node.DataDir, manifest.Snapshot.ID)
}

// hasBacklog reads every body through a node, and puts them back.
func hasBacklog(t *testing.T, node *harness.Node) {
	t.Helper()
	c := connect(t, node)
	must(t, differs(c.Depth("backlog"), len(backlog)))
	if good := goodBodies(t, c.Subscribe("backlog")); good != len(backlog) {
		t.Fatalf("%s delivered %d of %d messages", node.Name, good, len(backlog))
	}
	must(t, c.Close())
}

// goodBodies counts the backlog's messages until they end, and fails on a wrong one.
func goodBodies(t *testing.T, deliveries <-chan amqp.Delivery) int {
	t.Helper()
	for i, want := range backlog {
		d := next(t, "a delivery", deliveries)
		if d.DeliveryTag == 0 {
			return i
		}
		if string(d.Body) != want {
			t.Fatalf("delivery %d is wrong: %.20q", i, d.Body)
		}
	}
	return len(backlog)
}

// locate returns the first of the files that match a pattern and hold text, and where they do.
func locate(t *testing.T, pattern, text string) (path string, offset int64) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	must(t, err)
	for _, path := range paths {
		data, _ := os.ReadFile(path) // A running node may have deleted it.
		if at := bytes.Index(data, []byte(text)); at >= 0 {
			return path, int64(at)
		}
	}
	t.Fatalf("no file %s holds %q", pattern, text)
	return "", 0
}

func segments(node *harness.Node) string { return filepath.Join(node.DataDir, "*.log") }

func flipBit(path string, offset int64) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	b := []byte{0}
	_, readErr := file.ReadAt(b, offset)
	_, writeErr := file.WriteAt([]byte{b[0] ^ 1}, offset)
	return errors.Join(readErr, writeErr, file.Close())
}

func exitsNaming(t *testing.T, node *harness.Node, path string) {
	t.Helper()
	must(t, differs(node.Wait(), 1))
	contains(t, node.Output(), path+" is damaged", "warren cluster rebuild --data-dir "+node.DataDir)
}

func rebuild(t *testing.T, node *harness.Node) {
	t.Helper()
	warren(t, "cluster", "rebuild", "--data-dir", node.DataDir, "--yes")
	node.Restart()
	hasBacklog(t, node)
}

const mendings = "warren_mended_files_total"

func awaitMending(t *testing.T, node *harness.Node, path string) {
	t.Helper()
	harness.Eventually(t, node.Name+" to mend "+path, func() error {
		if _, err := os.Stat(path); err == nil || metric(t, node, mendings) == 0 {
			return errors.New("it is still there, or nothing is counted")
		}
		return nil
	})
	contains(t, node.Output(), "mended a damaged file", path)
}

// spoil flips a bit in a body, and returns the file.
func spoil(t *testing.T, node *harness.Node, body int) string {
	path, offset := locate(t, segments(node), fmt.Sprintf("<body %d>", body))
	must(t, flipBit(path, offset))
	return path
}

type harm func(path string, offset int64) error

func remove(path string, _ int64) error { return os.Remove(path) }

func TestDamageThatPeersCannotMendStopsANodeFromStarting(t *testing.T) {
	cluster := startWithBacklog(t)
	node := cluster.Followers()[0]
	c := connect(t, node)
	c.Declare("latest", nil)
	c.Send("latest", "<the last body>", "<and one more>")
	c.Send("latest", "<and another>")
	node.Kill()

	for _, place := range []struct {
		pattern, text string
		harm          harm
	}{
		{snapshotOf(t, node), "backlog", flipBit},
		{snapshotOf(t, node), "backlog", os.Truncate},
		{segments(node), "<the last body>", os.Truncate},
	} {
		path, offset := locate(t, place.pattern, place.text)
		whole, err := os.ReadFile(path)
		must(t, err)
		must(t, place.harm(path, offset))
		node.Start()
		exitsNaming(t, node, path)
		must(t, os.WriteFile(path, whole, 0o600))
	}
	rebuild(t, node)
}

func TestDamageFoundAtStartIsMended(t *testing.T) {
	cluster := startWithBacklog(t)
	node := cluster.Followers()[0]
	c := connect(t, node)
	c.Declare("latest", nil)
	c.Send("latest", "<the last body>")
	for _, place := range []struct {
		text string
		harm harm
	}{{"<the last body>", flipBit}, {"<body 20>", os.Truncate}, {"<body 5>", remove}} {
		node.Kill()
		path, offset := locate(t, filepath.Join(node.DataDir, "*.*"), place.text)
		must(t, place.harm(path, offset))
		node.Restart()
		awaitMending(t, node, path)
	}
	hasBacklog(t, node)
	connect(t, node).Holds("latest", "<the last body>")
}

func TestALoneNodeDeliversNoDamagedBody(t *testing.T) {
	cluster := newRigged(t, 1)
	cluster.Start()
	node := cluster.Nodes[0]
	c := connect(t, node)
	c.Declare("backlog", nil)
	c.Send("backlog", backlog...)
	path := spoil(t, node, 20)
	deliveries, err := c.Consume("backlog", "", false, false, false, true, nil)
	must(t, err)
	if good := goodBodies(t, deliveries); good > 20 {
		t.Fatalf("%d messages were delivered", good)
	}
	exitsNaming(t, node, path)
}

func TestADamagedBodyIsNotSpread(t *testing.T) {
	cluster := startWithBacklog(t)
	leader := cluster.Leader()
	path := spoil(t, leader, 20)
	newcomer := cluster.Add()
	newcomer.Start()
	newcomer.WaitReady()
	hasBacklog(t, newcomer)
	awaitMending(t, leader, path)
	must(t, differs(metric(t, newcomer, mendings), 0))
}

func TestDamageToDifferentBodiesOnAllNodesLosesNothing(t *testing.T) {
	cluster := startWithBacklog(t)
	var paths []string
	for i, node := range cluster.Nodes {
		paths = append(paths, spoil(t, node, 20+2*i))
	}
	for i, node := range cluster.Nodes {
		hasBacklog(t, node)
		awaitMending(t, node, paths[i])
	}
}

func TestAllNodesMayStartDamaged(t *testing.T) {
	cluster := startWithBacklog(t)
	c := connect(t, cluster.Leader())
	c.Declare("latest", nil)
	latest := []string{"<latest 0>", "<latest 1>", "<latest 2>"}
	for _, body := range latest {
		c.Send("latest", body)
	}
	for _, node := range cluster.Nodes {
		node.WaitMetric("rabbitmq_queue_messages_ready", float64(len(backlog)+len(latest)))
	}
	cluster.Kill()
	var paths [3][2]string
	for i, node := range cluster.Nodes {
		// Without the end of its log, none can start Raft.
		tail, offset := locate(t, segments(node), latest[i])
		must(t, flipBit(tail, offset))
		paths[i] = [2]string{tail, spoil(t, node, 20+2*i)}
	}
	cluster.Start()
	for i, node := range cluster.Nodes {
		hasBacklog(t, node)
		awaitMending(t, node, paths[i][0])
		awaitMending(t, node, paths[i][1])
	}
	connect(t, cluster.Leader()).Holds("latest", latest...)
}

func TestWipingEveryNodeInTurnLosesNothing(t *testing.T) {
	cluster := startWithBacklog(t)
	leader := cluster.Leader()
	for _, node := range append([]*harness.Node{leader}, traffic.Others(cluster, leader)...) {
		node.Wipe()
		node.Restart()
		node.WaitLogged("has caught up")
		awaitMembers(t, cluster.Nodes...)
	}
	for _, node := range cluster.Nodes {
		hasBacklog(t, node)
	}
}
