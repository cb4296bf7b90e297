package fsm

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"warren/fsm/command"
)

func (s *script) ready(queue string) int {
	return s.machine().vhosts.Get("/").queues.Get(queue).ready.Len()
}

func bodies(n int) string { return "m" + strings.Repeat(",m", n-1) }

func TestSettlingInATransactionMovesNoDelivery(t *testing.T) {
	s := newScript(t, 1)
	s.runAll("a queue q; a tx; a consume q c; b publish - q " + bodies(1000) + "; a ack 0 multiple; a ack 0 multiple; a recover")
	c := s.channel("a")
	ch := s.machine().epochs.Get(c.Epoch).channels.Get(c.Handle)
	if held, noted := ch.unacked.Len(), ch.uncommitted.settlements.Len(); held != 1000 || noted != 1 {
		t.Fatalf("%d deliveries are in their place, and %d settlements are noted", held, noted)
	}
}

func TestATransactionMayEnqueueOnlySoMuch(t *testing.T) {
	const queues = 500
	s := newScript(t, 1)
	s.runAll(repeat(queues, "a queue q$i; a bind amq.fanout q$i") + "a tx; a publish amq.fanout - " + bodies(maxTransactionEnqueues/queues))
	s.runAll("a commit; wait 0; a publish amq.fanout - " + bodies(maxTransactionEnqueues/queues) + "; a publish - q0 m")
	s.run("a commit")
	s.run("wait 0")
	got := s.describeAll(slices.DeleteFunc(s.takeEffects(), func(e Effect) bool { return e.Kind != Fail }))
	if len(got) != 1 || !strings.Contains(got[0], "PRECONDITION_FAILED - a transaction may not enqueue more than 250000") {
		t.Errorf("the commit gave %q", got)
	}
	if ready := s.ready("q0"); ready != maxTransactionEnqueues/queues {
		t.Errorf("a queue has %d messages", ready)
	}
}

func TestABatchThatIsCutShortGoesOnWhereItStopped(t *testing.T) {
	s := newScript(t, 2)
	s.runAll("a queue q; a queue full x-max-length=0 x-overflow=reject-publish; a bind amq.fanout q; a bind amq.fanout full; effort 4")
	c := s.channel("a")
	info, _ := s.machine().Epoch(c.Epoch)
	first := command.EncodeBatch(s.version(), c.Epoch, info.Sequence+1, publishes(c.Handle, parseLine("a publish amq.fanout - 1,2,3,4,5")))
	second := command.EncodeBatch(s.version(), c.Epoch, info.Sequence+2, publishes(c.Handle, parseLine("a publish amq.fanout - 6")))
	var lengths []int
	for _, batch := range [][]byte{first, second, first, first, first, second} {
		s.apply(batch)
		if err := s.check(); err != nil {
			t.Fatal(err)
		}
		lengths = append(lengths, s.ready("q"))
	}
	var order [][]byte
	for _, d := range s.machine().vhosts.Get("/").queues.Get("q").peek(0, 10) {
		order = append(order, s.render(d).Body)
	}
	if !slices.Equal(lengths, []int{2, 2, 4, 5, 5, 6}) || string(bytes.Join(order, nil)) != "123456" {
		t.Fatalf("the queue grew by %v to %s", lengths, order)
	}
}

func TestMessagesMovedInBulkEarnNoBudget(t *testing.T) {
	for name, move := range map[string]string{
		"delayed":  "a exchange x x-delayed-message x-delayed-type=fanout; a bind x q; a publish x - $m x-delay=5; skip 5; tick",
		"redriven": "a queue from; a publish - from $m; redrive from to=q",
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, 1)
			s.runAll("effort 100; a queue q x-message-ttl=1000;" + strings.Replace(move, "$m", bodies(50), 1))
			first := s.ready("q")
			if s.run("wait 0"); first == 0 || first > 10 || s.ready("q") != 50 {
				t.Fatalf("%d messages moved at once, and %d in all", first, s.ready("q"))
			}
		})
	}
}

func TestDeadLettersMultiplyOnlySoFar(t *testing.T) {
	s := newScript(t, 2)
	s.runAll(repeat(9, "a queue q$i x-message-ttl=1 x-dead-letter-exchange=amq.fanout; a bind amq.fanout q$i") + "a publish - q0 m; wait 100")
	// After 8 × 7 copies, a further 6 of each would pass the limit.
	if err := s.check(); err != nil {
		t.Fatal(err)
	}
	if counters := s.machine().counters; counters[ParkedMessages] != 8*7 || counters[DeadLettered] != 1+8+8*7 {
		t.Fatalf("%d died and %d are parked", counters[DeadLettered], counters[ParkedMessages])
	}
}

func TestOneFanOutOfADeadLetterMayBeOfAnyWidth(t *testing.T) {
	s := newScript(t, 1)
	s.runAll(repeat(maxCopies+1, "a queue q$i; a bind amq.fanout q$i") + "a queue from x-max-length=0 x-dead-letter-exchange=amq.fanout; a publish - from m")
	if s.ready("q0") != 1 {
		t.Fatal("the dead letter did not arrive")
	}
}
