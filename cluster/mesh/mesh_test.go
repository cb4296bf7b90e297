package mesh

import (
	"bytes"
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"warren/cluster/internal/testnet"
	"warren/cluster/keys"
	"warren/proto/clusterpb"
)

type echo struct {
	clusterpb.UnimplementedPeerServer
	clusterpb.UnimplementedRaftServer
}

func (echo) Ask(ctx context.Context, question *clusterpb.Opaque) (*clusterpb.Opaque, error) {
	return &clusterpb.Opaque{Data: append(question.Data, Caller(ctx)...)}, nil
}

func (echo) Vote(context.Context, *clusterpb.VoteRequest) (*clusterpb.VoteResponse, error) {
	return &clusterpb.VoteResponse{}, nil
}

type testNode struct {
	*Mesh
	addr      string
	peerAddr  atomic.Value // Where it believes that every other node is.
	clusterID atomic.Value
	broken    atomic.Int32
}

func startNode(t *testing.T, id, clusterID, secret string) *testNode {
	ring, err := keys.Derive(strings.Repeat(secret, 16), nil)
	must(t, err)
	n := &testNode{addr: testnet.FreePair(t)}
	n.clusterID.Store(clusterID)
	n.peerAddr.Store("")
	n.Mesh = New(Config{
		BufferBytes: 16 << 10, WindowBytes: 1 << 20,
		ID: id, TLS: ring.TLS(), Broken: func() { n.broken.Add(1) },
		Addr:      func(string) string { return n.peerAddr.Load().(string) },
		ClusterID: func() string { return n.clusterID.Load().(string) },
		Adopt:     func(id string) error { n.clusterID.Store(id); return nil },
	})
	clusterpb.RegisterPeerServer(n.Server, echo{})
	clusterpb.RegisterRaftServer(n.Server, echo{})
	listener, err := net.Listen("tcp", n.addr)
	must(t, err)
	served := make(chan error, 1)
	go func() { served <- n.Serve(listener) }()
	t.Cleanup(func() { n.Close(); must(t, <-served) })
	return n
}

func (n *testNode) ask(t *testing.T, id string, question []byte, options ...grpc.CallOption) ([]byte, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	answer, err := clusterpb.NewPeerClient(n.Link(id).Bulk).Ask(ctx, &clusterpb.Opaque{Data: question}, options...)
	return answer.GetData(), err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(30 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestOnlyTheNamedNodeOfTheNamedClusterAnswers(t *testing.T) {
	for _, c := range []struct{ id, cluster, secret, wantError string }{
		{"b", "ours", "s", ""},
		{"wiped", "ours", "s", "no longer at this address"},
		{"b", "theirs", "s", "not in the caller's cluster"},
		{"b", "", "s", "not in the caller's cluster"},
		{"b", "ours", "x", "different cluster secret"},
	} {
		a, b := startNode(t, "a", "ours", "s"), startNode(t, c.id, c.cluster, c.secret)
		a.peerAddr.Store(b.addr)
		question := bytes.Repeat([]byte("?"), 5<<20)
		answer, err := a.ask(t, "b", question)
		if c.wantError == "" && (err != nil || !bytes.Equal(answer, append(question, 'a'))) {
			t.Errorf("%+v: got %d bytes, %v", c, len(answer), err)
		}
		if c.wantError != "" && (err == nil || !strings.Contains(err.Error(), c.wantError)) {
			t.Errorf("%+v: got error %v", c, err)
		}
	}
}

func TestEmptyNodeAdoptsOnlyAClusterWhoseRaftNamesIt(t *testing.T) {
	a, b := startNode(t, "a", "ours", "s"), startNode(t, "b", "", "s")
	a.peerAddr.Store(b.addr)
	for _, c := range []struct{ target, want string }{{"its old self", ""}, {"b", "ours"}} {
		_, err := clusterpb.NewRaftClient(a.Link(c.target).Control).Vote(t.Context(), &clusterpb.VoteRequest{})
		if got := b.clusterID.Load(); got != c.want || (err == nil) != (c.want != "") {
			t.Errorf("a vote meant for %s gave %v, and cluster %q", c.target, err, got)
		}
	}
}

func TestLinkSeesADeathAndFollowsAMove(t *testing.T) {
	a, b := startNode(t, "a", "ours", "s"), startNode(t, "b", "ours", "s")
	a.peerAddr.Store(b.addr)
	link := a.Link("b")
	eventually(t, "it connects with no call", link.Up)
	if link.Refusing(t.Context()) {
		t.Error("a live node is refusing")
	}
	b.Close()
	eventually(t, "it sees the death", func() bool { return a.broken.Load() > 0 && !link.Up() && link.Refusing(t.Context()) })

	a.peerAddr.Store(startNode(t, "b", "ours", "s").addr)
	a.Found("b")
	_, err := a.ask(t, "b", nil, grpc.WaitForReady(true))
	must(t, err)
}

func TestCloseDoesNotWaitOutAnUnfinishedHandshake(t *testing.T) {
	a, b := startNode(t, "a", "ours", "s"), startNode(t, "b", "ours", "s")
	began := time.Now()
	mute, err := net.Dial("tcp", b.addr)
	must(t, err)
	defer mute.Close()
	a.peerAddr.Store(b.addr)
	eventually(t, "a later connection is accepted", a.Link("b").Up)
	if b.Close(); time.Since(began) >= connectTimeout {
		t.Error("Close returned only when the handshake had timed out")
	}
}

func TestCodecIsProtobufWithoutCopyingPayloads(t *testing.T) {
	want := &clusterpb.AppendRequest{
		Term: 3, Entries: []*clusterpb.EntryHeader{{Term: 1}, {}, {Extensions: []byte("x")}, {}},
		Payloads: [][]byte{bytes.Repeat([]byte("a"), 300), nil, []byte("b"), nil},
	}
	encoded, err := codec{}.Marshal(want)
	must(t, err)
	if &encoded[1].ReadOnlyData()[0] != &want.Payloads[0][0] {
		t.Error("a payload was copied")
	}
	standard, ours := &clusterpb.AppendRequest{}, &clusterpb.AppendRequest{}
	must(t, proto.Unmarshal(encoded.Materialize(), standard))
	must(t, codec{}.Unmarshal(encoded, ours))
	if !proto.Equal(standard, want) || !proto.Equal(ours, want) {
		t.Errorf("decoded %v and %v", standard, ours)
	}
	if (codec{}).Unmarshal(mem.BufferSlice{mem.SliceBuffer(encoded.Materialize()[:100])}, ours) == nil {
		t.Error("a truncated message was decoded")
	}
}
