package cluster

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
)

// farBehind returns a stopped follower that lacks some thirty packs of bodies.
func farBehind(t *testing.T) (leader, other, behind *node) {
	r := startRig(t, 3, smallSizes, narrowWindows)
	leader, followers := r.settle()
	behind, other = followers[0], followers[1]
	behind.stop()
	leader.write(load{count: 160, size: 50_000, window: 4})
	for _, n := range []*node{leader, other} {
		must(t, n.catchUp(deadline(t)))
		must(t, n.takeSnapshot(deadline(t)))
		n.store.Release(n.raft.LastIndex())
	}
	return leader, other, behind
}

func (n *node) packs() []string {
	packs, _ := filepath.Glob(filepath.Join(n.cfg.DataDir, "*.pack"))
	return packs
}

// Narrow windows keep the leader from sending it all before the first cut.
func narrowWindows(r *rig) { r.tuning.windowBytes, r.tuning.appendBytes = 64<<10, 128<<10 }

func TestATransferFinishesThoughItsConnectionKeepsBreaking(t *testing.T) {
	leader, _, behind := farBehind(t)
	var cuts atomic.Int64
	link := leader.mesh.Link(leader.view(behind).ID)
	behind.beforeSync.Store(new(func() error {
		if n := cuts.Load(); int64(len(behind.packs())) >= 4*(n+1) && cuts.CompareAndSwap(n, n+1) {
			link.Reset()
		}
		return nil
	}))
	behind.start()
	eventually(t, "a pack has arrived", func() bool { return len(behind.packs()) > 0 })
	first := behind.packs()[0]
	behind.rig.agree(160)
	if _, err := os.Stat(first); err != nil || cuts.Load() < 5 {
		t.Errorf("after %d cuts, the first pack: %v", cuts.Load(), err)
	}
}

func TestANewLeaderGoesOnWithATransfer(t *testing.T) {
	leader, other, behind := farBehind(t)
	// The other's snapshot is the earlier one, so it has to take a new one.
	leader.write(load{count: 1})
	must(t, leader.takeSnapshot(deadline(t)))
	must(t, other.catchUp(deadline(t)))
	halfway, resume := make(chan struct{}), make(chan struct{})
	var paused atomic.Bool
	behind.beforeSync.Store(new(func() error {
		if len(behind.packs()) >= 10 && !paused.Swap(true) {
			close(halfway)
			<-resume
		}
		return nil
	}))
	behind.start()
	<-halfway
	first := behind.packs()[0]
	leader.stop()
	close(resume)
	behind.rig.settle()
	behind.rig.agree(161)
	if _, err := os.Stat(first); err != nil {
		t.Errorf("the first pack: %v", err)
	}
}
