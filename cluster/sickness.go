package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"warren/cluster/mesh"
	"warren/cluster/storage"
	"warren/proto/clusterpb"
)

// A node judges its own disk. When an operation is stuck or the log's syncs are slow, it asks the
// other voters about theirs. If enough of them to make a majority have far quicker disks, it is
// outpaced, and the cluster is better off without it.
const (
	// farQuicker is the factor by which their disks must be quicker.
	farQuicker = 5
	// hungAfter is how long a disk may be stuck before it is sick whatever the others' do.
	hungAfter = 3 * time.Second
	// examineEvery is the time between two comparisons.
	examineEvery = 250 * time.Millisecond
	// neededAfter is how long a sick node leaves the others to elect one of themselves, and
	// neededFor how long it may then lead with a slow disk.
	neededAfter, neededFor = 3 * raftTimeout, time.Minute
)

// DiskHealth is a node's judgement of its own disk.
type DiskHealth struct {
	// Sickness says why the node should get no clients. It is empty while the disk is well.
	Sickness string
	// ReadHangs means that a read is stuck at this moment, and with it perhaps the Machine.
	ReadHangs bool
	// Forsaken means that the disk has hung for seconds, and the cluster goes on without the node.
	Forsaken bool
	Scrubbed time.Time // When all sealed files had last been checked, or zero.
}

// Disk does not wait for the disk.
func (g *Group) Disk() DiskHealth {
	var health DiskHealth
	if verdict := g.ward.verdict.Load(); verdict != nil {
		health = *verdict
	}
	health.ReadHangs, health.Scrubbed = g.store.Condition().ReadHangs, g.store.Scrubbed()
	return health
}

// UnlessStalled runs work to its end. Once the group has stopped on a disk that hangs, it waits
// only for grace, since work may be waiting for that disk.
func (g *Group) UnlessStalled(grace time.Duration, work func() error) error {
	patience, giveUp := context.WithCancelCause(context.Background())
	defer giveUp(nil)
	defer context.AfterFunc(g.ctx, func() {
		if cause := context.Cause(g.ctx); errors.Is(cause, storage.ErrStalled) {
			pause(patience, grace, nil)
			giveUp(cause)
		}
	})()
	err := within(patience, work)
	return cmp.Or(context.Cause(patience), err)
}

// ward is what a node knows of sick disks.
type ward struct {
	verdict atomic.Pointer[DiskHealth] // Nil while its own is well.
	peers   sync.Map                   // When each last said that its disk was sick, by ID.
	probing atomic.Bool
}

func (w *ward) holds(id string) bool {
	said, ok := w.peers.Load(id)
	return ok && time.Since(said.(time.Time)) < silentAfter
}

// examiner follows one spell of trouble.
type examiner struct {
	*Group
	symptom   string    // The last that made the disk sick.
	sickUntil time.Time // Unless it is outpaced again.
	needed    time.Time // When the others last failed to elect a leader without this node.
}

// examine sleeps for as long as the disk is sound.
func (g *Group) examine() {
	e := examiner{Group: g}
	for {
		select {
		case <-g.store.Ailing():
		case <-g.ctx.Done():
			return
		}
		for g.ctx.Err() == nil && e.step() {
			pause(g.ctx, examineEvery, nil)
		}
	}
}

// step reports whether there is still cause for concern.
func (e *examiner) step() bool {
	wasSick := e.ward.verdict.Load() != nil
	var probed time.Duration
	if wasSick && e.store.Condition() == (storage.Condition{}) {
		probed = e.probe(e.ctx, time.Second) // A log that is idle says nothing of the disk.
	}
	delay, _ := symptomOf(e.store.Condition(), probed)
	if delay == 0 && !wasSick {
		return false
	}
	quick, sound := e.compareDisks(delay, wasSick)
	// The trouble may have passed meanwhile, for this node as for those that answered.
	condition := e.store.Condition()
	still, symptom := symptomOf(condition, probed)
	outpaced := quick && still > delay/2 && still > farQuicker*schedulingDelay()
	hung := condition.Stuck >= hungAfter
	switch {
	case outpaced:
		e.symptom, e.sickUntil = symptom, time.Now().Add(e.tuning.convalescence)
	case hung: // Perhaps they all are, and then none should stay away for longer than it must.
		e.symptom = symptom
	case time.Now().After(e.sickUntil):
		e.discharge()
		return still > 0
	}
	if !wasSick {
		e.logger.Warn("this node's disk is sick, so it is not ready", "reason", e.symptom, "others_are_quicker", outpaced)
	}
	e.ward.verdict.Store(&DiskHealth{Sickness: e.symptom, Forsaken: outpaced && hung && !condition.Background})
	if e.transport.Barred() && time.Since(e.leaderContact()) > neededAfter {
		e.needed = time.Now()
	}
	excused := condition.Stuck == 0 && time.Since(e.needed) < neededFor
	e.transport.Bar(sound && !excused)
	if outpaced && !excused {
		e.resign(e.symptom)
	}
	return true
}

