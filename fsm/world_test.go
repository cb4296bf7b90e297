package fsm

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"testing"
	"time"

	"warren/fsm/command"
	"warren/fsm/feature"
	"warren/proto/commandpb"
)

// memoryLog holds one proposal per entry, behind some padding, so that offsets are put to the test.
type memoryLog struct{ entries [][]byte }

const entryPadding = 7

func (l *memoryLog) Read(ref Ref) ([]byte, error) {
	return l.entries[ref.Index][ref.Offset-entryPadding:][:ref.Size], nil
}

// world is a log and the replicas that apply it, the first of which is never restored.
type world struct {
	tb       testing.TB
	log      memoryLog
	replicas []*Machine
	now      int64
	effects  []Effect // Since they were last taken.
	epochs   map[string]command.Epoch
	foundAt  uint32
	timed    func(time.Duration) // If set, it is told of each proposal, whose effects are dropped.
}

// startTime is 2030-01-01, in Unix milliseconds.
const startTime = 1_893_456_000_000

func newWorld(tb testing.TB, replicas int) *world {
	w := &world{tb: tb, now: 1000, foundAt: feature.Latest, epochs: make(map[string]command.Epoch)}
	for range replicas {
		w.replicas = append(w.replicas, New(&w.log))
	}
	return w
}

func (w *world) machine() *Machine { return w.replicas[0] }

func (w *world) version() uint32 { return w.machine().Features().Version }

// apply gives a proposal to every replica, all of which must answer alike.
func (w *world) apply(proposal []byte) {
	at := Meta{Index: uint64(len(w.log.entries)), Offset: entryPadding, Time: w.now, Wall: startTime + w.now}
	w.log.entries = append(w.log.entries, proposal)
	before := len(w.effects)
	var err error
	start := time.Now()
	if w.effects, err = w.machine().Apply(at, proposal, w.effects); err != nil {
		w.tb.Fatal(err)
	}
	if w.timed != nil {
		w.timed(time.Since(start))
		w.effects = w.effects[:before]
	}
	want := w.effects[before:]
	for i, m := range w.replicas[1:] {
		got, err := m.Apply(at, proposal, nil)
		if err != nil || len(got)+len(want) > 0 && !reflect.DeepEqual(got, want) {
			w.tb.Fatalf("entry %d: replica %d gave %+v, %v; want %+v", at.Index, i+1, got, err, want)
		}
	}
}

func (w *world) control(c *commandpb.Control) {
	proposal, err := command.EncodeControl(w.version(), c)
	if err != nil {
		w.tb.Fatal(err)
	}
	w.apply(proposal)
}

// start opens the next epoch of a node.
func (w *world) start(node string, cold bool) {
	openings := w.machine().Openings()
	w.epochs[node] = command.Epoch(1000 + openings)
	w.control(&commandpb.Control{Kind: &commandpb.Control_OpenEpoch{OpenEpoch: &commandpb.OpenEpoch{
		Epoch: uint64(w.epochs[node]), NodeId: node, NodeName: node, Openings: openings, ColdStart: cold, MaxVersion: feature.Latest,
		Founding: &commandpb.Founding{Vhost: "/", User: "guest", ClusterName: "test", Version: w.foundAt},
	}}})
}

// send applies commands as the next batch of an epoch, again for as long as it is cut short.
func (w *world) send(epoch command.Epoch, commands []byte) {
	info, _ := w.machine().Epoch(epoch)
	batch := command.EncodeBatch(w.version(), epoch, info.Sequence+1, commands)
	for more := true; more; more = info.Partial > 0 {
		w.apply(batch)
		info, _ = w.machine().Epoch(epoch)
	}
}

func (w *world) tick() {
	w.control(&commandpb.Control{Kind: &commandpb.Control_Tick{Tick: &commandpb.Tick{}}})
}

// tickIfDue does what the leader does, up to a time.
func (w *world) tickIfDue(until int64) bool {
	due, ok := w.machine().NextDeadline()
	if ok = ok && due <= until; ok {
		w.now = max(w.now, due)
		w.tick()
	}
	return ok
}

func (w *world) wait(ms int64) {
	until := w.now + ms
	for ticks := 0; w.tickIfDue(until); ticks++ {
		if ticks > 100_000 {
			w.tb.Fatal("the machine asks for ticks without end")
		}
	}
	w.now = until
}

func (w *world) takeEffects() []Effect {
	effects := w.effects
	w.effects = nil
	return effects
}

func encode(tb testing.TB, s *Snapshot) []byte {
	var encoded bytes.Buffer
	if err := s.Encode(&encoded); err != nil {
		tb.Fatal(err)
	}
	return encoded.Bytes()
}

// restore replaces a replica by its snapshot, which must equal that of the first.
func (w *world) restore(i int) error {
	encoded := encode(w.tb, w.replicas[i].Snapshot())
	if !bytes.Equal(encoded, encode(w.tb, w.machine().Snapshot())) {
		return fmt.Errorf("replica %d differs from the first", i)
	}
	restored, err := Restore(bytes.NewReader(encoded), &w.log)
	if err != nil {
		return err
	}
	w.replicas[i] = restored
	return sameAccount(w.machine(), restored)
}

// sameAccount compares what a machine has kept count of with what another has worked out anew.
func sameAccount(kept, restored *Machine) error {
	if kept.account != restored.account || !maps.Equal(kept.blockages, restored.blockages) || kept.Alarm() != restored.Alarm() {
		return fmt.Errorf("the account is %+v, and after a restore %+v", kept.account, restored.account)
	}
	for v := range kept.vhosts.All() {
		if held := restored.vhosts.Get(v.name).held; held != v.held {
			return fmt.Errorf("vhost %s holds %+v, and after a restore %+v", v.name, v.held, held)
		}
	}
	return nil
}

// shrinkEffort makes a few messages count as bulk, and as enough for a batch.
func shrinkEffort(tb testing.TB, units int) {
	override(tb, &fullEffort, effort{units, units, fullEffort.steps})
	override(tb, &batchEnqueues, uint64(units))
}

// shrinkSteps does the same for all other work.
func shrinkSteps(tb testing.TB, steps int) {
	override(tb, &fullEffort.steps, steps)
	override(tb, &wideFanOut, 2)
}

func override[T any](tb testing.TB, variable *T, value T) {
	was := *variable
	*variable = value
	tb.Cleanup(func() { *variable = was })
}
