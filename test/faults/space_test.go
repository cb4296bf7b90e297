//go:build linux

package faults_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	wire "warren/amqpwire"
	"warren/test/harness"
)

// smallDisk is the root of a real file system, which lasts as long as the test.
type smallDisk string

// onSmallDisk moves a node to a tmpfs. A process holds that in a mount namespace of its own, and
// the node and the test reach it through that process's root.
func onSmallDisk(t *testing.T, node *harness.Node, size string) smallDisk {
	dir := t.TempDir()
	mount := func(then string) []string {
		return []string{"--map-root-user", "--mount", "sh", "-ec", `mount -t tmpfs -o size=` + size + ` disk "$0"; ` + then, dir}
	}
	if output, err := exec.CommandContext(t.Context(), "unshare", mount("true")...).CombinedOutput(); err != nil {
		t.Skipf("cannot mount a file system in a namespace: %v: %s", err, output)
	}
	holder := harness.Spawn(t, harness.Command{Binary: "unshare", Args: mount(`mkdir "$0/data"; exec sleep 3600`)})
	root := fmt.Sprintf("/proc/%d/root%s", holder.PID(), dir)
	node.DataDir = filepath.Join(root, "data")
	harness.Eventually(t, "the disk to be mounted", func() error {
		_, err := os.Stat(node.DataDir)
		return err
	})
	return smallDisk(root)
}

// fill takes every free byte, as another program might.
func (d smallDisk) fill(t *testing.T) {
	f, err := os.CreateTemp(string(d), "filler")
	must(t, err)
	for block := make([]byte, 1<<20); err == nil; {
		_, err = f.Write(block)
	}
	must(t, f.Close())
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
}

func awaitReserve(t *testing.T, node *harness.Node) {
	t.Helper()
	harness.Eventually(t, "the reserve to be whole", func() error {
		info, err := os.Stat(filepath.Join(node.DataDir, "reserve"))
		if err != nil {
			return err
		}
		return differs(info.Size() >= 16<<20, true)
	})
}

var megabyte = strings.Repeat(".", 1_000_000)

func drain(t *testing.T, node *harness.Node, queue string, count int, body string) {
	t.Helper()
	consumer := connect(t, node)
	deliveries := consumer.Subscribe(queue)
	for range count {
		must(t, consumer.Receive(deliveries, body, false).Ack(false))
	}
}

func TestTheAlarmOfASmallDiskEndsOnceTheQueuesAreEmpty(t *testing.T) {
	t.Parallel()
	cluster := harness.New(t, harness.Config{Size: 3, Args: []string{"--disk-free-limit=50MiB"}})
	small := cluster.Nodes[2]
	onSmallDisk(t, small, "130m")
	cluster.Start()
	fill(t, small, "large", 55, []byte(megabyte))
	connect(t, small).Declare("small", nil)
	// The rest comes slowly enough for the alarm to be raised before the disk is full.
	publisher := logIn(t, cluster.Nodes[0])
	sent, reason := publishUntilBlocked(publisher, message("small", []byte(megabyte[:20_000])))
	contains(t, reason, "disk")
	drain(t, cluster.Nodes[1], "large", 55, megabyte)
	drain(t, cluster.Nodes[1], "small", sent, megabyte[:20_000])
	publisher.await(wire.ConnectionUnblockedID)
	harness.Eventually(t, "all the space to be free", func() error {
		return differs(metric(t, small, "warren_disk_used_bytes") < 2<<20, true)
	})
}

func TestANodeRunsAndStartsOnAFullDiskAndFreesIt(t *testing.T) {
	t.Parallel()
	cluster := harness.New(t, harness.Config{Args: []string{"--disk-free-limit=30MiB"}})
	node := cluster.Nodes[0]
	disk := onSmallDisk(t, node, "100m")
	cluster.Start()
	fill(t, node, "drained", 20, []byte(megabyte))
	fill(t, node, "deleted", 20, []byte(megabyte))
	awaitReserve(t, node)

	disk.fill(t)
	s := logIn(t, node)
	for i := range 100 { // More than the log has written ahead.
		s.write(method(1, &wire.QueueDeclare{Queue: fmt.Sprint(i), Durable: true, Arguments: wire.Table{"padding": megabyte[:5000]}}))
		s.await(wire.QueueDeclareOkID)
	}
	for range 2 {
		node.Kill()
		disk.fill(t)
		node.Restart()
	}
	node.WaitMetric("warren_publishers_blocked", 1)
	node.WaitMetric("rabbitmq_queues", 102)

	disk.fill(t)
	drain(t, node, "drained", 20, megabyte)
	c := connect(t, node)
	deleted, err := c.QueueDelete("deleted", false, false, false)
	must(t, errors.Join(err, differs(deleted, 20)))
	c.Send("drained", "room again")
	awaitReserve(t, node)
}
