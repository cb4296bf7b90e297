// Package faults_test does to real nodes what machines, networks, operators and clients do to
// them, and checks that nothing is lost. The cases that need gigabytes or minutes have the build
// tag "large".
package faults_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"warren/test/harness"
	"warren/test/traffic"
)

var (
	must    = traffic.Must
	connect = traffic.Connect
)

// Most cases wait for a node's timers, so more run at once than there may be cores. A flag still wins.
func TestMain(m *testing.M) {
	harness.Main(m, func(t harness.T) {
		if err := flag.Set("test.parallel", "6"); err != nil {
			t.Fatalf("%v", err)
		}
	})
}

func start(t *testing.T, size int, args ...string) *harness.Cluster {
	t.Parallel()
	return harness.Start(t, harness.Config{Size: size, Args: args})
}

// next waits for a value on a channel.
func next[V any](t *testing.T, what string, values <-chan V) (v V) {
	t.Helper()
	select {
	case v = <-values:
	case <-time.After(harness.Patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return v
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

// warren runs a command that must succeed.
func warren(t *testing.T, args ...string) {
	t.Helper()
	if p := harness.Spawn(t, harness.Command{Args: args}); p.Wait() != 0 {
		t.Fatalf("%s failed:\n%s", p, p.Output())
	}
}

func metric(t *testing.T, node *harness.Node, name string) float64 {
	t.Helper()
	value, err := node.Metric(name)
	must(t, err)
	return value
}

func term(t *testing.T, node *harness.Node) float64 { return metric(t, node, "warren_elections_total") }

func differs[V comparable](got, want V) error {
	if got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

// awaitMembers waits until the first node sees exactly these as members, all alive and voting.
func awaitMembers(t *testing.T, nodes ...*harness.Node) {
	t.Helper()
	var want []string
	for _, n := range nodes {
		want = append(want, n.Name+" true alive")
	}
	slices.Sort(want)
	harness.Eventually(t, "the members to settle", func() error {
		var status struct {
			Nodes []struct {
				Name, Health string
				Voter        bool
			}
		}
		if err := nodes[0].GetJSON("/api/cluster", &status); err != nil {
			return err
		}
		var got []string
		for _, m := range status.Nodes {
			got = append(got, fmt.Sprint(m.Name, " ", m.Voter, " ", m.Health))
		}
		slices.Sort(got)
		return differs(fmt.Sprint(got), fmt.Sprint(want))
	})
}
