package fsm

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"warren/amqpwire"
	"warren/fsm/command"
	"warren/fsm/feature"
	"warren/fsm/footprint/heaptest"
)

const batchSize = 1000

var benchBody = strings.Repeat("x", 100)

func (s *script) runAll(text string) {
	for line := range strings.SplitSeq(text, ";") {
		if line = strings.TrimSpace(line); line != "" {
			s.run(line)
		}
	}
	for _, e := range s.takeEffects() {
		if e.Kind == Fail {
			s.tb.Fatal(s.describe(e))
		}
	}
}

// flow returns a function that publishes a batch and acknowledges what it delivers, one by one.
func flow(s *script, publish string) (round func()) {
	m, c := s.machine(), s.channel("a")
	ch := m.epochs.Get(c.Epoch).channels.Get(c.Handle)
	var commands, acks, proposal []byte
	for range batchSize {
		commands = append(commands, publishes(c.Handle, parseLine(publish))...)
	}
	var out []Effect
	apply := func(commands []byte) {
		proposal = append(append(proposal[:0], command.EncodeBatch(feature.Latest, c.Epoch, ch.epoch.Sequence+1, nil)...), commands...)
		out, _ = m.Apply(Meta{Time: s.now}, proposal, out[:0])
	}
	ack := new(amqpwire.BasicAck)
	return func() {
		for apply(commands); ch.unacked.Len() > 0; apply(acks) {
			acks = command.AppendNumber(acks[:0], command.Written, c.Handle, ch.lastTag)
			for ack.DeliveryTag = ch.unacked.First().tag; ack.DeliveryTag <= ch.lastTag; ack.DeliveryTag++ {
				acks = command.AppendMethod(acks, c.Handle, 0, ack)
			}
		}
	}
}

func repeat(n int, format string) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(strings.ReplaceAll(format, "$i", fmt.Sprint(i)) + ";")
	}
	return text.String()
}

// BenchmarkFlow times a message from its publish to its ack, the encoding of the ack included.
func BenchmarkFlow(b *testing.B) {
	const plain = "a queue q x-queue-type=quorum; a confirm; a consume q c;"
	for _, bench := range []struct{ name, setup, publish string }{
		{"plain", plain, "- q"},
		{"queued", "a qos 100;" + plain, "- q"},
		{"1000-consumers", plain + repeat(1000, "a consume q c$i"), "- q"},
		{"fanout-10", repeat(10, "a queue q$i; a bind amq.fanout q$i; a consume q$i c$i"), "amq.fanout -"},
		{"fanout-1000", repeat(1000, "a queue q$i; a bind amq.fanout q$i; a consume q$i c$i"), "amq.fanout -"},
		{"topic-100000", plain + repeat(100_000, "a bind amq.topic q *.k$i.#"), "amq.topic a.k7.b.c"},
		{"headers-100000", plain + repeat(100_000, "a bind amq.headers q - app=shop tenant=$i"), "amq.headers -"},
	} {
		b.Run(bench.name, func(b *testing.B) {
			s := newScript(b, 1)
			s.runAll(bench.setup)
			round := flow(s, "a publish "+bench.publish+" "+benchBody+" app=shop tenant=7")
			b.ReportAllocs()
			for b.Loop() {
				round()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(s.machine().counters[Acked]), "ns/delivery")
		})
	}
}

func TestPlainMessagesAllocateNothing(t *testing.T) {
	s := newScript(t, 1)
	s.runAll("a queue q x-queue-type=quorum; a confirm; a qos 500; a consume q c")
	// Chunks come from a sync.Pool, which drops some under the race detector.
	if allocs := testing.AllocsPerRun(20, flow(s, "a publish - q body")); allocs > batchSize/20 {
		t.Errorf("%v allocations for %d messages", allocs, batchSize)
	}
	if acked := s.machine().counters[Acked]; acked != 21*batchSize {
		t.Errorf("%d messages were acknowledged", acked)
	}
}

// stopwatch times the proposals of a phase.
type stopwatch struct {
	*script
	total, longest time.Duration
}

func (w *stopwatch) time(step func()) {
	start := time.Now()
	step()
	took := time.Since(start)
	w.total, w.longest = w.total+took, max(w.longest, took)
	w.effects = w.effects[:0]
}

func (w *stopwatch) report(b *testing.B, phase string, messages int) {
	b.ReportMetric(float64(w.total)/float64(messages), phase+"-ns/msg")
	b.ReportMetric(w.longest.Seconds()*1000, phase+"-max-ms")
	w.total, w.longest = 0, 0
}

func (w *stopwatch) fill(publish string, messages int) {
	c, random := w.channel("a"), rand.New(rand.NewPCG(1, 1))
	for range messages / batchSize {
		var commands []byte
		for range batchSize {
			line := strings.NewReplacer("$t", fmt.Sprint(100_000+random.IntN(100_000)), "$p", fmt.Sprint(random.IntN(10)), "$id", fmt.Sprint(random.Int())).Replace(publish)
			commands = append(commands, publishes(c.Handle, parseLine(line))...)
		}
		w.now++
		w.time(func() { w.send(c.Epoch, commands) })
	}
}

