package cluster

import (
	"log/slog"
	"time"

	"warren/proto/clusterpb"
)

// progressEvery is how often a node that is catching up says how far it is.
const progressEvery = 2 * time.Second

// replica is the Group as the transport sees it.
type replica struct{ g *Group }

func (r replica) Applied() uint64 { return r.g.applier.index.Load() }
func (r replica) Wall() int64     { return r.g.tuning.wall() }
func (r replica) AwaitRoom()      { r.g.applier.awaitRoom() }

func (r replica) Roster() (roster []*clusterpb.Standing) {
	for _, m := range r.g.judgedMembers(r.g.tenure.Load()) {
		roster = append(roster, &clusterpb.Standing{Id: m.ID, Lag: m.Lag, Health: uint32(m.Health)})
	}
	return roster
}

func (r replica) SetRoster(roster []*clusterpb.Standing) {
	r.g.roster.Store(&roster)
	r.g.publishStatus()
}

func (r replica) Receiving(received, total int64) {
	r.g.progress.Log(slog.LevelInfo, "receiving a snapshot from the leader", "received_bytes", received, "total_bytes", total)
}
