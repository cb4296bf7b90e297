package faults_test

import (
	_ "embed"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"warren/test/chaos/network"
	"warren/test/harness"
)

var (
	//go:embed testdata/cluster_rig.go
	clusterRig string
	//go:embed testdata/resources_rig.go
	resourcesRig string
)

// rigged returns a build whose sizes are small, and whose routes, clock and disk a test can set.
// Its logic is the product's.
func rigged(t *testing.T) string {
	return harness.PatchedBinary(t, "rigged",
		harness.Patch{File: "cluster/rig.go", New: clusterRig},
		harness.Patch{File: "cluster/group.go", Old: "g := newGroup(cfg, tuning)", New: "rig(&tuning, &options); g := newGroup(cfg, tuning)"},
		harness.Patch{File: "node/resources/rig.go", New: resourcesRig},
		harness.Patch{File: "node/resources/resources.go", Old: "disk.Usage(m.dataDir)", New: "riggedDisk(m.dataDir); var _ *disk.UsageStat"},
	)
}

// newRigged prepares a cluster of the rigged build, and starts nothing.
func newRigged(t *testing.T, size int) *harness.Cluster {
	t.Parallel()
	return harness.New(t, harness.Config{Size: size, Binary: rigged(t)})
}

func needsUnix(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs signals or a shell")
	}
}

// behindProxies makes all traffic between the nodes pass through a network that can be cut.
func behindProxies(t *testing.T, nodes []*harness.Node) *network.Network {
	hosts := make([]network.Host, len(nodes))
	for i, n := range nodes {
		hosts[i] = network.Host{Real: harness.FreeAddr(t), Advertised: n.ClusterAddr}
		routes := "RIG_ROUTES="
		for _, peer := range nodes {
			proxy := ""
			if peer != n {
				proxy = harness.FreeAddr(t)
				routes += " " + peer.ClusterAddr + " " + proxy
			}
			hosts[i].Routes = append(hosts[i].Routes, proxy)
		}
		n.Env = append(n.Env, routes)
		n.Args = append(n.Args, "--cluster-addr", hosts[i].Real, "--advertise-addr", n.ClusterAddr)
	}
	links, err := network.New(hosts)
	must(t, err)
	t.Cleanup(links.Close)
	for i := range nodes {
		must(t, links.Up(i))
	}
	return links
}

// launchThrough has a node started by a shell script, in which "$@" is its command.
func launchThrough(t *testing.T, node *harness.Node, lines ...string) {
	needsUnix(t)
	script := filepath.Join(t.TempDir(), "launch")
	text := "#!/bin/sh -e\nset -- '" + node.Binary + "' \"$@\"\n" + strings.Join(lines, "\n") + "\n"
	// A file that this process had open for writing while it forked could be too busy to run.
	harness.Run(t, harness.Command{Binary: "sh", Args: []string{"-c", `cat > "$0"`, script}, Stdin: text})
	must(t, os.Chmod(script, 0o700))
	node.Binary = script
}
