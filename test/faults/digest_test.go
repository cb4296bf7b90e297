package faults_test

import (
	_ "embed"
	"fmt"
	"net/http"
	"os"
	"testing"

	"warren/test/harness"
	"warren/test/traffic"
)

//go:embed testdata/fsm_sabotage.go
var fsmSabotage string

const (
	comparedMetric  = "warren_digests_compared_total"
	differingMetric = "warren_differing_replicas"
	appliedMetric   = "warren_applied_entries_total"
	agreementCheck  = "/api/health/checks/replicas-agree"
)

// startComparing starts nodes that compare small excerpts in quick succession, take snapshots
// early, and can be told to corrupt their state. It returns a client that has left them some.
func startComparing(t *testing.T, size int) (*harness.Cluster, *traffic.Client) {
	t.Parallel()
	cluster := harness.New(t, harness.Config{Size: size, Binary: harness.PatchedBinary(t, "comparing",
		harness.Patch{File: "cluster/rig.go", New: clusterRig},
		harness.Patch{File: "cluster/group.go", Old: "g := newGroup(cfg, tuning)", New: "rig(&tuning, &options); g := newGroup(cfg, tuning)"},
		harness.Patch{File: "node/replica/compare.go", Old: "5 * time.Second, 250", New: "20 * time.Millisecond, 1"},
		harness.Patch{File: "node/replica/sweep.go", Old: "1 << 18", New: "1 << 9"},
		harness.Patch{File: "fsm/sabotage.go", New: fsmSabotage},
		harness.Patch{File: "fsm/digest.go", Old: "if m.features.Digests {", New: "if m.sabotage(); m.features.Digests {"},
	)})
	for _, n := range cluster.Nodes {
		n.Env = append(n.Env, "RIG_SABOTAGE="+sabotageFile(n))
	}
	cluster.Start()
	c := connect(t, cluster.Nodes[0])
	c.Declare("kept", nil)
	c.Send("kept", "first", "second")
	cluster.Nodes[0].Call("POST", "/api/bindings/%2F/e/amq.direct/q/kept", `{"routing_key": "key"}`)
	return cluster, c
}

func sabotageFile(n *harness.Node) string { return n.DataDir + ".sabotage" }

// corrupt takes effect at the next comparison, which any request brings about.
func corrupt(t *testing.T, node *harness.Node, way string) {
	node.Call("GET", "/api/overview", "") // It waits until the node has what is to be corrupted.
	must(t, os.WriteFile(sabotageFile(node), []byte(way), 0o600))
	_, _, _ = node.Request("GET", "/api/overview", "") // The node may stop before it answers.
}

// awaitComparisons waits for more than a sweep's worth of digests, and stirs the cluster to get them.
func awaitComparisons(t *testing.T, node *harness.Node) {
	t.Helper()
	goal := metric(t, node, comparedMetric) + 30
	harness.Eventually(t, "comparisons on "+node.Name, func() error {
		node.Call("GET", "/api/overview", "")
		return differs(min(metric(t, node, comparedMetric), goal), goal)
	})
}

func status(t *testing.T, node *harness.Node) string {
	return harness.Run(t, harness.Command{Args: []string{"status", "--url", "http://guest:guest@" + node.HTTPAddr}}).Stdout()
}

func TestAnOutvotedNodeStopsUntilItIsRebuilt(t *testing.T) {
	for i, way := range []string{"counter", "queue", "message", "binding", "channel"} {
		t.Run(way, func(t *testing.T) {
			cluster, _ := startComparing(t, 3)
			victim := cluster.Leader()
			if i%2 == 1 {
				victim = cluster.Followers()[0]
			}
			others := traffic.Others(cluster, victim)
			corrupt(t, victim, way)
			for range 2 {
				must(t, differs(victim.Wait(), 1))
				contains(t, victim.Output(), "differs from that of a majority", others[0].Name+" and "+others[1].Name,
					"warren cluster rebuild --data-dir "+victim.DataDir)
				victim.Start()
			}
			victim.Wait()

			warren(t, "cluster", "rebuild", "--data-dir", victim.DataDir, "--yes")
			victim.Restart()
			awaitComparisons(t, victim)
			for _, n := range cluster.Nodes {
				n.WaitMetric(differingMetric, 0)
			}
			connect(t, victim).Holds("kept", "first", "second")
		})
	}
}

