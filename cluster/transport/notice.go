package transport

import (
	"slices"

	"github.com/hashicorp/raft"

	"warren/proto/clusterpb"
)

// A follower of hashicorp/raft learns of a commit only from a later append. A
// commit notice is an empty append, sent without waiting for an answer. It names
// the last entry sent as its previous one, so it has no effect on a follower
// that does not have that entry synced.

// Pairing says that the leader and any one of Voters are a majority. Such a
// follower knows that an entry is committed once it and the leader have both
// synced it, and need not wait for its own answer to go there and back.
type Pairing struct {
	Term   uint64
	From   uint64 // An index in Term: a majority commits no earlier term's entry by itself.
	Voters []string
}

// SetPairing must be given nil before the configuration changes.
func (t *Transport) SetPairing(p *Pairing) { t.pair.Store(p) }

// sent is the end of what has gone out on an append stream.
type sent struct {
	stream              appendStream
	term                uint64
	lastIndex, lastTerm uint64
}

// Committed tells the transport that Raft's commit index has reached index.
func (t *Transport) Committed(index uint64) {
	if node := t.raft(); node == nil || node.State() != raft.Leader {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range t.followers {
		if f.announced.Load() < min(index, f.sentUpTo.Load()) && f.announcing.CompareAndSwap(false, true) {
			go f.announce() // Sending blocks if the follower is stuck.
		}
	}
}

// committable returns how far the follower may commit once it has all that was
// sent. It never passes that point: Raft would apply whatever stale entries lie there.
func (f *follower) committable() uint64 {
	node := f.t.raft()
	shared := min(f.sent.lastIndex, f.t.store.Durable())
	commit := min(shared, node.CommitIndex())
	if p := f.t.pair.Load(); p != nil && p.Term == f.sent.term && shared >= p.From && slices.Contains(p.Voters, f.id) {
		commit = shared
	}
	if node.CurrentTerm() != f.sent.term {
		return 0 // The indexes may be those of a later leader's entries.
	}
	return commit
}

func (f *follower) send(req *raft.AppendEntriesRequest) error {
	out := &clusterpb.AppendRequest{Term: req.Term, PrevIndex: req.PrevLogEntry, PrevTerm: req.PrevLogTerm}
	end := sent{stream: f.appends.stream, term: req.Term, lastIndex: req.PrevLogEntry, lastTerm: req.PrevLogTerm}
	for _, entry := range req.Entries {
		out.Entries = append(out.Entries, &clusterpb.EntryHeader{Term: entry.Term, Type: uint32(entry.Type), Extensions: entry.Extensions})
		out.Payloads = append(out.Payloads, entry.Data)
		end.lastIndex, end.lastTerm = entry.Index, entry.Term
	}
	f.sending.Lock()
	defer f.sending.Unlock()
	f.sent = end
	f.sentUpTo.Store(end.lastIndex)
	out.Commit = f.committable()
	f.announced.Store(out.Commit)
	return end.stream.Send(out)
}

// announce sends a notice if there is news. Should that fail, the next append
// finds the stream broken and carries the news on a new one.
func (f *follower) announce() {
	f.sending.Lock()
	defer f.sending.Unlock()
	f.announcing.Store(false)
	if commit := f.committable(); commit > f.announced.Load() {
		f.announced.Store(commit)
		_ = f.sent.stream.Send(&clusterpb.AppendRequest{
			Notice: true, Term: f.sent.term, PrevIndex: f.sent.lastIndex, PrevTerm: f.sent.lastTerm, Commit: commit,
		})
	}
}

func (f *follower) forgetSent() {
	f.sending.Lock()
	defer f.sending.Unlock()
	f.sent = sent{}
	f.sentUpTo.Store(0)
}