func (e *examiner) discharge() {
	e.transport.Bar(false)
	if e.ward.verdict.Swap(nil) != nil {
		e.logger.Info("this node's disk is no longer sick")
	}
}

// symptomOf returns the longest delay that is cause for concern, or zero, and describes it.
func symptomOf(c storage.Condition, probed time.Duration) (time.Duration, string) {
	if c.Stuck > 0 {
		return c.Stuck, fmt.Sprintf("%s has hung for %v", c.Operation, c.Stuck)
	}
	if slow := max(c.Slow, probed); slow >= storage.SlowSync {
		return slow, fmt.Sprintf("a sync takes %v, far longer than on the other nodes", slow.Round(time.Millisecond))
	}
	return 0, ""
}

// schedulingDelay samples the wait for a processor, which on a busy machine is part of the time
// that every operation seems to take.
func schedulingDelay() time.Duration {
	began := time.Now()
	time.Sleep(time.Microsecond)
	runtime.Gosched()
	return time.Since(began)
}

// probe returns how long a sync takes, or the limit if that is less. One runs at a time.
func (g *Group) probe(ctx context.Context, limit time.Duration) time.Duration {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for !g.ward.probing.CompareAndSwap(false, true) {
		if pause(ctx, time.Millisecond, nil); ctx.Err() != nil {
			return limit
		}
	}
	began := time.Now()
	err := within(ctx, func() error {
		defer g.ward.probing.Store(false)
		return g.store.Probe()
	})
	if err != nil {
		return limit
	}
	return time.Since(began)
}

// compareDisks reports whether the other voters could make a majority of disks that are far
// quicker than one with this delay, and of disks that work at all.
func (g *Group) compareDisks(delay time.Duration, sick bool) (quick, sound bool) {
	voters := g.voters()
	majority := len(voters)/2 + 1
	others := slices.DeleteFunc(voters, func(id string) bool { return id == g.id })
	limit := min(delay/farQuicker, time.Second)
	answers := make(chan *clusterpb.DiskAnswer, len(others))
	for _, id := range others {
		go func() {
			ctx, cancel := context.WithTimeout(g.ctx, limit+pollTimeout)
			defer cancel()
			answer, err := clusterpb.NewDisksClient(g.mesh.Link(id).Control).Compare(ctx, &clusterpb.DiskQuery{Limit: int64(limit), Sick: sick})
			if status.Code(err) == codes.Unimplemented { // Any disk is likely to be better than one that hangs.
				answer = &clusterpb.DiskAnswer{Quick: delay >= hungAfter, Sound: true}
			}
			answers <- answer
		}()
	}
	var quickOnes, soundOnes int
	for range others {
		answer := <-answers
		if answer.GetSound() {
			soundOnes++
		}
		if answer.GetQuick() {
			if quickOnes++; quickOnes == majority {
				break
			}
		}
	}
	return quickOnes >= majority, soundOnes >= majority
}

// diskServer answers members whose disks are in trouble.
type diskServer struct {
	clusterpb.UnimplementedDisksServer
	g *Group
}

// Compare probes the disk only if its recent syncs leave the answer open, so as not to load a slow one.
func (s diskServer) Compare(ctx context.Context, query *clusterpb.DiskQuery) (*clusterpb.DiskAnswer, error) {
	g, limit := s.g, time.Duration(query.Limit)
	if query.Sick {
		g.ward.peers.Store(mesh.Caller(ctx), time.Now())
	}
	sound := g.ward.verdict.Load() == nil && g.store.Condition().Stuck == 0
	quick := sound && g.store.WorstSync() < limit && g.probe(ctx, limit) < limit
	return &clusterpb.DiskAnswer{Quick: quick, Sound: sound}, nil
}
