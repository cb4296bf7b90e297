//go:build large && linux

package faults_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"warren/test/harness"
)

const mib = 1 << 20

// load is warren bench, flat out, which fails if a message is lost, repeated or reordered.
type load struct {
	t *testing.T
	*harness.Process
}

type loadResult struct {
	Consumed int64
	Rate     float64 `json:"consume_rate"`
	Pause    float64 `json:"longest_pause_ms"`
}

func startLoad(t *testing.T, nodes []*harness.Node, size int) load {
	args := []string{"bench", "--json", "--quiet", "--duration=0", "--warmup=0s", "--patience=30s",
		fmt.Sprint("--queues=", len(nodes)), fmt.Sprint("--size=", size)}
	for _, n := range nodes {
		args = append(args, n.URL())
	}
	return load{t, harness.Spawn(t, harness.Command{Args: args})}
}

func (l load) finish() (result loadResult) {
	l.t.Helper()
	l.Signal(syscall.SIGINT)
	if l.Wait() != 0 {
		l.t.Fatalf("the load failed:\n%s", l.Output())
	}
	must(l.t, json.Unmarshal([]byte(l.Stdout()), &result))
	l.t.Logf("load: %d messages, %.0f a second, longest pause %.0f ms", result.Consumed, result.Rate, result.Pause)
	return result
}

// within polls until done, and returns how long that took.
func within(t *testing.T, limit time.Duration, what string, done func() bool) time.Duration {
	t.Helper()
	began := time.Now()
	for !done() {
		if time.Since(began) > limit {
			t.Fatalf("%s took more than %v", what, limit)
		}
		time.Sleep(100 * time.Millisecond)
	}
	return time.Since(began).Round(100 * time.Millisecond)
}

// memory reads a line of the kernel's account: VmRSS is now, and VmHWM is the peak.
func memory(t *testing.T, node *harness.Node, line string) (mebibytes int) {
	t.Helper()
	size, err := node.Memory(line)
	must(t, err)
	return int(size / mib)
}

func peaksBelow(t *testing.T, cluster *harness.Cluster, mebibytes int) {
	t.Helper()
	for _, n := range cluster.Nodes {
		peak := memory(t, n, "VmHWM")
		t.Logf("%s: %d MiB of memory now, and %d at its peak", n.Name, memory(t, n, "VmRSS"), peak)
		if peak >= mebibytes {
			t.Errorf("%s should stay below %d MiB", n.Name, mebibytes)
		}
	}
}

func largestDirectory(t *testing.T, cluster *harness.Cluster) (largest int64) {
	for _, n := range cluster.Nodes {
		files, err := os.ReadDir(n.DataDir)
		must(t, err)
		var size int64
		for _, file := range files {
			if info, err := file.Info(); err == nil { // It may have been deleted since.
				size += info.Size()
			}
		}
		largest = max(largest, size)
	}
	return largest
}

// undisturbed returns a check that there has been no election, and that no epoch has ended.
func undisturbed(t *testing.T, nodes []*harness.Node) (check func()) {
	before := term(t, nodes[0])
	return func() {
		for _, n := range nodes {
			if now := term(t, n); now != before {
				t.Errorf("the term of %s went from %v to %v", n.Name, before, now)
			}
			if strings.Contains(n.Output(), "closing all clients") {
				t.Errorf("an epoch of %s ended", n.Name)
			}
		}
	}
}
