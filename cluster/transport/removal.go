package transport

import (
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

var errUncommittedRemoval = errors.New("the follower's removal was not committed")

// awaitRemoval holds back an append that removes its receiver, until that is committed. Were the
// removed node alone to have the entry when the leader is lost, it would deny the rest its vote,
// and where only one is left, nobody could be elected.
func (f *follower) awaitRemoval(req *raft.AppendEntriesRequest) error {
	node := f.t.raft()
	for _, entry := range req.Entries {
		if entry.Type != raft.LogConfiguration || entry.Term != req.Term || f.isIn(raft.DecodeConfiguration(entry.Data)) {
			continue
		}
		for node.CommitIndex() < entry.Index && f.t.leads(req.Term) {
			time.Sleep(time.Millisecond)
		}
		if !f.t.leads(req.Term) {
			return errUncommittedRemoval
		}
	}
	return nil
}

func (f *follower) isIn(configuration raft.Configuration) bool {
	return slices.ContainsFunc(configuration.Servers, func(s raft.Server) bool { return string(s.ID) == f.id })
}

func (t *Transport) leads(term uint64) bool {
	return t.ctx.Err() == nil && t.raft().State() == raft.Leader && t.raft().CurrentTerm() == term
}
