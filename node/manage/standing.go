package manage

import (
	"context"
	"io"

	"warren/cluster"
)

// Standing is how current this node's knowledge of the cluster is, and who belongs to another.
type Standing struct {
	cluster.Status
	Nodes []Member
}

// Standing describes the cluster without asking any node. Only a monitor is told addresses.
func (a *Actor) Standing() Standing {
	status := a.service.replica.Group().Status()
	if !a.IsMonitor() {
		for i := range status.Members {
			status.Members[i].Addr = ""
		}
		for i := range status.Outsiders {
			status.Outsiders[i].Addr = ""
		}
	}
	return Standing{status, membersOf(status)}
}

// BackupLocal writes what this node has, which needs no majority and may be out of date.
func (a *Actor) BackupLocal(ctx context.Context, w io.Writer) error {
	if err := a.needAdministrator(); err != nil {
		return err
	}
	return a.service.replica.BackupLocal(ctx, w)
}
