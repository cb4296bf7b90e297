package replica

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"time"

	"warren/cluster"
	"warren/fsm"
	"warren/fsm/command"
	"warren/fsm/feature"
	"warren/proto/commandpb"
)

const (
	pollInterval = 250 * time.Millisecond
	// openInterval paces the attempts to open an epoch.
	openInterval = 50 * time.Millisecond
	// startTime is longer than a node usually takes from opening its ports to being ready.
	startTime = time.Second
	// A batch is sent again after this long even if the group has seen no reason for doubt.
	resendAfter = 3 * time.Second
	// Without a leader a node is not ready after unreadyAfter, and closes its clients after
	// giveUpAfter. An election takes far less than either.
	unreadyAfter = 3 * time.Second
	giveUpAfter  = 10 * time.Second
)

// ErrNotReady means that the node has no epoch, so that it can change nothing.
var ErrNotReady = errors.New("this node is not ready: it is starting, stopping or cut off from the majority")

// Why a session ends. Clients read these.
var (
	errEpochEnded = errors.New("the cluster lost contact with this node")
	errFellBehind = errors.New("this node fell too far behind the cluster")
	errNoLeader   = errors.New("this node cannot reach a majority of the cluster")
	errDiskHangs  = errors.New("this node's disk does not answer")
	errStopped    = errors.New("this node has stopped")
)

// Session returns the live session, or ErrNotReady.
func (r *Replica) Session() (*Session, error) {
	if s := r.liveSession(); s != nil && s.open.Load() {
		return s, nil
	}
	return nil, ErrNotReady
}

// liveSession returns the session unless it has ended, even if it is not open to clients yet.
func (r *Replica) liveSession() *Session {
	if s := r.session.Load(); s != nil && s.ctx.Err() == nil {
		return s
	}
	return nil
}

// AwaitStart gives a node that is starting a moment to open its first session.
func (r *Replica) AwaitStart(ctx context.Context) {
	select {
	case <-r.started:
	case <-time.After(startTime):
	case <-ctx.Done():
	}
}

// Ready reports whether the node can serve clients and is a voting member, and its disk is well.
func (r *Replica) Ready() bool {
	_, err := r.Session()
	status := r.group.Status()
	return err == nil && status.Voter && time.Since(status.LeaderContact) < unreadyAfter && r.group.Disk().Sickness == ""
}

func (r *Replica) keepEpoch(ctx context.Context) error {
	for {
		session, err := r.openEpoch(ctx)
		if err == nil {
			err = r.admitClients(session)
		}
		if err != nil {
			return err
		}
		r.attend(ctx, session)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		r.config.Logger.Warn("closing all clients", "reason", context.Cause(session.ctx))
		r.standAside(ctx, session.epoch)
	}
}

