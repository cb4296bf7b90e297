package fsm

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"warren/fsm/footprint/heaptest"
)

// greeds are ways to make the state grow. Each is run many times, with its number for $i.
var greeds = map[string]struct {
	times        int
	setup, again string
}{
	"backlog":       {100, "a queue q", "a publish - q m times=2000"},
	"short queues":  {2000, "", "a queue q$i; a publish - q$i m times=$n"},
	"used queues":   {2000, "", "a queue q$i x-message-ttl=9$i; a bind amq.direct q$i k$i; a publish - q$i m,m; a consume q$i c; a ack 0 multiple; a cancel c"},
	"arguments":     {300, "", "a queue q$i text=" + strings.Repeat("t", 9000) + "$i; a exchange x$i topic n=$i; a bind amq.headers q$i - a=$i b=$i c=$i"},
	"exchanges":     {2000, "", "a exchange x$i topic; a bind-exchange amq.topic x$i a.b.c$i.d.e.f.g"},
	"priorities":    {3000, "a queue q x-max-priority=9", "a publish - q m times=30 priority=$n expiration=99999$n"},
	"delays":        {3000, "a exchange x x-delayed-message x-delayed-type=fanout", "a publish x - m times=30 x-delay=9999$n"},
	"dead letters":  {3000, "a queue dead; a queue q x-max-length=0 x-dead-letter-exchange= x-dead-letter-routing-key=dead", "a publish - q m times=$n; skip 1000"},
	"parking":       {2000, "", "a queue q$i x-message-ttl=0 x-dead-letter-exchange=missing; a publish - q$i m; a delete q$i"},
	"fan-out":       {300, repeat(100, "a queue q$i; a bind amq.fanout q$i") + "a queue from x-max-length=0 x-dead-letter-exchange=amq.fanout", "a publish - from m; skip 1000"},
	"retries":       {100, "a queue q x-delayed-retry-min=9999999; a consume q c", "a publish - q m times=500; a written 9999999; a nack 0 multiple requeue"},
	"deliveries":    {100, "a queue q x-consumer-timeout=9999999; a consume q c", "a publish - q m times=500; a written 9999999"},
	"deduplication": {20_000, "a queue q x-max-length=0 x-message-deduplication=true", "a publish - q m id=i$i"},
	"connections":   {2000, "a queue q", "c$i consume q c; b publish - q m times=$n; c$i ack 0 multiple"},
	"consumers":     {10_000, "a queue q", "a consume q c$i x-priority=$n"},
	"deleted":       {3000, "", "a queue q n=$i; a publish - q m; a consume q c; a delete q"},
	"imports":       {20, "", "import x$i- x-consistent-hash 200; wait 0"},
}

func (s *script) runGreed(lines string, i int) {
	for line := range strings.SplitSeq(strings.NewReplacer("$i", fmt.Sprint(i), "$n", fmt.Sprint(1+i*7%9)).Replace(lines), ";") {
		if line = strings.TrimSpace(line); line != "" {
			s.run(line)
		}
	}
	s.effects = nil
}

// checkAgainstHeap ends a script by comparing its account with what its machine really takes, and
// with what a restored one does.
func checkAgainstHeap(t *testing.T, s *script, most float64) {
	const scratch = 256 << 10
	account, encoded := s.machine().Usage().Memory, encode(t, s.machine().Snapshot())
	with := heaptest.InUse()
	s.replicas = nil
	live := with - heaptest.InUse()
	restored := heaptest.Measure(func() any {
		m, err := Restore(bytes.NewReader(encoded), &s.log)
		if err != nil {
			t.Fatal(err)
		}
		return m
	})
	runtime.KeepAlive(s)
	used := max(live, restored)
	t.Logf("the account is %d, which is %.1f times the heap", account, float64(account)/float64(used))
	if used > account+scratch || float64(account) > most*float64(used+scratch) {
		t.Errorf("the account is %d, but the machine takes %d, and %d once restored", account, live, restored)
	}
}

func TestEachCostCoversTheHeap(t *testing.T) {
	for name, greed := range greeds {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, 1)
			s.runGreed(greed.setup, 0)
			for i := range greed.times {
				s.runGreed(greed.again, i)
			}
			checkAgainstHeap(t, s, 4)
		})
	}
}

