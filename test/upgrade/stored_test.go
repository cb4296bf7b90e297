//go:build upgrade

package upgrade

import (
	"strings"
	"testing"

	"warren/test/harness"
)

// stockDirectory leaves one stock in a node's snapshot, and another only in its log.
func stockDirectory(t *testing.T, node *harness.Node, name string) []*stock {
	inSnapshot := newStock(t, node, name+"-snapshot")
	backUp(t, node)
	return []*stock{inSnapshot, newStock(t, node, name+"-log")}
}

// The node runs alone, so no peer can make up for what its directory has lost.
func TestADirectoryGoesForwardBackAndForward(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*testing.T, *harness.Node){
		"stopped": stop,
		"killed":  func(_ *testing.T, node *harness.Node) { node.Kill() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := found(t, released)
			node := cluster.Nodes[0]
			var stocks []*stock
			for _, step := range []struct {
				name string
				next build
			}{{"old", holding}, {"held", released}, {"back", current}} {
				stocks = append(stocks, stockDirectory(t, node, step.name)...)
				end(t, node)
				step.next.restart(node)
				whole(t, node, stocks...)
			}
			risesToSecondFormat(cluster)
			backUp(t, node)
			end(t, node)
			node.Restart()
			whole(t, node, stocks...)
		})
	}
}

func TestABackupOpensInTheOtherBuild(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ from, to build }{
		"forward": {released, current},
		"back":    {holding, released},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source := found(t, test.from).Nodes[0]
			stocks := stockDirectory(t, source, "saved")
			file := backUp(t, source)

			target := prepare(t, test.to, test.to)
			test.to.run(t, "restore", file, "--data-dir", target.Nodes[0].DataDir)
			target.Start()
			for _, node := range target.Nodes {
				whole(t, node, stocks...)
			}
		})
	}
}

func TestTheReleaseStopsAtARisenDirectoryAndLeavesItWhole(t *testing.T) {
	t.Parallel()
	cluster := found(t, released)
	node := cluster.Nodes[0]
	stocks := stockDirectory(t, node, "old")
	current.restart(node)
	risesToSecondFormat(cluster)

	for _, where := range []string{"log", "snapshot"} {
		if where == "snapshot" {
			backUp(t, node)
		}
		stocks = append(stocks, newStock(t, node, "risen-in-"+where))
		stop(t, node)
		releaseStops(t, node)
		current.restart(node)
		whole(t, node, stocks...)
	}
}

func TestTheReleaseStopsAtARisenBackupAndAtItsSnapshot(t *testing.T) {
	t.Parallel()
	source := found(t, current).Nodes[0]
	saved := newStock(t, source, "saved")
	target := prepare(t, released, released)
	released.run(t, "restore", backUp(t, source), "--data-dir", target.Nodes[0].DataDir)

	// The second node is sent a snapshot, since the first has no log from before its backup.
	for _, node := range target.Nodes {
		releaseStops(t, node)
		current.restart(node)
		whole(t, node, saved)
	}
}

// releaseStops expects the release to serve nobody, and to blame the version and not the data.
func releaseStops(t *testing.T, node *harness.Node) {
	t.Helper()
	released.install(node)
	node.Start()
	code, said := node.Wait(), node.Output()
	if code != 1 || !strings.Contains(said, "newer version of Warren") || strings.Contains(said, "rebuild") || strings.Contains(said, "ready for clients") {
		t.Fatalf("the release ended with exit code %d after:\n%s", code, said)
	}
}
