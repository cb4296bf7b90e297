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

func TestDamageStopsANodeFromStarting(t *testing.T) {
	cluster := startWithBacklog(t)
	node := cluster.Followers()[0]
	c := connect(t, node)
	c.Declare("latest", nil)
	c.Send("latest", "<the last body>")
	node.Kill()

	for _, place := range []struct {
		pattern, text string
		harm          func(path string, offset int64) error
	}{
		{snapshotOf(t, node), "backlog", flipBit},
		{snapshotOf(t, node), "backlog", os.Truncate},
		{segments(node), "<the last body>", flipBit},
		{segments(node), "<the last body>", os.Truncate},
		{segments(node), "<body 20>", os.Truncate},
		{segments(node), "<body 20>", func(path string, _ int64) error { return os.Remove(path) }},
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

func TestADamagedBodyIsNotDelivered(t *testing.T) {
	node := startWithBacklog(t).Followers()[0]
	c := connect(t, node)
	path, offset := locate(t, segments(node), "<body 20>")
	must(t, flipBit(path, offset))
	deliveries, err := c.Consume("backlog", "", false, false, false, true, nil)
	must(t, err)
	if good := goodBodies(t, deliveries); good > 20 {
		t.Fatalf("%d messages were delivered", good)
	}
	exitsNaming(t, node, path)
	rebuild(t, node)
}

func TestADamagedBodyIsNotSpread(t *testing.T) {
	cluster := startWithBacklog(t)
	leader := cluster.Leader()
	path, offset := locate(t, segments(leader), "<body 20>")
	must(t, flipBit(path, offset))
	newcomer := cluster.Add()
	newcomer.Start()
	exitsNaming(t, leader, path)
	newcomer.WaitReady()
	hasBacklog(t, newcomer)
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
