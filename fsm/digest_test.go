package fsm

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"warren/fsm/access"
	"warren/fsm/backlog"
	"warren/fsm/command"
	"warren/fsm/dedup"
	"warren/proto/adminpb"
	"warren/proto/commandpb"
)

// Excerpts of these sizes hold one thing, a few, and all.
var rooms = []uint32{1, 300, 1 << 18}

func digestOf(tb testing.TB, e Excerpt) Digest {
	digest, err := e.Digest()
	if err != nil {
		tb.Fatal(err)
	}
	return digest
}

// digestsAgree goes through the whole state of the first machine as a leader would.
func digestsAgree(tb testing.TB, room uint32, first *Machine, others ...*Machine) bool {
	for part := (&commandpb.Compare{Room: room}); ; {
		excerpt := first.Excerpt(part)
		want := digestOf(tb, excerpt)
		if slices.ContainsFunc(others, func(m *Machine) bool { return digestOf(tb, m.Excerpt(part)) != want }) {
			return false
		}
		if part.From = excerpt.Next(); len(part.From) == 0 {
			return true
		}
	}
}

const variedCluster = busyCluster + `;
	policy p ^dead max-length=90; limit / max-queues 50; limit guest max-channels 50;
	n2/c queue deep; n2/c publish - deep m1,m2,m3,m4; n2/c exchange y topic alternate-exchange=x; n2/c bind y deep a.* n=1.5`

func TestDigestsAgreeAcrossRestores(t *testing.T) {
	s := newScript(t, 2)
	check := func(after string) {
		if err := s.restore(1); err != nil {
			t.Fatal(err)
		}
		for _, room := range rooms {
			if !digestsAgree(t, room, s.machine(), s.replicas[1]) {
				t.Fatalf("after %q, a restored replica differs in excerpts of %d", after, room)
			}
		}
	}
	for line := range strings.SplitSeq(variedCluster+"; b commit; wait 60; wait 1000; a delete q; end n2; restart n1 cold", ";") {
		s.run(strings.TrimSpace(line))
		check(line)
	}

	// Restoring passes these through the code that first took them, which may fill in defaults.
	request := s.newClient("admin", "n1")
	s.send(request.Epoch, s.proto(command.Admin, request.Handle, &adminpb.Command{Kind: &adminpb.Command_Put{Put: &adminpb.Definitions{
		Vhosts:           []*adminpb.VHost{{Name: "v", Tags: []string{"b", "a"}}},
		Users:            []*adminpb.User{{Name: "none", Password: &adminpb.Password{}}, {Name: "tagged", Password: &adminpb.Password{}, Tags: []string{"b", "a", "b"}}},
		Permissions:      []*adminpb.Permission{{User: "none", Vhost: "v"}},
		TopicPermissions: []*adminpb.TopicPermission{{User: "none", Vhost: "v", Exchange: "x", Read: "{username}"}},
		GlobalParameters: []*adminpb.GlobalParameter{{Name: "g", Json: `{"a": 1}`}},
	}}}))
	if len(s.machine().Access().Users()) != 3 {
		t.Fatalf("the users were refused: %v", s.describeAll(s.takeEffects()))
	}
	check("new users")
}

