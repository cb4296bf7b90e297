package replica

import (
	"slices"
	"testing"

	"warren/fsm/command"
	"warren/node/allowance"
)

// relayParcel pays for a parcel of one command, and submits it.
func (r *recorder) relayParcel(s *Source, size int, handle command.Handle) Parcel {
	encoded := commands(size, handle)
	p := NewParcel(len(encoded))
	p.Commands = append(p.Commands, encoded...)
	r.room.LargeMessages.Charge(ParcelCost(len(encoded)))
	s.RelayParcel(p, allowance.Lot{Share: r.room.LargeMessages, Size: ParcelCost(len(encoded))})
	return p
}

func TestALargeParcelIsABatchAsItIsAndIsPaidForUntilApplied(t *testing.T) {
	r := newRecorder(t)
	r.fillFlight()
	s := r.source()
	s.Submit(commands(10, 1))
	p := r.relayParcel(s, loneBytes, 2)
	s.Submit(commands(10, 3))
	r.batcher.applied(minFlight, 0, 10, 0)
	for i, want := range []command.Handle{1, 2, 3} {
		if got := r.handles(minFlight + i); !slices.Equal(got, []command.Handle{want}) {
			t.Fatalf("batch %d holds %v", i, got)
		}
	}
	if &r.batches[minFlight+1].Commands[0] != &p.Commands[0] {
		t.Error("the parcel was copied")
	}
	held := r.room.LargeMessages.Used()
	r.batcher.applied(minFlight+3, 0, 10, 0)
	if left := r.room.LargeMessages.Used() + r.room.Commands.Used(); held < loneBytes || left != 0 {
		t.Errorf("%d bytes were held in flight, and %d after", held, left)
	}
}

func TestAnEndedEpochGivesAllItsRoomBack(t *testing.T) {
	r := newRecorder(t)
	s := r.source()
	for range 2 * minFlight {
		r.relayParcel(s, loneBytes/2, 1)
		s.Submit(commands(100_000, 1))
	}
	r.batcher.close()
	r.relayParcel(s, loneBytes, 1)
	if left := r.room.LargeMessages.Used() + r.room.Commands.Used(); left != 0 {
		t.Errorf("%d bytes are still held", left)
	}
}

func TestWithoutRoomASourceHasOneBufferWaiting(t *testing.T) {
	r := newRecorder(t)
	r.fillFlight()
	r.room.Commands.Charge(int(r.room.Size()))
	s := r.source()
	if s.lackOfRoom(false) != nil {
		t.Fatal("a source with nothing waiting was held up")
	}
	if s.Submit(commands(10, 1)); s.lackOfRoom(false) == nil {
		t.Error("it may add more")
	}
}
