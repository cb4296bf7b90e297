package replica

import (
	"context"
	"errors"
	"io"
	"time"

	"warren/cluster"
	"warren/fsm"
)

var errNoRoomToRehearse = errors.New("this node started without a majority, and has no room for the second copy of its state " +
	"that reading its log then takes: restart it with a higher --memory-limit, or run 'warren cluster recover' on a copy of its stopped data directory")

// understudy is a spare machine, whose effects reach nobody.
type understudy struct{ applier }

func (r *Replica) newUnderstudy() understudy {
	return understudy{applier{&Replica{group: r.group, machine: fsm.New(bodies{r.group})}}}
}

func (u understudy) Apply(entry cluster.Entry) error {
	_, err := u.applyProposals(entry)
	return err
}

func (u understudy) Restore(src io.Reader) error { return u.replaceMachine(src) }

// checkRoom fails if an understudy's state has outgrown the memory.
func (r *Replica) checkRoom() error {
	if r.config.Monitor.Usage().OutOfMemory {
		return errNoRoomToRehearse
	}
	return nil
}

// until returns a context that ends once check fails.
func until(ctx context.Context, check func() error) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for {
			if err := check(); err != nil {
				cancel(err)
			}
			select {
			case <-time.After(openInterval):
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, cancel
}

// BackupLocal writes a backup of what this node has, with or without a majority.
func (r *Replica) BackupLocal(ctx context.Context, w io.Writer) error {
	if !r.group.Unapplied() {
		return r.group.BackupApplied(ctx, w)
	}
	ctx, cancel := until(ctx, r.checkRoom)
	defer cancel(nil)
	return r.group.BackupRehearsal(ctx, w, r.newUnderstudy())
}

// recallUsers lets operators log in to a node that has started without a majority, as the
// users that its log ends with. The first entry that is applied puts the machine's own back.
func (r *Replica) recallUsers(ctx context.Context) {
	if r.AwaitStart(ctx); !r.group.Unapplied() {
		return
	}
	ctx, cancel := until(ctx, func() error {
		if !r.group.Unapplied() {
			return context.Canceled
		}
		return r.checkRoom()
	})
	defer cancel(nil)
	spare := r.newUnderstudy()
	err := r.group.Rehearse(ctx, spare)
	r.mu.Lock() // So that Apply, which takes it before it publishes, has the last word.
	defer r.mu.Unlock()
	switch {
	case !r.group.Unapplied(), errors.Is(err, context.Canceled):
	case err != nil:
		r.config.Logger.Warn("until it has a majority, this node knows only the users of its last snapshot", "reason", err)
	case spare.machine.Founded():
		r.access.Store(spare.machine.Access())
	}
}
