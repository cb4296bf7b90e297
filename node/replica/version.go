package replica

import (
	"context"
	"slices"
	"time"

	"warren/cluster"
	"warren/fsm"
	"warren/fsm/feature"
	"warren/proto/commandpb"
)

const versionTopic = "version"

// HoldsFormat reports whether this node keeps the cluster's version from rising.
func (r *Replica) HoldsFormat() bool { return r.config.HoldFormat }

// maxVersion returns the highest version that this node lets the cluster run.
func (r *Replica) maxVersion(current uint32) uint32 {
	if r.config.HoldFormat {
		return current
	}
	return feature.Latest
}

func (r *Replica) answerVersion([]byte) []byte { return []byte{byte(r.maxVersion(r.version.Load()))} }

// askVersion returns the highest version that the processes of all members allow just now, or
// zero if one that is alive has not said.
func (r *Replica) askVersion(ctx context.Context, members []cluster.Member) uint32 {
	versions := askAll(ctx, r, members, versionTopic, nil, func(m cluster.Member, answer []byte, err error) uint32 {
		switch {
		case err != nil && m.Health == cluster.Alive:
			return 0
		case len(answer) == 0: // It is down, or of the first release, which does not know the topic.
			return feature.Oldest
		}
		return uint32(answer[0])
	})
	sameNode := func(a, b cluster.Member) bool { return a.ID == b.ID }
	if !slices.EqualFunc(members, r.group.Status().Members, sameNode) {
		return 0 // A newcomer has not been asked.
	}
	return slices.Min(append(versions, feature.Latest))
}

// raiseVersion raises the machine's version as far as every member allows, whenever this node
// leads. It returns once this build has nothing higher to offer.
func (r *Replica) raiseVersion(ctx context.Context) {
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	for r.version.Load() < feature.Latest && !r.config.HoldFormat {
		select {
		case <-poll.C:
		case <-ctx.Done():
			return
		}
		status := r.group.Status()
		if !status.Leading || r.heldBack(status.Members) {
			continue
		}
		// An epoch outlives its process for a while, and the next one may be of an older build.
		if version := r.askVersion(ctx, status.Members); version > r.version.Load() {
			raise := &commandpb.RaiseVersion{Version: version}
			r.proposeDuty(&commandpb.Control{Kind: &commandpb.Control_RaiseVersion{RaiseVersion: raise}})
		}
	}
}

// heldBack reports whether some member has no epoch, or one that allows no higher version.
func (r *Replica) heldBack(members []cluster.Member) bool {
	announced := r.AnnouncedVersions()
	return slices.ContainsFunc(members, func(m cluster.Member) bool { return announced[m.ID] <= r.version.Load() })
}

// AnnouncedVersions returns the highest version that each node with an epoch allows, by its ID.
func (r *Replica) AnnouncedVersions() map[string]uint32 {
	announced := map[string]uint32{}
	r.View(func(m *fsm.Machine) {
		for _, epoch := range m.Epochs() {
			announced[epoch.NodeID] = epoch.MaxVersion
		}
	})
	return announced
}

// noteVersion tells the log of a rise, unless the node is only catching up with it.
func (r *Replica) noteVersion(version uint32) {
	if was := r.version.Swap(version); version > was && r.session.Load() != nil {
		r.config.Logger.Info("the cluster's format has risen; builds that lack it can no longer run here", "from", was, "to", version)
	}
}

func (r *Replica) warnOfIdleHold() {
	if r.config.HoldFormat && r.version.Load() == feature.Latest {
		r.config.Logger.Warn("--hold-format holds nothing back: the cluster's format has already risen", "format", feature.Latest)
	}
}
