package cluster

import (
	"fmt"
	"testing"
)

// BenchmarkCommit times proposals until the proposing node has applied them.
func BenchmarkCommit(b *testing.B) {
	for _, c := range []struct {
		nodes        int
		via          string
		size, window int
	}{
		{1, "leader", 100, 1},
		{3, "leader", 100, 1},
		{3, "follower", 100, 1},
		{5, "follower", 100, 1},
		{1, "leader", 512 << 10, 2},
		{3, "leader", 512 << 10, 2},
		{3, "follower", 512 << 10, 2},
	} {
		b.Run(fmt.Sprintf("%d-nodes/%s/%dB", c.nodes, c.via, c.size), func(b *testing.B) {
			n, followers := startRig(b, c.nodes).settle()
			if c.via == "follower" {
				n = followers[0]
			}
			n.write(load{count: 1, op: opPass})
			b.SetBytes(int64(c.size))
			b.ReportAllocs()
			b.ResetTimer()
			n.write(load{count: b.N, size: c.size, window: c.window, op: opPass})
			b.StopTimer()
		})
	}
}

// BenchmarkFailover times the gap from the leader's death to the next commit.
func BenchmarkFailover(b *testing.B) {
	r := startRig(b, 3)
	for b.Loop() {
		b.StopTimer()
		leader, followers := r.settle()
		leader.write(load{count: 1})
		r.agree(1)
		b.StartTimer()
		leader.cancel(nil)
		leader.listener.Close()
		leader.mesh.Close()
		followers[0].write(load{count: 1})
		b.StopTimer()
		leader.restart()
		b.StartTimer()
	}
}
