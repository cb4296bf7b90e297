package cluster

import (
	"bytes"
	"testing"
)

func TestBackupFoundsANewCluster(t *testing.T) {
	r := startRig(t, 3)
	leader, followers := r.settle()
	leader.write(load{count: 50, size: 3000, window: 5})
	var backup bytes.Buffer
	must(t, followers[0].Backup(deadline(t), &backup))
	oldID := leader.Status().ClusterID
	for _, n := range r.nodes {
		n.stop()
	}
	wantError(t, Restore(leader.cfg.DataDir, bytes.NewReader(backup.Bytes())), "already holds data")

	r.nodes = nil
	first := r.add()
	first.cfg.BootstrapExpect = 3
	wantError(t, Restore(first.cfg.DataDir, bytes.NewReader(backup.Bytes()[:backup.Len()-100])), "reading the backup")
	wantError(t, first.tryStart(), "a restore that failed or was interrupted", "run 'warren restore' again")
	must(t, Restore(first.cfg.DataDir, &backup))
	first.start()
	r.add().start()
	r.add().start()
	r.settle()
	r.nodes[2].write(load{count: 1})
	r.agree(51)
	if first.Status().ClusterID == oldID {
		t.Error("the new cluster has the old one's ID")
	}
}

func TestRecoverFromTheOneSurvivor(t *testing.T) {
	r := startRig(t, 3)
	survivor, lost := r.nodes[0], r.nodes[1]
	survivor.write(load{count: 20, size: 100})
	wantError(t, Recover(survivor.cfg.DataDir), "in use")
	for _, n := range r.nodes {
		n.stop()
	}
	wantError(t, Recover(t.TempDir()), "nothing to recover")
	must(t, Recover(survivor.cfg.DataDir))
	survivor.start()
	survivor.write(load{count: 1})

	lost.start()
	eventually(t, "a former member is kept out", lost.logged("another cluster"))
	lost.stop()
	must(t, Rebuild(lost.cfg.DataDir))
	lost.start()
	r.settle()
	r.agree(21)
}
