//go:build large && linux

package faults_test

import (
	"fmt"
	"sync"
	"testing"

	"warren/test/harness"
)

const bulkyLimit = 256

func startSmall(t *testing.T, size int) *harness.Cluster {
	cluster := harness.Start(t, harness.Config{Size: size, Args: []string{fmt.Sprint("--memory-limit=", bulkyLimit, "MiB")}})
	connect(t, cluster.Nodes[0]).Declare("bulky", nil)
	return cluster
}

// publishBulky sends so many messages of 15 MiB on each of some connections, spread over the nodes.
func publishBulky(t *testing.T, nodes []*harness.Node, connections, each int) {
	one := message("bulky", make([]byte, 15*mib))
	var publishers sync.WaitGroup
	for i := range connections {
		s := logIn(t, nodes[i%len(nodes)])
		publishers.Go(func() {
			for range each {
				s.write(one)
			}
			s.sync()
		})
	}
	publishers.Wait()
}

func TestLargeTwelvePublishersOfBulkyMessagesFitInLittleMemory(t *testing.T) {
	cluster := startSmall(t, 3)
	publishBulky(t, cluster.Nodes, 12, 5)
	peaksBelow(t, cluster, bulkyLimit)
}

func TestLargeLaggardsAndReplaysOfBulkyMessagesFitInLittleMemory(t *testing.T) {
	cluster := startSmall(t, 5)
	frozen, killed := cluster.Followers()[0], cluster.Followers()[1]
	publishBulky(t, cluster.Nodes, 5, 2)
	killed.Kill()
	others := []*harness.Node{cluster.Leader(), cluster.Followers()[1], cluster.Followers()[2]}
	frozen.Freeze()
	publishBulky(t, others, 3, 10)
	frozen.Thaw()
	killed.Start()
	publishBulky(t, others, 3, 5)
	cluster.Start()
	peaksBelow(t, cluster, bulkyLimit)

	cluster.Kill()
	cluster.Start()
	must(t, differs(connect(t, killed).Depth("bulky"), 55))
	peaksBelow(t, cluster, bulkyLimit)
}
