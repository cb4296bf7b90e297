package fsm

import (
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
)

// bulkWork is all that one command, or one moment, can ask of the machine. In a setup, $N is the
// size, and a line that starts with "each" is sent that often, with its number for $i.
var bulkWork = []struct{ name, setup, line string }{
	{"ack", unacked, "a ack 0 multiple"},
	{"nack", unacked, "a nack 0 multiple requeue"},
	{"reject", "a queue dead;" + strings.Replace(unacked, "queue q", "queue q x-dead-letter-exchange= x-dead-letter-routing-key=dead", 1), "a nack 0 multiple"},
	{"recover", unacked, "a recover"},
	{"close", unacked, "a close"},
	{"commit", unacked + "a tx; each a ack $j", "a commit"},
	{"lose-node", unacked, "end n1"},
	{"close-consumers", "a queue q; each a consume q c$i", "a close"},
	{"qos-consumers", "a queue q; each celery consume q c$i", "celery qos 5"},
	{"revoke-consumers", "a queue q; each a consume q c$i", "permit ^$"},
	{"delete-queue-consumers", "a queue q; each a consume q c$i", "b delete q"},
	{"delete-queue-bindings", "a queue q; each a bind amq.topic q k.$i", "a delete q"},
	{"delete-exchange", "a queue q; a exchange x direct; each a bind x q k$i", "a delete-exchange x"},
	{"exclusive-queues", "each a queue q$i exclusive", "a disconnect"},
	{"import", "", "import x x-consistent-hash $N"},
	{"policy", "each a queue q$i", "policy p . max-length=9"},
	{"delete-vhost", "import x x-consistent-hash $N", "delete-vhost"},
	{"fan-out", "import x fanout $N", "a publish x - m"},
	{"transaction", "a queue q; a tx; a publish - q m times=$T", "a commit"},
	{"transaction-fan-out", "import x fanout $T; a tx; a publish x - m", "a commit"},
	{"get-past-expired", "a queue q; a publish - q m times=$N expiration=1000; a publish - q live; skip 1000", "a get q"},
}

const unacked = "a queue q; a consume q c; each a publish - q m; each a written $j0000; "

// sendEach sends a line many times, in large batches.
func (s *script) sendEach(line string, times int) {
	c := s.channel(parseLine(line).word(0))
	var commands []byte
	for i := range times {
		text := strings.ReplaceAll(strings.ReplaceAll(line, "$i", strconv.Itoa(i)), "$j", strconv.Itoa(i+1))
		if commands = append(commands, s.commands(c, parseLine(text))...); i%batchSize == batchSize-1 || i == times-1 {
			s.send(c.Epoch, commands)
			commands, s.effects = nil, nil
		}
	}
}

// runBulk returns how long each proposal of some bulk work took.
func runBulk(tb testing.TB, setup, line string, size int) (s *script, took []time.Duration) {
	s = newScript(tb, 1)
	sizes := strings.NewReplacer("$N", strconv.Itoa(size), "$T", strconv.Itoa(min(size, maxTransactionEnqueues)))
	for text := range strings.SplitSeq(sizes.Replace(setup), ";") {
		if each, ok := strings.CutPrefix(strings.TrimSpace(text), "each "); ok {
			s.sendEach(each, size)
		} else {
			s.runAll(text)
		}
		if !strings.Contains(text, "skip") {
			s.wait(0)
		}
	}
	runtime.GC()
	s.timed = func(d time.Duration) { took = append(took, d) }
	s.run(sizes.Replace(line))
	s.wait(1000)
	return s, took
}

func TestBulkWorkEndsAlikeWhenItIsSplit(t *testing.T) {
	for _, work := range bulkWork {
		t.Run(work.name, func(t *testing.T) {
			whole, _ := runBulk(t, work.setup, work.line, 300)
			shrinkSteps(t, 100)
			shrinkEffort(t, 100)
			split, proposals := runBulk(t, work.setup, work.line, 300)
			if len(proposals) < 3 {
				t.Errorf("it took %d proposals", len(proposals))
			}
			if err := checkInvariants(split.machine()); err != nil {
				t.Fatal(err)
			}
			if a, b := whole.machine(), split.machine(); a.account != b.account || a.counters != b.counters {
				t.Errorf("at once it leaves %+v and %v, and split %+v and %v", a.account, a.counters, b.account, b.counters)
			}
		})
	}
}

// BenchmarkBulk reports the longest proposal of each kind of work at a million. Run it with -benchtime 1x.
func BenchmarkBulk(b *testing.B) {
	for _, work := range bulkWork {
		b.Run(work.name, func(b *testing.B) {
			for b.Loop() {
				var longest, total time.Duration
				_, took := runBulk(b, work.setup, work.line, 1_000_000)
				for _, d := range took {
					longest, total = max(longest, d), total+d
				}
				b.ReportMetric(longest.Seconds()*1000, "max-ms")
				b.ReportMetric(total.Seconds()*1000, "total-ms")
				b.ReportMetric(0, "ns/op")
			}
		})
	}
}
