//go:build upgrade

package upgrade

import (
	"testing"

	"warren/test/traffic"
)

func TestOneMemberKeepsTheFormatEvenWhileItIsDown(t *testing.T) {
	t.Parallel()
	for name, b := range map[string]build{"the release": released, "--hold-format": holding} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := found(t, current, current, b)
			keeper := cluster.Nodes[2]
			staysAtFirstFormat(t, cluster)

			keeper.Kill()
			awaitAbsence(cluster, keeper)
			staysAtFirstFormat(t, cluster)

			// These processes never hear from it.
			others := traffic.Others(cluster, keeper)
			cluster.Kill()
			for _, node := range others {
				node.Start()
			}
			for _, node := range others {
				node.WaitReady()
			}
			staysAtFirstFormat(t, cluster)

			kept := newStock(t, others[0], "kept")
			cluster.Kill()
			for _, node := range cluster.Nodes {
				released.install(node)
			}
			cluster.Start()
			for _, node := range cluster.Nodes {
				whole(t, node, kept)
			}
		})
	}
}

func TestANewBuildFoundsAtTheFirstFormatAmongOldOnes(t *testing.T) {
	t.Parallel()
	staysAtFirstFormat(t, found(t, current, released, released))
}

func TestTheReleaseStopsInARisenCluster(t *testing.T) {
	t.Parallel()
	cluster := found(t, current, current, current)
	risesToSecondFormat(cluster)
	kept := newStock(t, cluster.Leader(), "kept")
	member := cluster.Followers()[0]
	traffic.Unnoticed(t, cluster, member, func() {
		stop(t, member)
		releaseStops(t, member)
		current.install(member)
	})
	whole(t, member, kept)

	newcomer := cluster.Add()
	releaseStops(t, newcomer)
	current.restart(newcomer)
	whole(t, newcomer, kept)
}
