package cluster

import (
	"bytes"
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"log/slog"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"warren/cluster/internal/testnet"
	"warren/cluster/storage"
	"warren/cluster/storage/disk"
	"warren/cluster/storage/disk/disktest"
)

const (
	testSecret = "the secret of the tests"
	patience   = 40 * time.Second
)

// TestMain runs more tests at once than a small machine has cores, as they mostly wait.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	m.Run()
}

// rig is a cluster in one process.
type rig struct {
	t      testing.TB
	nodes  []*node
	tuning tuning
	store  storage.Options
	cables *testnet.Switch // Nil unless the test cuts connections.
}

type node struct {
	*Group
	rig        *rig
	cfg        Config
	machine    *machine
	skew       atomic.Int64 // Added to its wall clock, in milliseconds.
	log        logBuffer
	beforeSync atomic.Pointer[func() error]
	ailment    atomic.Pointer[ailment]
}

type logBuffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.String()
}

// smallSizes makes a few hundred KiB do what takes hundreds of MiB in earnest.
func smallSizes(r *rig) {
	r.tuning.snapshotBytes, r.tuning.lagBytes, r.tuning.keepForStalled = 256<<10, 128<<10, 256<<10
	r.tuning.compactEvery = 10 * time.Millisecond
	r.store.SegmentBytes = 256 << 10
}

func withCables(r *rig) { r.cables = testnet.NewSwitch(r.t) }

// newRig configures size founders, but starts none.
func newRig(t testing.TB, size int, options ...func(*rig)) *rig {
	r := &rig{t: t, tuning: defaultTuning()}
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
		// The race detector makes every buffer several times as dear.
		r.tuning.socketBytes, r.store.CacheBytes = 16<<10, 1<<20
	}
	for _, option := range options {
		option(r)
	}
	var join []string
	for range size {
		join = append(join, r.add().cfg.BindAddr)
	}
	for _, n := range r.nodes {
		n.cfg.Join, n.cfg.BootstrapExpect = join, size
	}
	return r
}

func startRig(t testing.TB, size int, options ...func(*rig)) *rig {
	r := newRig(t, size, options...)
	for _, n := range r.nodes {
		n.start()
	}
	r.settle()
	return r
}

// startLone starts a node that has no secret.
func startLone(t testing.TB, options ...func(*rig)) *node {
	n := newRig(t, 0, options...).add()
	n.cfg.Secret = ""
	n.start()
	n.rig.settle()
	return n
}

// add configures a node that joins the others.
func (r *rig) add() *node {
	n := &node{rig: r}
	name := fmt.Sprint("n", len(r.nodes)+1)
	n.cfg = Config{
		Name: name, DataDir: r.t.TempDir(), Secret: testSecret, BindAddr: testnet.FreePair(r.t),
		Logger: slog.New(slog.NewTextHandler(&n.log, nil)),
		Answer: func(question []byte) []byte { return fmt.Appendf(nil, "%s heard %s", name, question) },
	}
	for _, other := range r.nodes {
		n.cfg.Join = append(n.cfg.Join, other.cfg.BindAddr)
	}
	r.nodes = append(r.nodes, n)
	r.t.Cleanup(func() {
		if r.t.Failed() && n.Group != nil {
			r.t.Logf("%s: %+v, stopped by %v", name, n.Status(), context.Cause(n.ctx))
		}
		n.stop()
		if r.t.Failed() {
			r.t.Logf("%s logged:\n%s", name, &n.log)
		}
	})
	return n
}

func (n *node) tryStart() error {
	tuning, bind := n.rig.tuning, n.cfg.BindAddr
	tuning.wall = func() int64 { return time.Now().UnixMilli() + n.skew.Load() }
	if cables := n.rig.cables; cables != nil {
		tuning.route = func(addr string) string { return cables.Route(bind, addr) }
	}
	options := n.rig.store
	options.FS = disk.AroundSync(disk.Observe(disk.Dir(n.cfg.DataDir), disktest.Hook(n.suffer)), func(sync func() error) error {
		if hook := n.beforeSync.Load(); hook != nil {
			if err := (*hook)(); err != nil {
				return err
			}
		}
		return sync()
	})
	g, err := open(n.cfg, tuning, options)
	if err != nil {
		return err
	}
	n.Group, n.machine = g, newMachine()
	if err := g.Start(n.machine); err != nil {
		n.stop()
		return err
	}
	return nil
}

