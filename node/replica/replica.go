// Package replica joins the state machine to the Raft group. It applies the log, keeps this
// node's epoch open, sends its commands in batches and hands effects to whoever awaits them.
package replica

import (
	"context"
	"io"
	"iter"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"warren/cluster"
	"warren/cluster/liblog"
	"warren/cluster/wake"
	"warren/fsm"
	"warren/fsm/access"
	"warren/fsm/command"
	"warren/fsm/feature"
	"warren/node/allowance"
	"warren/node/resources"
	"warren/proto/commandpb"
)

// Config is what a Replica needs beside its group.
type Config struct {
	NodeName string
	DataDir  string
	// HoldFormat keeps the cluster at its version for as long as this node is a member.
	HoldFormat bool
	// Founding is called only if this node is the one to found a new cluster.
	Founding func() (*commandpb.Founding, error)
	// Committed is told how long each of this node's batches took. It must be quick.
	Committed func(latency time.Duration)
	Allowance *allowance.Allowance
	Monitor   *resources.Monitor
	Peers     *Peers
	Logger    *slog.Logger
}

// Replica is this node's copy of the broker's state.
type Replica struct {
	config Config
	group  *cluster.Group

	mu      sync.RWMutex
	machine *fsm.Machine
	index   uint64 // Of the last entry applied.

	effects []fsm.Effect // Reused by Apply.

	// Read for every message, so kept outside the lock.
	version atomic.Uint32
	access  atomic.Pointer[access.State]
	alarm   atomic.Pointer[Alarm]

	session   atomic.Pointer[Session] // The latest; it may have ended.
	started   chan struct{}           // Closed once one has been open to clients.
	startOnce sync.Once
	candidate atomic.Uint64 // The epoch that the node is trying to open.

	epochOpened   wake.Signal // Some node's epoch.
	deadlineMoved wake.Signal

	comparer  comparer
	shortages *liblog.Throttle // They can come and go many times in a second.
}

// New returns a replica of the empty state. Start must follow.
func New(group *cluster.Group, config Config) *Replica {
	r := &Replica{
		config:        config,
		group:         group,
		machine:       fsm.New(bodies{group}),
		shortages:     liblog.NewThrottle(config.Logger, time.Second),
		started:       make(chan struct{}),
		epochOpened:   wake.New(),
		deadlineMoved: wake.New(),
		comparer:      comparer{excerpts: make(chan excerpt, 1), outvoted: make(chan verdict, 1)},
	}
	r.publishState()
	config.Peers.Answer(servedTopic, r.answerServed)
	config.Peers.Answer(versionTopic, r.answerVersion)
	config.Peers.Answer(digestTopic, r.answerDigest)
	return r
}

// Start loads the stored state and joins the group.
func (r *Replica) Start() error {
	if err := r.refuseIfDiverged(); err != nil {
		return err
	}
	return r.group.Start(applier{r})
}

// Run keeps an epoch open, and does the leader's duties while this node leads, until ctx ends
// or the replica turns out to differ from a majority's.
func (r *Replica) Run(ctx context.Context) error {
	duties, ctx := errgroup.WithContext(ctx)
	duties.Go(func() error { r.lead(ctx); return nil })
	duties.Go(func() error { r.recallUsers(ctx); return nil })
	duties.Go(func() error { r.raiseVersion(ctx); return nil })
	duties.Go(func() error { return r.compareStates(ctx) })
	duties.Go(func() error { return r.keepEpoch(ctx) })
	return duties.Wait()
}

// View calls read with the machine, which it must neither change nor keep. Apply waits
// meanwhile.
func (r *Replica) View(read func(*fsm.Machine)) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	read(r.machine)
}

// Access returns the current users, virtual hosts and permissions.
func (r *Replica) Access() *access.State { return r.access.Load() }

// Features returns what the cluster's version does.
func (r *Replica) Features() feature.Set { return feature.Of(r.version.Load()) }

// Group returns the Raft group.
func (r *Replica) Group() *cluster.Group { return r.group }

// Load sets into to the message of a delivery. It returns cluster.ErrReclaimed if the message
// has died since.
func (r *Replica) Load(d *fsm.Delivery, into *command.Message) error {
	stored, err := r.group.Read(cluster.Ref(d.Ref))
	if err != nil {
		return err
	}
	return d.Render(stored, into)
}

// publishState refreshes what is read without the lock.
func (r *Replica) publishState() {
	r.noteVersion(r.machine.Features().Version)
	r.access.Store(r.machine.Access())
	r.setAlarm(r.machine.Alarm())
}

