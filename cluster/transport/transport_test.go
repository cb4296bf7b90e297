package transport

import (
	"errors"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"warren/proto/clusterpb"
)

type memoryStore struct {
	Store
	log     *raft.InmemStore
	durable uint64
}

func (s *memoryStore) Log() raft.LogStore          { return s.log }
func (s *memoryStore) Outlines() raft.LogStore     { return s.log }
func (s *memoryStore) Durable() uint64             { return s.durable }
func (*memoryStore) Snapshots() raft.SnapshotStore { return raft.NewInmemSnapshotStore() }
func (*memoryStore) WaitDurable(uint64) error      { return nil }
func (*memoryStore) Covers(uint64, uint64) bool    { return false }

// recorder is an append stream that goes nowhere.
type recorder struct {
	appendStream
	sent []*clusterpb.AppendRequest
}

func (r *recorder) Send(req *clusterpb.AppendRequest) error {
	r.sent = append(r.sent, req)
	return nil
}

const (
	appendBytes = 1 << 20
	leaderTerm  = 2
	committed   = 12 // A configuration, a no-op, and ten commands.
)

// newLeader returns the transport of a lone voter that has committed ten commands.
func newLeader(t *testing.T, commandBytes int) (*Transport, *memoryStore) {
	store := &memoryStore{log: raft.NewInmemStore(), durable: committed}
	tr := New(t.Context(), "leader", nil, store, nil, appendBytes)
	cfg := raft.DefaultConfig()
	cfg.LocalID, cfg.Logger = "leader", hclog.NewNullLogger()
	cfg.HeartbeatTimeout, cfg.ElectionTimeout = time.Hour, time.Hour
	node, err := raft.NewRaft(cfg, &raft.MockFSM{}, store.log, store.log, store.Snapshots(), tr)
	must(t, err)
	t.Cleanup(func() { must(t, node.Shutdown().Error()) })
	tr.Attach(node)
	must(t, node.BootstrapCluster(raft.Configuration{Servers: []raft.Server{{ID: "leader", Address: "leader"}}}).Error())
	must(t, tr.Nominate("leader", 1))
	<-node.LeaderCh()
	for range 10 {
		must(t, node.Apply(make([]byte, commandBytes), 0).Error())
	}
	return tr, store
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sendEntry(t *testing.T, tr *Transport, term, index uint64) (*follower, *recorder) {
	f, stream := &follower{t: tr, id: "follower"}, &recorder{}
	f.appends.stream = stream
	must(t, f.send(&raft.AppendEntriesRequest{
		Term: term, PrevLogEntry: index - 1, PrevLogTerm: term, LeaderCommitIndex: committed,
		Entries: []*raft.Log{{Index: index, Term: term}},
	}))
	return f, stream
}

func TestWhatAFollowerIsToldToCommit(t *testing.T) {
	tr, store := newLeader(t, 1)
	pairing := func(term, from uint64, voter string) *Pairing {
		return &Pairing{Term: term, From: from, Voters: []string{"leader", voter}}
	}
	for name, c := range map[string]struct {
		term, sent, durable uint64
		pairing             *Pairing
		want                uint64
	}{
		"no more than it was sent":          {leaderTerm, 5, 20, nil, 5},
		"no more than the leader synced":    {leaderTerm, 20, 7, nil, 7},
		"no more than is committed":         {leaderTerm, 20, 20, nil, committed},
		"nothing for a past term":           {leaderTerm - 1, 5, 20, nil, 0},
		"all that a pair has synced":        {leaderTerm, 20, 19, pairing(leaderTerm, 3, "follower"), 19},
		"no pair without a vote":            {leaderTerm, 20, 20, pairing(leaderTerm, 3, "another"), committed},
		"no pair from another term":         {leaderTerm, 20, 20, pairing(leaderTerm-1, 3, "follower"), committed},
		"no pair on earlier terms' entries": {leaderTerm, 20, 20, pairing(leaderTerm, 21, "follower"), committed},
	} {
		store.durable = c.durable
		tr.SetPairing(c.pairing)
		if _, stream := sendEntry(t, tr, c.term, c.sent); stream.sent[0].Commit != c.want {
			t.Errorf("%s: commit %d, want %d", name, stream.sent[0].Commit, c.want)
		}
	}
}

func TestNoticeIsSentOnceAndNamesTheLastEntrySent(t *testing.T) {
	tr, store := newLeader(t, 1)
	store.durable = 8
	f, stream := sendEntry(t, tr, leaderTerm, 9)
	f.announce()
	store.durable = committed
	f.announce()
	f.announce()
	if len(stream.sent) != 2 {
		t.Fatalf("sent %v", stream.sent)
	}
	if n := stream.sent[1]; !n.Notice || n.Commit != 9 || n.PrevIndex != 9 || n.PrevTerm != leaderTerm || n.Term != leaderTerm {
		t.Errorf("the notice is %v", n)
	}
}

func TestAppendsAreFilledByBytes(t *testing.T) {
	for _, c := range []struct {
		commandBytes int
		term         uint64
		want         int
	}{
		{1, leaderTerm, 10},
		{appendBytes / 4, leaderTerm, 4},
		{appendBytes + 1, leaderTerm, 1},
		{1, leaderTerm - 1, 0},
	} {
		tr, _ := newLeader(t, c.commandBytes)
		req := &raft.AppendEntriesRequest{Term: c.term, PrevLogEntry: 2}
		if tr.fill(req); len(req.Entries) != c.want {
			t.Errorf("%+v: got %d entries", c, len(req.Entries))
		}
	}
}

func TestAnOutlineIsSentWithItsOwnDataOrNotAtAll(t *testing.T) {
	tr, _ := newLeader(t, 7)
	outline := &raft.Log{Index: 5, Term: leaderTerm}
	req := &raft.AppendEntriesRequest{Entries: []*raft.Log{outline}}
	whole, err := tr.withData(req)
	if must(t, err); len(whole.Entries[0].Data) != 7 || req.Entries[0].Data != nil {
		t.Errorf("sent %+v, and kept %+v", whole.Entries[0], req.Entries[0])
	}
	outline.Term--
	if _, err := tr.withData(req); !errors.Is(err, raft.ErrLogNotFound) {
		t.Errorf("an entry that was replaced gave %v", err)
	}
}

func TestRemovedNodeDoesNotStand(t *testing.T) {
	tr, _ := newLeader(t, 1)
	without := raft.EncodeConfiguration(raft.Configuration{Servers: []raft.Server{{ID: "next", Address: "next"}}})
	_, err := call[raft.AppendEntriesResponse](t.Context(), tr, &raft.AppendEntriesRequest{
		RPCHeader: headerFrom("next"), Term: leaderTerm + 1, PrevLogEntry: committed, PrevLogTerm: leaderTerm,
		Entries: []*raft.Log{{Index: committed + 1, Term: leaderTerm + 1, Type: raft.LogConfiguration, Data: without}},
	}, nil)
	must(t, err)
	if tr.Nominate("leader", leaderTerm+1) == nil {
		t.Error("it accepted a nomination")
	}
}

func TestPipeliningIsDeclined(t *testing.T) {
	tr, _ := newLeader(t, 1)
	if _, err := tr.AppendEntriesPipeline("", ""); !errors.Is(err, raft.ErrPipelineReplicationNotSupported) {
		t.Errorf("pipelining gave %v", err)
	}
}

// Otherwise Raft would forget entries that the log really has.
func TestLogIsResetOnlyWhenItEndsAtTheSnapshot(t *testing.T) {
	tr, _ := newLeader(t, 1)
	if err := tr.RaftLog().GetLog(0, &raft.Log{}); !errors.Is(err, raft.ErrLogNotFound) {
		t.Errorf("entry zero gave %v", err)
	}
}
