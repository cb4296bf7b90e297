package replica

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"warren/fsm/command"
	"warren/node/allowance"
)

// recorder stands in for the group.
type recorder struct {
	t       *testing.T
	room    *allowance.Allowance
	batcher *batcher
	batches []command.Proposal
}

func newRecorder(t *testing.T) *recorder {
	r := &recorder{t: t, room: allowance.New(100 << 20)}
	r.batcher = newBatcher(7, r.room, func() uint32 { return 1 }, func(encoded []byte) {
		batch, err := command.ParseProposal(encoded)
		if err != nil {
			t.Fatal(err)
		}
		r.batches = append(r.batches, batch)
	}, func(time.Duration) {})
	r.batcher.sizer.committed(time.Microsecond) // However slowly the test runs.
	return r
}

func (r *recorder) source() *Source { return &Source{batcher: r.batcher} }

// fillFlight makes later commands wait.
func (r *recorder) fillFlight() {
	for range minFlight {
		r.source().Submit(commands(r.batcher.sizer.lightLoad(), 0))
	}
}

func (r *recorder) handles(batch int) (handles []command.Handle) {
	for rest := r.batches[batch].Commands; len(rest) > 0; {
		var c command.Command
		next, err := c.Next(rest)
		if err != nil {
			r.t.Fatal(err)
		}
		handles, rest = append(handles, c.Handle), next
	}
	return handles
}

func (r *recorder) sequences() (sequences []uint64) {
	for _, batch := range r.batches {
		sequences = append(sequences, batch.Sequence)
	}
	return sequences
}

func commands(size int, handles ...command.Handle) (encoded []byte) {
	for _, h := range handles {
		encoded = command.Command{Op: command.Publish, Handle: h, Payload: make([]byte, size)}.Append(encoded)
	}
	return encoded
}

func TestCommandsGatherOnlyWhileABatchIsInFlight(t *testing.T) {
	r := newRecorder(t)
	s := r.source()
	for h := range command.Handle(5) {
		s.Submit(commands(10, h))
	}
	if got := r.sequences(); !slices.Equal(got, []uint64{1}) {
		t.Fatalf("sent %v before any was applied", got)
	}
	r.batcher.applied(1, 0, 10, 1)
	if got := r.handles(1); !slices.Equal(got, []command.Handle{1, 2, 3, 4}) {
		t.Errorf("the second batch holds %v", got)
	}
}

func TestAFloodDoesNotDelayAnotherSource(t *testing.T) {
	r := newRecorder(t)
	r.fillFlight()
	flood := r.source()
	for range 100 {
		flood.Submit(commands(restingBatchBytes/2, 1))
	}
	acks := r.source()
	for range 3 {
		acks.Submit(commands(10, 2))
	}
	r.batcher.applied(1, 0, 10, 1)
	if got := r.handles(minFlight); !slices.Equal(got, []command.Handle{1, 2, 2, 2, 1}) {
		t.Errorf("the next batch holds %v", got)
	}
}

func TestWideFanOutShrinksBatchesAndKeepsOrder(t *testing.T) {
	r := newRecorder(t)
	r.fillFlight()
	r.source().Submit(commands(93, 1, 2, 3, 4, 5)) // 100 bytes each.
	r.batcher.applied(minFlight, 0, 100, maxBatchEnqueues/2)
	r.batcher.applied(minFlight+1, 0, 200, maxBatchEnqueues)
	if first, second := r.handles(minFlight), r.handles(minFlight+1); !slices.Equal(first, []command.Handle{1, 2}) || !slices.Equal(second, []command.Handle{3, 4}) {
		t.Errorf("the batches hold %v and %v", first, second)
	}
}

func TestResendRepeatsWhatIsNotApplied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRecorder(t)
		r.fillFlight()
		r.batcher.applied(1, 0, 10, 0)
		r.batcher.resend(time.Second)
		time.Sleep(time.Second)
		r.batcher.resend(time.Second)
		if got := r.sequences(); !slices.Equal(got, []uint64{1, 2, 3, 2, 3}) {
			t.Errorf("sent %v", got)
		}
	})
}

func TestResendsBackOffUntilThereIsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRecorder(t)
		r.fillFlight()
		var resentAt []int
		for second := 1; second <= 9; second++ {
			time.Sleep(time.Second)
			sent := len(r.batches)
			if r.batcher.resend(time.Second); len(r.batches) > sent {
				resentAt = append(resentAt, second)
			}
			if second == 8 {
				r.batcher.applied(1, 0, 10, 0)
			}
		}
		if !slices.Equal(resentAt, []int{1, 3, 7, 9}) {
			t.Errorf("sent again after %v seconds", resentAt)
		}
	})
}

func TestABatchThatIsCutShortIsProposedUntilItIsDone(t *testing.T) {
	r := newRecorder(t)
	r.source().Submit(commands(93, 1, 2, 3)) // 100 bytes each.
	r.source().Submit(commands(r.batcher.sizer.lightLoad(), 4))
	r.source().Submit(commands(93, 5))
	r.source().Submit(commands(93, 6, 7))
	r.batcher.applied(0, 100, 300, 2*maxBatchEnqueues)
	r.batcher.applied(0, 100, 100, 0) // The second batch, which is ignored.
	r.batcher.applied(0, 200, 300, 2*maxBatchEnqueues)
	r.batcher.applied(1, 0, 300, 2*maxBatchEnqueues)
	if got := r.sequences(); !slices.Equal(got, []uint64{1, 2, 3, 1, 1, 2, 3, 4}) {
		t.Fatalf("sent %v", got)
	}
	if got := r.handles(7); !slices.Equal(got, []command.Handle{6}) {
		t.Errorf("the next new batch holds %v", got)
	}
}

func TestAFullSourceWaitsUntilItsCommandsAreSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRecorder(t)
		r.fillFlight()
		full := r.source()
		full.Submit(commands(maxWaitingBytes, 1))
		if err := r.source().Wait(t.Context(), false); err != nil {
			t.Fatalf("a consumer was held up: %v", err)
		}
		returned := make(chan error, 2)
		go func() { returned <- full.Wait(context.Background(), false) }()
		go func() { returned <- r.source().Wait(context.Background(), true) }()
		if synctest.Wait(); len(returned) != 0 {
			t.Fatal("Wait returned without room")
		}
		r.batcher.applied(1, 0, 10, 0)
		if synctest.Wait(); len(returned) != 2 {
			t.Error("Wait did not return once there was room")
		}
	})
}

func TestAWideFanOutHoldsPublishersBackSooner(t *testing.T) {
	r := newRecorder(t)
	r.fillFlight()
	s := r.source()
	s.Submit(commands(64<<10, 1))
	if s.lackOfRoom(true) != nil {
		t.Fatal("a publisher was held up with little waiting")
	}
	r.batcher.sizer.adapt(100, 10_000)
	if s.lackOfRoom(true) == nil {
		t.Error("a publisher may go on with millions of enqueues waiting")
	}
	if s.lackOfRoom(false) != nil {
		t.Error("a consumer was held up")
	}
}