// applier is the group's side of a Replica. One goroutine calls Apply, Snapshot and Restore,
// so it reads the machine without the lock.
type applier struct{ *Replica }

// maxKeptEffects bounds the buffer that a burst leaves behind.
const maxKeptEffects = 1 << 15

func (r applier) Apply(entry cluster.Entry) error {
	openings, enqueues := r.machine.Openings(), r.machine.Enqueues()
	effects, err := r.applyProposals(entry)
	if err != nil {
		return err
	}
	r.publishState()
	// An ended session may have skipped effects, and a confirm would then answer the wrong publish.
	if session := r.liveSession(); session != nil {
		session.dispatch(effects)
		if epoch, live := r.machine.Epoch(session.epoch); live {
			session.batches.applied(epoch.Sequence, epoch.Partial, len(entry.Data), r.machine.Enqueues()-enqueues)
		} else {
			session.end(errEpochEnded)
		}
	}
	r.heedNotices(effects)
	if r.machine.Openings() != openings {
		r.epochOpened.Raise()
	}
	if _, ok := r.machine.NextDeadline(); ok {
		r.deadlineMoved.Raise()
	}
	clear(effects)
	if r.effects = effects[:0]; cap(effects) > maxKeptEffects && len(effects) < maxKeptEffects/8 {
		r.effects = nil
	}
	return nil
}

func (r applier) applyProposals(entry cluster.Entry) (effects []fsm.Effect, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.index = entry.Index
	effects = r.effects
	for offset, proposal := range entry.Proposals() {
		at := fsm.Meta{Index: entry.Index, Offset: offset, Time: entry.Time, Wall: entry.Wall}
		if effects, err = r.machine.Apply(at, proposal, effects); err != nil {
			return nil, err
		}
	}
	return effects, nil
}

func (r applier) heedNotices(effects []fsm.Effect) {
	for i := range effects {
		if effects[i].Kind != fsm.Notice {
			continue
		}
		if part, ok := effects[i].Detail.(*commandpb.Compare); ok {
			r.takeExcerpt(part)
		} else if r.session.Load() != nil { // Not while it replays its log at start.
			r.logNotice(effects[i].Detail)
		}
	}
}

// logNotice leaves what happens only once to the leader.
func (r applier) logNotice(notice any) {
	switch n := notice.(type) {
	case *fsm.Blockage:
		r.shortages.Log(slog.LevelWarn, "blocking publishers", "reason", n.Error())
	case *fsm.Lifted:
		r.shortages.Log(slog.LevelInfo, "no publisher waits any more", "reason", n.Reason)
	case *fsm.Parked:
		if r.group.Status().Leading {
			r.config.Logger.Warn("a queue has parked its first message",
				"vhost", n.VHost, "queue", n.Queue, "parked_in", n.ParkingQueue, "reason", n.Reason)
		}
	case *fsm.Forgetful:
		r.shortages.Log(slog.LevelWarn, "low on memory: a queue forgets deduplication IDs before their time", "vhost", n.VHost, "queue", n.Queue)
	}
}

func (r applier) Snapshot() cluster.Snapshot {
	r.mu.Lock() // Sharing its memory with a snapshot changes the machine.
	defer r.mu.Unlock()
	return snapshot{r.machine.Snapshot()}
}

func (r applier) Restore(src io.Reader) error {
	if session := r.session.Load(); session != nil {
		session.end(errFellBehind)
	}
	if err := r.replaceMachine(src); err != nil {
		return err
	}
	r.publishState()
	r.epochOpened.Raise()
	return nil
}

// replaceMachine lets go of the old state first, since the memory may not hold both.
func (r applier) replaceMachine(src io.Reader) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.machine = fsm.New(bodies{r.group})
	machine, err := fsm.Restore(src, bodies{r.group})
	if err == nil {
		r.machine = machine
	}
	return err
}

func (r applier) LiveBytes() (n int64) {
	r.View(func(m *fsm.Machine) { n = m.LiveBytes() })
	return n
}

// The machine and the group know nothing of each other, so each has its own Ref.

type bodies struct{ group *cluster.Group }

func (b bodies) Read(ref fsm.Ref) ([]byte, error) { return b.group.Read(cluster.Ref(ref)) }

type snapshot struct{ *fsm.Snapshot }

func (s snapshot) Refs() iter.Seq[cluster.Ref] {
	return func(yield func(cluster.Ref) bool) {
		s.Snapshot.Refs()(func(ref fsm.Ref) bool { return yield(cluster.Ref(ref)) })
	}
}
