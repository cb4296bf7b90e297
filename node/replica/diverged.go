package replica

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"warren/cluster/storage/disk"
)

// markerPrefix and the node's ID name the file that keeps an outvoted node stopped. A rebuilt
// node has a new ID, and a full disk can cost the file its text but seldom its name.
const markerPrefix = "diverged-"

func (r *Replica) markerName() string { return markerPrefix + r.group.ID() }

// markDiverged returns why the node must stop, and sees to it that it stays stopped.
func (r *Replica) markDiverged(v verdict) error {
	finding := fmt.Sprintf("at log entry %d, on %s, %s agreed on another digest",
		v.index, time.Now().UTC().Format(time.RFC3339), strings.Join(v.outvotedBy, " and "))
	if err := writeDurably(disk.Dir(r.config.DataDir), r.markerName(), finding+"\n"); err != nil {
		return fmt.Errorf("%w (this could not be noted in the directory: %w)", r.errDiverged(finding), err)
	}
	return r.errDiverged(finding)
}

func writeDurably(dir disk.Dir, name, text string) error {
	file, err := dir.Create(name)
	if err != nil {
		return err
	}
	_, err = file.WriteAt([]byte(text), 0)
	return errors.Join(err, file.Sync(), file.Close(), dir.Sync())
}

// refuseIfDiverged also clears away the marker of the node that this one was before a rebuild.
func (r *Replica) refuseIfDiverged() error {
	dir := disk.Dir(r.config.DataDir)
	names, err := dir.List()
	for _, name := range names {
		if name == r.markerName() {
			finding, _ := os.ReadFile(filepath.Join(r.config.DataDir, name)) // The name says enough.
			return r.errDiverged(cmp.Or(strings.TrimSpace(string(finding)), "they agreed on another digest"))
		}
		if strings.HasPrefix(name, markerPrefix) {
			_ = dir.Remove(name) // It does no harm if it stays.
		}
	}
	return err
}

func (r *Replica) errDiverged(finding string) error {
	return fmt.Errorf("this node's state differs from that of a majority of the cluster (%s), so it has stopped and will not start while %s exists; "+
		"keep a copy of the directory for a bug report, then run 'warren cluster rebuild --data-dir %s' and start the node again",
		finding, filepath.Join(r.config.DataDir, r.markerName()), r.config.DataDir)
}