// awaitAlert also shows that the node outlives the finding.
func awaitAlert(t *testing.T, node *harness.Node, differing float64) {
	t.Helper()
	node.WaitMetric(differingMetric, differing)
	awaitComparisons(t, node)
	node.WaitLogged("a member's state differs")
	code, _, err := node.Request("GET", agreementCheck, "")
	must(t, err)
	must(t, differs(code, http.StatusServiceUnavailable))
	must(t, node.Ready())
}

func TestTwoThatDifferRaiseAnAlertUntilTheThirdDecides(t *testing.T) {
	cluster, _ := startComparing(t, 3)
	sound, victim, absent := cluster.Nodes[0], cluster.Nodes[1], cluster.Nodes[2]
	absent.Kill()
	cluster.Leader()
	corrupt(t, victim, "message")
	awaitAlert(t, sound, 1)
	awaitAlert(t, victim, 1)
	contains(t, status(t, sound), "running, differs from n2", "running, differs from n1")

	absent.Start()
	must(t, differs(victim.Wait(), 1))
	absent.WaitReady()
	connect(t, absent).Holds("kept", "first", "second")
}

func TestThreeDigestsStopNobody(t *testing.T) {
	cluster, _ := startComparing(t, 3)
	// A counter is in every excerpt. Two nodes get theirs wrong while the third cannot outvote them.
	cluster.Nodes[2].Kill()
	cluster.Leader()
	corrupt(t, cluster.Nodes[0], "counter")
	cluster.Nodes[0].WaitMetric(differingMetric, 1)
	corrupt(t, cluster.Nodes[1], "another counter")
	awaitComparisons(t, cluster.Nodes[1])
	cluster.Start()
	for _, n := range cluster.Nodes {
		awaitAlert(t, n, 2)
	}
}

func TestTwoNodesThatDifferStopNeitherAndCanAgreeAgain(t *testing.T) {
	cluster, _ := startComparing(t, 2)
	corrupt(t, cluster.Nodes[1], "message")
	for _, n := range cluster.Nodes {
		awaitAlert(t, n, 1)
	}
	cluster.Nodes[0].Call("DELETE", "/api/queues/%2F/kept", "")
	for _, n := range cluster.Nodes {
		n.WaitMetric(differingMetric, 0)
		n.WaitLogged("agrees with this node's again")
		n.Call("GET", agreementCheck, "")
	}
}

func TestSoundReplicasAgreeHoweverTheyGotTheirState(t *testing.T) {
	cluster, c := startComparing(t, 3)
	steady, restarted, lagging := cluster.Nodes[0], cluster.Nodes[1], cluster.Nodes[2]
	stream := traffic.StartStream(t, "load", steady, steady)
	lagging.Kill()
	c.Declare("backlog", nil)
	c.Send("backlog", backlog...)
	awaitSnapshot(t, restarted)
	lagging.Restart()
	restarted.Restart()
	for _, n := range cluster.Nodes {
		awaitComparisons(t, n)
	}
	stream.Finish()
	for _, n := range cluster.Nodes {
		must(t, differs(metric(t, n, differingMetric), 0))
	}

	// Rounds that did not end would leave no gap between entries as long as this many scrapes.
	var last float64
	var still int
	harness.Eventually(t, "the log to stand still", func() error {
		if applied := metric(t, steady, appliedMetric); applied != last {
			last, still = applied, 0
		}
		if still++; still < 50 {
			return fmt.Errorf("it has reached entry %v", last)
		}
		return nil
	})
}
