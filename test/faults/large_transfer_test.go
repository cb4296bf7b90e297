//go:build large && linux

package faults_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"warren/test/harness"
)

func TestLargeACatchUpFinishesThoughItIsCutEveryFiveSeconds(t *testing.T) {
	const count, size = 40_000, 100_000
	body := make([]byte, size)
	rand.Read(body)
	cluster := harness.New(t, harness.Config{Size: 3, Binary: rigged(t)})
	for _, n := range cluster.Nodes {
		n.Env = append(n.Env, "RIG_FULL_SIZE=1")
	}
	links := behindProxies(t, cluster.Nodes)
	cluster.Start()
	laggard := cluster.Followers()[0]
	laggard.Kill()
	fill(t, cluster.Leader(), "backlog", count, body)

	leader := slices.Index(cluster.Nodes, cluster.Leader())
	laggard.Start()
	cuts, due := 0, time.Tick(5*time.Second)
	took := within(t, 10*time.Minute, "catching up", func() bool {
		select {
		case <-due:
			links.Sever(leader)
			cuts++
		default:
		}
		return laggard.Ready() == nil
	})
	written := bytesWritten(t, laggard)
	t.Logf("ready after %v and %d cuts, having written %d MB for %d MB of bodies", took, cuts, written/1e6, count*size/int64(1e6))
	if cuts == 0 || written > count*size*11/10 {
		t.Error("there should be a cut, and little should be written twice")
	}
	contains(t, laggard.Output(), "receiving a snapshot")

	deliveries, err := connect(t, laggard).Consume("backlog", "", true, false, false, false, nil)
	must(t, err)
	for i := range count {
		if !bytes.Equal(next(t, "a delivery", deliveries).Body, body) {
			t.Fatalf("message %d has changed", i)
		}
	}
	peaksBelow(t, cluster, 512)
}

func bytesWritten(t *testing.T, node *harness.Node) (written int64) {
	account, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", node.PID()))
	must(t, err)
	_, rest, _ := strings.Cut(string(account), "wchar:")
	_, err = fmt.Sscan(rest, &written)
	must(t, err)
	return written
}