// standAside waits while the disk hangs, and has the epoch ended meanwhile. The leader may still
// hear from this node, and would leave its consumers their messages.
func (r *Replica) standAside(ctx context.Context, epoch command.Epoch) {
	for ctx.Err() == nil && r.group.Disk().Forsaken {
		r.endEpoch(epoch)
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}

// attend sends the session's batches again whenever they may be lost, until it ends.
func (r *Replica) attend(ctx context.Context, s *Session) {
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	for s.ctx.Err() == nil {
		select {
		case <-r.group.Doubt():
			s.batches.resend(0)
		case <-poll.C:
			s.batches.resend(resendAfter)
			if time.Since(r.group.Status().LeaderContact) > giveUpAfter {
				s.end(errNoLeader)
			} else if r.group.Disk().Forsaken {
				s.end(errDiskHangs)
			}
		case <-ctx.Done():
			s.end(errStopped)
		case <-s.ctx.Done():
		}
	}
}

// openEpoch proposes a new epoch until this node has applied its opening.
func (r *Replica) openEpoch(ctx context.Context) (*Session, error) {
	open := &commandpb.OpenEpoch{
		Epoch:    rand.Uint64() | 1, // Zero addresses nobody.
		NodeId:   r.group.ID(),
		NodeName: r.config.NodeName,
	}
	r.candidate.Store(open.Epoch)
	for {
		var session *Session
		var founded bool
		r.View(func(m *fsm.Machine) {
			open.Openings, founded = m.Openings(), m.Founded()
			open.MaxVersion = r.maxVersion(m.Features().Version)
			if _, live := m.Epoch(command.Epoch(open.Epoch)); live {
				// Stored under the lock, so that Apply cannot miss the end of this epoch.
				session = newSession(command.Epoch(open.Epoch), r.config.Allowance, r.version.Load, r.group.Propose, r.config.Committed)
				r.session.Store(session)
			}
		})
		if session != nil {
			return session, nil
		}
		proposed, err := r.proposeOpening(ctx, open, founded)
		if err != nil {
			return nil, err
		}
		wait := openInterval
		if proposed {
			wait = time.Second
		}
		select {
		case <-r.epochOpened:
		case <-r.group.Doubt():
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (r *Replica) proposeOpening(ctx context.Context, open *commandpb.OpenEpoch, founded bool) (proposed bool, err error) {
	status := r.group.Status()
	if status.Leader == "" {
		return false, nil
	}
	if r.session.Load() == nil {
		served, certain := r.anyPeerServed(ctx, status)
		if !served && (!certain || !status.Leading) {
			return false, nil // A cold start is the leader's to declare.
		}
		open.ColdStart = !served
	}
	open.Founding = nil
	if !founded && open.ColdStart {
		if open.Founding, err = r.founding(ctx, status.Members); open.Founding == nil {
			return false, err
		}
	}
	format := max(r.version.Load(), open.Founding.GetVersion())
	return true, r.propose(format, &commandpb.Control{Kind: &commandpb.Control_OpenEpoch{OpenEpoch: open}})
}

// founding describes a new cluster, at the highest version that all its founders allow. It returns
// nil while that is not known.
func (r *Replica) founding(ctx context.Context, founders []cluster.Member) (*commandpb.Founding, error) {
	version := r.askVersion(ctx, founders)
	if version == 0 {
		return nil, nil
	}
	founding, err := r.config.Founding()
	if err != nil {
		return nil, err
	}
	if version > feature.Oldest { // The first release has no such field.
		founding.Version = version
	}
	return founding, nil
}

func (r *Replica) propose(format uint32, control *commandpb.Control) error {
	proposal, err := command.EncodeControl(format, control)
	if err == nil {
		r.group.Propose(proposal)
	}
	return err
}

const servedTopic = "served"

// answerServed says whether this process has had an epoch, and which one it is opening: the
// asker may have applied that opening first.
func (r *Replica) answerServed([]byte) []byte {
	answer := binary.LittleEndian.AppendUint64(nil, r.candidate.Load())
	if r.session.Load() != nil {
		return append(answer, 1)
	}
	return append(answer, 0)
}

// anyPeerServed reports whether another member's process has served clients. If none has, the
// answer is certain only when all that are alive have said so.
func (r *Replica) anyPeerServed(ctx context.Context, status cluster.Status) (served, certain bool) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	type finding struct{ served, certain bool }
	findings := make(chan finding, len(status.Members))
	for _, member := range status.Members {
		go func() {
			answer, err := r.Ask(ctx, member.ID, servedTopic, nil)
			if err != nil || len(answer) < 9 {
				findings <- finding{certain: member.Health != cluster.Alive}
				return
			}
			var live bool
			r.View(func(m *fsm.Machine) { _, live = m.Epoch(command.Epoch(binary.LittleEndian.Uint64(answer))) })
			findings <- finding{served: live || answer[8] == 1, certain: true}
		}()
	}
	certain = true
	for range status.Members {
		found := <-findings
		if found.served {
			return true, true
		}
		certain = certain && found.certain
	}
	return false, certain
}
