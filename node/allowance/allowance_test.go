package allowance

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

const size = 100_000

// ask takes in the background, and returns whether that has been granted by the time of each call.
func ask(t *testing.T, h *Holder, s *Share, n int) (granted func() bool) {
	done := make(chan error, 1)
	go func() { done <- h.Take(t.Context(), s, n) }()
	synctest.Wait()
	return func() bool {
		synctest.Wait()
		return len(done) == 1
	}
}

func TestWaitersAreServedInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, first := New(size).LargeMessages, new(Holder)
		ask(t, first, s, size/2)
		large, little := ask(t, new(Holder), s, size/2), ask(t, new(Holder), s, 1)
		if large() || little() {
			t.Fatal("someone went without room, or out of turn")
		}
		if first.Release(s, size/2); !large() || !little() {
			t.Error("someone still waits")
		}
	})
}

func TestWhatCannotFitGoesAloneAndLeavesOthersTheirFloor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, first := New(size), new(Holder)
		if !ask(t, first, a.LargeMessages, 2*size)() {
			t.Fatal("it waits for room that can never come")
		}
		second := ask(t, new(Holder), a.LargeMessages, 2*size)
		if first.Pass(Lot{a.LargeMessages, 2 * size}); second() {
			t.Error("two went at once")
		}
		if !new(Holder).TryTake(a.SmallMessages, 100) || a.Outgoing.Room() == 0 || !a.Sockets.Claim(size/2, 0) {
			t.Error("it has starved another share")
		}
		if a.LargeMessages.Release(2 * size); !second() {
			t.Error("the second still waits")
		}
	})
}

func TestOfHoldersThatWaitForEachOtherOnlyTheLargestOverdraws(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, lesser, greater := New(size), new(Holder), new(Holder)
		ask(t, lesser, a.SmallMessages, size/4)
		ask(t, greater, a.LargeMessages, size/3)
		lesserMore := ask(t, lesser, a.LargeMessages, size/2)
		greaterMore := ask(t, greater, a.SmallMessages, size/2)
		if lesserMore() || !greaterMore() {
			t.Fatalf("granted to the lesser: %v, to the greater: %v", lesserMore(), greaterMore())
		}
		greater.Release(a.SmallMessages, size/2)
		if greater.Release(a.LargeMessages, size/3); !lesserMore() {
			t.Error("the lesser still waits")
		}
	})
}

func TestAWaiterThatGivesUpLetsTheNextGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(size).Requests
		s.Charge(size / 2)
		ctx, cancel := context.WithCancel(t.Context())
		gaveUp := make(chan error)
		go func() { gaveUp <- new(Holder).Take(ctx, s, size) }()
		synctest.Wait()
		next := ask(t, new(Holder), s, 1)
		if cancel(); !errors.Is(<-gaveUp, context.Canceled) || !next() || s.Used() != size/2+1 {
			t.Errorf("the next went: %v, and %d are used", next(), s.Used())
		}
	})
}

func TestClaimsCompeteOnlyWithClaims(t *testing.T) {
	a := New(size)
	a.Outgoing.Charge(size / 2)
	if !a.Sockets.Claim(int(a.Sockets.Most()), 0) || a.Sockets.Claim(1, 0) || a.Transactions.Claim(size/10, 0) {
		t.Error("claims do not stop exactly at the limit")
	}
	if got, want := a.Outgoing.Excess(), size/2-a.Outgoing.floor; got != want {
		t.Errorf("the excess is %d, not %d", got, want)
	}
}

func TestBuffersShrinkAsRoomDoes(t *testing.T) {
	s := New(100 << 20).Outgoing
	roomy := s.BufferSize(256<<10, 8<<10)
	s.Charge(100 << 20)
	if tight := s.BufferSize(256<<10, 8<<10); roomy != 256<<10 || tight != 8<<10 {
		t.Errorf("%d with room, and %d without", roomy, tight)
	}
}

func TestOnlyASlowClientFallsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var steady, trickling Pace
		for range 10 {
			steady.Begin()
			trickling.Begin()
			time.Sleep(time.Second)
			steady.End(MinRate)
			trickling.End(100)
			time.Sleep(time.Minute) // The node's own delay.
		}
		steady.Begin()
		trickling.Begin()
		if time.Sleep(time.Second); steady.Lag() > Grace || trickling.Lag() <= Grace {
			t.Errorf("they lag by %v and %v", steady.Lag(), trickling.Lag())
		}
	})
}
