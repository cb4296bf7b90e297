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

// MaxVersion returns the highest version that this node lets the cluster run.
func (r *Replica) MaxVersion() uint32 { return r.maxVersion(r.version.Load()) }

func (r *Replica) maxVersion(current uint32) uint32 {
	if r.config.HoldFormat {
		return current
	}
	return feature.Latest
}

func (r *Replica) answerVersion([]byte) []byte { return []byte{byte(r.MaxVersion())} }

// askVersion returns the highest version that the processes of all members allow just now.
func (r *Replica) askVersion(ctx context.Context, members []cluster.Member) uint32 {
	versions := askAll(ctx, r, members, versionTopic, nil, func(_ cluster.Member, answer []byte, err error) uint32 {
		if err != nil || len(answer) == 0 { // The first release does not know the topic.
			return feature.Oldest
		}
		return uint32(answer[0])
	})
	sameNode := func(a, b cluster.Member) bool { return a.ID == b.ID }
	if !slices.EqualFunc(members, r.group.Status().Members, sameNode) {
		return feature.Oldest // A newcomer has not been asked.
	}
	return slices.Min(append(versions, r.MaxVersion()))
}

// raiseVersion raises the machine's version as far as every member allows, whenever this node
// leads. It returns once this build has nothing higher to offer.
func (r *Replica) raiseVersion(ctx context.Context) {
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	for r.version.Load() < r.MaxVersion() {
		select {
		case <-poll.C:
		case <-ctx.Done():
			return
		}
		status := r.group.Status()
		if !status.Leading || r.announcedVersion(status.Members) <= r.version.Load() {
			continue
		}
		// An epoch outlives its process for a while, and the next one may be of an older build.
		if version := r.askVersion(ctx, status.Members); version > r.version.Load() {
			raise := &commandpb.RaiseVersion{Version: version}
			r.proposeDuty(&commandpb.Control{Kind: &commandpb.Control_RaiseVersion{RaiseVersion: raise}})
		}
	}
}

// announcedVersion returns the highest version that the epochs of all members allow, or zero if
// one has no epoch.
func (r *Replica) announcedVersion(members []cluster.Member) uint32 {
	announced := map[string]uint32{}
	r.View(func(m *fsm.Machine) {
		for _, epoch := range m.Epochs() {
			announced[epoch.NodeID] = epoch.MaxVersion
		}
	})
	version := uint32(feature.Latest)
	for _, member := range members {
		version = min(version, announced[member.ID])
	}
	return version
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