func TestDigestsDifferForEachKindOfState(t *testing.T) {
	type parts struct {
		*Machine
		v     *vhost
		q     *queue
		a, tx *channel
	}
	for name, corrupt := range map[string]func(p parts){
		"serial":     func(p parts) { p.serial++ },
		"counter":    func(p parts) { p.counters[Acked]++ },
		"users":      func(p parts) { p.access = access.Found(&commandpb.Founding{Vhost: "/", User: "guest"}) },
		"unroutable": func(p parts) { p.unroutable[0].Count++ },
		"policies":   func(p parts) { p.v.policies = nil },
		"no queue":   func(p parts) { p.v.queues.Delete("mine") },
		"queue":      func(p parts) { p.q.autoDelete = true },
		"timer":      func(p parts) { p.q.due++ },
		"last message": func(p parts) {
			ready := &p.v.queues.Get("deep").ready
			last := slices.Collect(ready.Skip(3))[0]
			ready.Remove(last.Place)
			last.Ref.Offset++
			ready.Add(&last)
		},
		"retry":             func(p parts) { p.q.retrying.Add(p.q.retrying.PopFirst(), 1) },
		"message ID":        func(p parts) { p.q.seen.DropOldest(); p.q.seen.Add(dedup.ID{1}, p.now) },
		"exchange":          func(p parts) { p.v.exchanges.Get("y").internal = true },
		"delay":             func(p parts) { x := p.v.exchanges.Get("x"); x.delayed.Add(x.delayed.PopFirst(), 1) },
		"binding":           func(p parts) { (*p.v.exchanges.Get("y").bindings.First()).key = "a.#" },
		"epoch":             func(p parts) { p.a.epoch.Sequence++ },
		"connection":        func(p parts) { p.tx.connection.failed = true },
		"owner":             func(p parts) { p.a.connection.exclusive.DropFirst() },
		"channel":           func(p parts) { p.tx.prefetch++ },
		"consumer":          func(p parts) { p.a.consumers.Get("c").prefetch++ },
		"delivery":          func(p parts) { p.a.unacked.First().Marks ^= backlog.Delayed },
		"ack timeout":       func(p parts) { p.a.timeouts.First().allowed++ },
		"uncommitted":       func(p parts) { p.tx.uncommitted.settlements.First().multiple = true },
		"redrive under way": func(p parts) { p.redrives.Put(1, &redrive{id: 1}) },
	} {
		for _, room := range rooms {
			s := newScript(t, 2)
			s.runAll(variedCluster)
			m := s.replicas[1]
			channel := func(name string) *channel { c := s.channel(name); return m.epochs.Get(c.Epoch).channels.Get(c.Handle) }
			corrupt(parts{m, m.vhosts.Get("/"), m.vhosts.Get("/").queues.Get("q"), channel("a"), channel("b")})
			// Either of the two may lead.
			if digestsAgree(t, room, s.machine(), m) || digestsAgree(t, room, m, s.machine()) {
				t.Errorf("excerpts of %d miss a difference in: %s", room, name)
			}
		}
	}
}

func TestAnExcerptStaysAsItWasTaken(t *testing.T) {
	s := newScript(t, 1)
	s.runAll(variedCluster)
	var excerpts []Excerpt
	var digests []Digest
	for part, more := (&commandpb.Compare{Room: 3}), true; more; more = len(part.From) > 0 {
		e := s.machine().Excerpt(part)
		excerpts, digests, part.From = append(excerpts, e), append(digests, digestOf(t, e)), e.Next()
	}
	s.runAll("n2/c get deep; n2/c purge deep; n2/c unbind y deep a.* n=1.5; limit / max-queues 60; a nack 0 multiple requeue; b commit; wait 200")
	for i, e := range excerpts {
		if digestOf(t, e) != digests[i] {
			t.Fatalf("excerpt %d has changed", i)
		}
	}
}

func TestOnlyTheSecondVersionAsksForDigests(t *testing.T) {
	for version, want := range map[uint32]int{1: 0, 2: 1} {
		s := newScriptAt(t, 1, version)
		s.control(&commandpb.Control{Kind: &commandpb.Control_Compare{Compare: &commandpb.Compare{}}})
		if got := len(s.takeEffects()); got != want {
			t.Errorf("version %d gave %d effects", version, got)
		}
	}
}

// BenchmarkDigest times the longest pause and the longest hashing on the way through a large state.
func BenchmarkDigest(b *testing.B) {
	for _, size := range []struct{ queues, messages int }{{1, 10_000_000}, {100_000, 0}} {
		b.Run(fmt.Sprintf("%d-queues/%d-messages", size.queues, size.messages), func(b *testing.B) {
			s := newScript(b, 1)
			s.runAll(repeat(size.queues, "a queue q$i durable x-queue-type=quorum; a bind amq.direct q$i k$i"))
			c := s.channel("a")
			commands := publishes(c.Handle, parseLine("a publish - q0 m"+strings.Repeat(",m", batchSize-1)))
			for range size.messages / batchSize {
				s.send(c.Epoch, commands)
				clear(s.log.entries)
			}
			pause, hashing := stopwatch{script: s}, stopwatch{script: s}
			var excerpts int
			for b.Loop() {
				for part, more := (&commandpb.Compare{Room: slices.Max(rooms)}), true; more; more = len(part.From) > 0 {
					var e Excerpt
					pause.time(func() { e = s.machine().Excerpt(part) })
					hashing.time(func() { digestOf(b, e) })
					part.From = e.Next()
					excerpts++
				}
			}
			b.ReportMetric(float64(excerpts)/float64(b.N), "excerpts")
			b.ReportMetric(pause.longest.Seconds()*1000, "pause-ms")
			b.ReportMetric(hashing.longest.Seconds()*1000, "hash-ms")
		})
	}
}