// finish runs a line, and then acknowledges and ticks until nothing is left to do.
func (w *stopwatch) finish(line, settle string) {
	w.time(func() { w.run(line) })
	c := w.channel("a")
	ch := w.machine().epochs.Get(c.Epoch).channels.Get(c.Handle)
	for busy := true; busy; {
		if busy = ch.unacked.Len() > 0 && settle != ""; busy {
			w.time(func() { w.run(fmt.Sprint("a written ", ch.lastTag)); w.run(settle) })
		}
		w.time(func() { busy = w.tickIfDue(w.now) || busy })
	}
}

// BenchmarkBacklog fills a queue and empties it, and reports the time per message, the longest
// proposal and the memory. Run it with -benchtime 1x.
func BenchmarkBacklog(b *testing.B) {
	const (
		deadLetters = " x-dead-letter-exchange= x-dead-letter-routing-key=dead; a queue dead"
		consume     = "a consume q c"
		ack         = "a ack 0 multiple"
	)
	for _, bench := range []struct{ name, setup, publish, prepare, start, settle string }{
		{"plain", "", "- q m", "", consume, ack},
		{"priorities", "x-max-priority=9", "- q m priority=$p", "", consume, ack},
		{"purge", "", "- q m", "", "a purge q", ""},
		{"queue-ttl", "x-message-ttl=100000", "- q m", "skip 999999", "tick", ""},
		{"message-ttl", "", "- q m expiration=$t", "skip 999999", "tick", ""},
		{"expire-to-dlx", "x-message-ttl=100000" + deadLetters, "- q m", "skip 999999", "tick", ""},
		{"reject-to-dlx", deadLetters, "- q m", "", consume, "a nack 0 multiple"},
		{"overflow-to-dlx", "x-max-length=1000" + deadLetters, "- q m", "", "a purge q", ""},
		{"park", "x-delivery-limit=0", "- q m", "", consume, "a nack 0 multiple requeue"},
		{"retry", "x-delayed-retry-min=100000", "- q m", "", consume, "a nack 0 multiple requeue"},
		{"delay", "; a exchange x x-delayed-message x-delayed-type=fanout; a bind x q", "x - m x-delay=$t", "skip 999999", "tick", ""},
		{"deduplicate", "x-message-deduplication=true", "- q m id=i$id", "skip 999999", "tick", ""},
		{"requeue", "; a qos 0", "- q m", consume + ";" + repeat(130, "a written 9999999") + "a cancel c", "a recover", ""},
		{"redrive", "; a queue to", "- q m", "", "redrive q to=to", ""},
	} {
		for _, messages := range []int{10_000, 1_000_000} {
			b.Run(fmt.Sprint(bench.name, "/", messages), func(b *testing.B) {
				for b.Loop() {
					w := &stopwatch{script: newScript(b, 1)}
					w.runAll("a qos 1000; a queue q " + bench.setup)
					before := heaptest.InUse()
					w.fill("a publish "+bench.publish, messages)
					used := heaptest.InUse() - before
					for _, entry := range w.log.entries {
						used -= int64(cap(bytes.Clone(entry))) // A clone shows how far the allocator rounds up.
					}
					b.ReportMetric(float64(used)/float64(messages), "B/msg")
					w.report(b, "fill", messages)
					w.runAll(bench.prepare)
					w.finish(bench.start, bench.settle)
					w.report(b, "empty", messages)
				}
			})
		}
	}
}

// BenchmarkSnapshot times the pause, the encoding and the restoring of many queues and messages.
func BenchmarkSnapshot(b *testing.B) {
	for _, size := range []struct{ queues, messages int }{{1, 10_000_000}, {100_000, 0}} {
		b.Run(fmt.Sprintf("%d-queues/%d-messages", size.queues, size.messages), func(b *testing.B) {
			s := newScript(b, 1)
			before := heaptest.InUse()
			s.runAll(repeat(size.queues, "a queue q$i durable x-queue-type=quorum; a bind amq.direct q$i k$i"))
			c := s.channel("a")
			commands := publishes(c.Handle, parseLine("a publish - q0 m"+strings.Repeat(",m", batchSize-1)))
			for range size.messages / batchSize {
				s.send(c.Epoch, commands)
				clear(s.log.entries)
			}
			s.log.entries = nil
			used := heaptest.InUse() - before
			var pause, encoding, restoring stopwatch
			pause.script, encoding.script, restoring.script = s, s, s
			for b.Loop() {
				var snapshot *Snapshot
				var encoded []byte
				pause.time(func() { snapshot = s.machine().Snapshot() })
				encoding.time(func() { encoded = encode(b, snapshot) })
				restoring.time(func() {
					if _, err := Restore(bytes.NewReader(encoded), nil); err != nil {
						b.Fatal(err)
					}
				})
			}
			b.ReportMetric(float64(used)/(1<<20), "MiB")
			b.ReportMetric(pause.longest.Seconds()*1000, "pause-ms")
			b.ReportMetric(encoding.longest.Seconds()*1000, "encode-ms")
			b.ReportMetric(restoring.longest.Seconds()*1000, "restore-ms")
		})
	}
}
