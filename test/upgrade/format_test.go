//go:build upgrade

package upgrade

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"warren/test/harness"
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
			heldBackBy(t, cluster.Nodes[0], keeper)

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
			heldBackBy(t, others[0], keeper)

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

func heldBackBy(t *testing.T, asked, keeper *harness.Node) {
	t.Helper()
	var overview struct {
		Names []string `json:"format_held_back_by"`
	}
	must(t, asked.GetJSON("/api/overview", &overview))
	if !slices.Equal(overview.Names, []string{keeper.Name}) {
		t.Fatalf("%s says that %q hold the format back, not %s", asked.Name, overview.Names, keeper.Name)
	}
}

func TestANewBuildFoundsAtTheFirstFormatAmongOldOnes(t *testing.T) {
	t.Parallel()
	staysAtFirstFormat(t, found(t, current, released, released))
}

func TestANewLimitIsRefusedUntilTheFormatRises(t *testing.T) {
	t.Parallel()
	const limit = "max-messages"
	cluster := found(t, current, current, released)
	asked, old := cluster.Nodes[0], cluster.Nodes[2]
	requests := []struct{ method, path, body string }{
		{"PUT", "/api/vhost-limits/%2F/" + limit, `{"value": 5}`},
		{"POST", "/api/definitions", `{"parameters": [{"component": "vhost-limits", "vhost": "/", "name": "limits", "value": {"` + limit + `": 5}}]}`},
	}
	allHaveIt := func(want bool) {
		t.Helper()
		for _, node := range cluster.Nodes {
			connect(t, node) // It has then applied all that came before.
			if limits := node.Call("GET", "/api/vhost-limits", ""); strings.Contains(limits, limit) != want {
				t.Fatalf("%s has the limits %s", node.Name, limits)
			}
		}
	}
	for _, r := range requests {
		status, reply, err := asked.Request(r.method, r.path, r.body)
		if said := string(reply); status != http.StatusBadRequest || !strings.Contains(said, limit) || !strings.Contains(said, "upgraded") {
			t.Errorf("%s should be refused until the upgrade, but gave %d %s %v", r.path, status, reply, err)
		}
	}
	allHaveIt(false)

	current.restart(old)
	risesToSecondFormat(cluster)
	for _, r := range requests {
		asked.Call(r.method, r.path, r.body)
	}
	allHaveIt(true)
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