// TestSimulatedGreed runs all kinds of greed at once, and without regard to refusals and blocks.
func TestSimulatedGreed(t *testing.T) {
	const budget = 2 << 20
	names := slices.Sorted(maps.Keys(greeds))
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			s, random := newScript(t, 1), rand.New(rand.NewPCG(seed, 1))
			s.run(fmt.Sprint("memory ", budget>>10))
			var highest int64
			for round := range 150 {
				greed := greeds[names[random.IntN(len(names))]]
				// Each round has its own client and names, but for the queue that takes dead letters.
				own := strings.NewReplacer("a ", fmt.Sprintf("a%d ", round), " q", fmt.Sprintf(" q%d-", round), " x ", fmt.Sprintf(" x%d ", round))
				s.runGreed(own.Replace(greed.setup), 0)
				for i := range 1 + random.IntN(greed.times/20+1) {
					s.runGreed(own.Replace(greed.again), i)
					highest = max(highest, s.machine().Usage().Memory)
				}
				s.runGreed(fmt.Sprintf("a%d abandon; wait %d", round, random.IntN(100)), 0)
				if random.IntN(8) == 0 {
					s.runGreed("restart n1 cold; memory "+fmt.Sprint(budget>>10), 0)
				}
			}
			const countedTwice = 5 // A channel's sure deliveries are part of its own cost too.
			if most := int64(budget / 100 * (connectLevel + deliveryReserve + countedTwice)); highest > most || highest < budget/2 {
				t.Errorf("the account reached %d of %d", highest, most)
			}
			checkAgainstHeap(t, s, 4)
		})
	}
}

func TestDeduplicationIDsBlockNobody(t *testing.T) {
	s := newScript(t, 2)
	s.runAll("memory 1000; a confirm;" + repeat(2, "a queue q$i x-message-deduplication=true x-cache-ttl=99999999; a consume q$i c$i auto-ack"))
	var notices []string
	publish := func(queue string, from, to int) {
		for i := from; i < to; i++ {
			s.run(fmt.Sprintf("a publish - %s m id=i%d", queue, i))
			s.run("a written 99999999")
		}
		for _, e := range s.takeEffects() {
			if e.Kind == Notice || e.Kind == Pause {
				notices = append(notices, s.describe(e))
			}
		}
	}
	publish("q0", 0, 8000)
	publish("q1", 0, 200)
	publish("q1", 0, 200)
	publish("q0", 7500, 8000)
	if got := strings.Join(notices, ", "); got != "Forgetful {VHost:/ Queue:q0}" {
		t.Errorf("the notices are %q", got)
	}
	if err := s.check(); err != nil || s.machine().counters[Deduplicated] != 700 {
		t.Errorf("%d of 700 duplicates were caught: %v", s.machine().counters[Deduplicated], err)
	}
}

func TestAConsumerWithNoPrefetchLeavesDeliveriesForOthers(t *testing.T) {
	s := newScript(t, 2)
	s.runAll("memory 10000; a queue q; a queue other; a publish - other m times=2000; p publish - q m times=300000; greedy consume q c; wait 0")
	held := func(name string) int {
		c := s.channel(name)
		return s.machine().epochs.Get(c.Epoch).channels.Get(c.Handle).unacked.Len()
	}
	s.runAll("greedy written 999999; wait 1000; b consume other c; b written 999999; wait 1000")
	if greedy, other := held("greedy"), held("b"); greedy > 10_000 || other < fairDeliveries || s.machine().Alarm() != "" {
		t.Fatalf("they hold %d and %d, and the alarm is %q", greedy, other, s.machine().Alarm())
	}
	for rounds := 0; s.machine().counters[Acked] < 300_000 && rounds < 1000; rounds++ {
		s.runAll("greedy written 999999; greedy ack 0 multiple; wait 600")
	}
	if err := s.check(); err != nil || s.machine().counters[Acked] != 300_000 {
		t.Errorf("%d messages were consumed: %v", s.machine().counters[Acked], err)
	}
}

func TestAnImportedExchangeTakesNoMessageBeforeItHasItsBindings(t *testing.T) {
	s := newScript(t, 2)
	s.runAll("a confirm; steps 40; import x fanout 20")
	for s.machine().findExchange("/", "x") == nil {
		s.tick()
	}
	s.runAll("a publish x - m; wait 1000")
	if err := s.check(); err != nil || s.ready("x0") != 1 || s.ready("x19") != 1 {
		t.Errorf("the first queue has %d, and the last %d: %v", s.ready("x0"), s.ready("x19"), err)
	}
}

func TestAnImportThatDoesNotFitLeavesNothing(t *testing.T) {
	s := newScript(t, 2)
	s.runAll("memory 1000")
	before := s.machine().account
	s.run("import x fanout 1000")
	s.run("wait 1000")
	got := s.describeAll(s.takeEffects())
	if len(got) != 1 || !strings.Contains(got[0], "out of memory") || s.machine().account != before {
		t.Errorf("it gave %q, and the account went from %+v to %+v", got, before, s.machine().account)
	}
}

func TestDeadLettersInARoundOfRetriesDoNotWaitForEachOther(t *testing.T) {
	s := newScript(t, 1)
	s.runAll(`memory 1000; a queue work x-dead-letter-exchange= x-dead-letter-routing-key=retry;
		a queue retry x-message-ttl=10 x-dead-letter-exchange= x-dead-letter-routing-key=work;
		b publish - work m times=30000; b abandon; wait 0; a consume work c`)
	for _, settle := range []string{"nack", "ack"} {
		for range 300 {
			s.runAll("a written 9999999; a " + settle + " 0 multiple; wait 100")
		}
	}
	if left := s.machine().vhosts.Get("/").held.Messages; left > 0 {
		t.Errorf("%d messages are left", left)
	}
}