func (n *node) start() {
	n.rig.t.Helper()
	must(n.rig.t, n.tryStart())
}

// stop says no goodbyes, so to its peers it is a crash.
func (n *node) stop() {
	if n.Group != nil {
		failed := n.ctx.Err() != nil
		if err := n.Close(); err != nil && !failed {
			n.rig.t.Errorf("closing %s: %v", n.cfg.Name, err)
		}
		n.Group = nil
	}
}

func (n *node) restart() {
	n.stop()
	n.start()
}

func (n *node) write(l load) {
	t := n.rig.t
	t.Helper()
	if done := write(deadline(t), n.Group, n.machine, l); done < l.count {
		t.Fatalf("%s applied only %d of its %d proposals", n.cfg.Name, done, l.count)
	}
}

// keepWriting writes in the background. The function returned stops that, after
// one more proposal has got through, and says how many did.
func (n *node) keepWriting(size int) (stop func() int) {
	t, g, m := n.rig.t, n.Group, n.machine
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan int, 1)
	go func() {
		result <- write(ctx, g, m, load{count: math.MaxInt, size: size, window: 4, pace: 2 * time.Millisecond})
	}()
	return func() int {
		t.Helper()
		kept := len(m.copy().Kept)
		eventually(t, "the writer gets on", func() bool { return len(m.copy().Kept) > kept })
		cancel()
		return <-result
	}
}

// onVoteRequest has Raft's main loop call hook before it answers one.
func (n *node) onVoteRequest(hook func()) {
	n.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		if _, asked := o.Data.(raft.RequestVoteRequest); asked {
			hook()
		}
		return false
	}))
}

func (n *node) logged(text string) func() bool {
	return func() bool { return strings.Contains(n.log.String(), text) }
}

func (n *node) view(of *node) Member {
	members := n.Status().Members
	if i := slices.IndexFunc(members, func(m Member) bool { return m.Name == of.cfg.Name }); i >= 0 {
		return members[i]
	}
	return Member{}
}

func (r *rig) running() []*node {
	return slices.DeleteFunc(slices.Clone(r.nodes), func(n *node) bool { return n.Group == nil })
}

// settle waits until the nodes, by default all that run, vote and follow one of
// themselves. It returns that leader and the others.
func (r *rig) settle(among ...*node) (leader *node, followers []*node) {
	r.t.Helper()
	if among == nil {
		among = r.running()
	}
	eventually(r.t, "all vote and follow one leader", func() bool {
		i := slices.IndexFunc(among, func(n *node) bool { return n.Status().Leading })
		if i < 0 {
			return false
		}
		leader, followers = among[i], slices.Delete(slices.Clone(among), i, i+1)
		return !slices.ContainsFunc(among, func(n *node) bool {
			s := n.Status()
			return !s.Voter || s.Leader != leader.id || leader.view(n).ID != n.id
		})
	})
	return leader, followers
}

// agree checks that all running nodes reach one state, which keeps at least so
// many proposals, and that each node can read all their bodies.
func (r *rig) agree(atLeast int) {
	r.t.Helper()
	nodes := r.running()
	must(r.t, nodes[0].catchUp(deadline(r.t)))
	var state tally
	eventually(r.t, "the replicas agree", func() bool {
		state = nodes[0].machine.copy()
		return !slices.ContainsFunc(nodes, func(n *node) bool { return !reflect.DeepEqual(n.machine.copy(), state) })
	})
	if len(state.Kept) < atLeast {
		r.t.Fatalf("%d proposals are kept, want at least %d", len(state.Kept), atLeast)
	}
	for _, n := range nodes {
		for _, ref := range state.Kept {
			got, err := n.Read(ref)
			must(r.t, err)
			if want := proposal(binary.BigEndian.Uint64(got), binary.BigEndian.Uint64(got[8:]), opKeep, len(got)-proposalHeader); !bytes.Equal(got, want) {
				r.t.Fatalf("%s reads other bytes at %+v than were proposed", n.cfg.Name, ref)
			}
		}
	}
}

func deadline(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

func failure(n *node) error {
	select {
	case err := <-n.Failed():
		return err
	case <-time.After(patience):
		return nil
	}
}
