package fsm

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var seeds = flag.Int("seeds", 4, "how many simulations to run")

// The ledger is a chain of queues that may never lose a message, whatever else goes on. Its
// messages have bodies that start with L.
var (
	ledgerQueues = []string{"ledger1", "ledger2", "ledger3", "amq.parked.ledger1", "amq.parked.ledger2", "amq.parked.ledger3"}
	ledgerSetup  = []string{
		"setup queue ledger1 durable x-queue-type=quorum x-delivery-limit=2 x-max-length=6 x-delayed-retry-min=20" +
			" x-dead-letter-exchange= x-dead-letter-routing-key=ledger2 x-dead-letter-strategy=at-least-once",
		"setup queue ledger2 durable x-message-ttl=150 x-single-active-consumer=true x-max-length=8 x-overflow=reject-publish" +
			" x-dead-letter-exchange= x-dead-letter-routing-key=ledger3 x-dead-letter-strategy=at-least-once",
		"setup queue ledger3 durable x-max-priority=3 x-delivery-limit=1 x-dead-letter-exchange=missing",
		"setup exchange ledger x-delayed-message durable x-delayed-type=fanout",
		"setup bind ledger ledger1",
	}
	otherQueues    = []string{"q1", "q2", "q3", "q4", "q5"}
	otherExchanges = []string{"x1", "x2", "x3", "amq.topic"}
	channelNames   = []string{"a", "a.2", "b", "celery", "n2/c", "n2/c.2", "n2/d"}
)

// simulation writes a random script, and knows from the effects alone what must have become of
// the ledger's messages.
type simulation struct {
	*script
	random     *rand.Rand
	lines      []string
	bodies     int
	strained   bool                          // All work is split, and memory comes and goes.
	open       map[Address]map[uint64]string // The bodies that each channel holds, by tag.
	failed     []string
	owed       map[string]bool // Published, and not known to be settled.
	maybeAcked map[string]bool // By auto-ack, or in a transaction.
	acked      map[string]bool
}

func TestSimulation(t *testing.T) {
	var totals Counters
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			for i, n := range simulate(t, seed, 1500).counters {
				totals[i] += n
			}
		})
	}
	if i := slices.Index(totals[:], 0); i >= 0 && totals != (Counters{}) {
		t.Errorf("no simulation got as far as counter %d", i)
	}
}

func simulate(t *testing.T, seed uint64, steps int) *Machine {
	s := &simulation{
		script: newScript(t, 3), random: rand.New(rand.NewPCG(seed, 0)), open: make(map[Address]map[uint64]string),
		owed: make(map[string]bool), maybeAcked: make(map[string]bool), acked: make(map[string]bool),
	}
	defer func() {
		if t.Failed() {
			t.Logf("the last lines of the script:\n%s", strings.Join(s.lines[max(len(s.lines)-40, 0):], "\n"))
		}
	}()
	for _, text := range ledgerSetup {
		s.do(text)
	}
	if seed%2 == 1 {
		s.do("effort 20")
	}
	if s.strained = seed%4 >= 2; s.strained {
		s.do("steps " + s.oneOf("1", "5", "20", "60"))
		override(t, &smallHolding, 1000)
	}
	for range steps / 50 {
		// A snapshot is encoded while the machine goes on, and must not notice.
		early, snapshot := encode(t, s.machine().Snapshot()), s.machine().Snapshot()
		late := make(chan []byte)
		go func() {
			var encoded bytes.Buffer
			_ = snapshot.Encode(&encoded) // The comparison shows a failure.
			late <- encoded.Bytes()
		}()
		for range 50 {
			s.step()
		}
		if !bytes.Equal(early, <-late) || !bytes.Equal(early, encode(t, snapshot)) {
			t.Fatal("a snapshot changed after it was taken")
		}
		if err := s.restore(2); err != nil {
			t.Fatal(err)
		}
	}
	s.drain()
	return s.machine()
}

func (s *simulation) step() {
	switch {
	case len(s.failed) > 0 && s.chance(70):
		name := s.failed[0]
		s.failed = s.failed[1:]
		s.do(strings.Replace(name+" close", ".* close", " disconnect", 1))
	case s.strained && s.chance(8):
		s.do(s.strainLine())
	default:
		s.do(s.nextLine())
	}
	err := cmp.Or(checkInvariants(s.machine()), s.checkLedger())
	if s.chance(15) {
		err = cmp.Or(err, s.restore(1))
	}
	if s.chance(2) && !digestsAgree(s.tb, uint32(100+s.random.IntN(600)), s.machine(), s.replicas[1:]...) {
		s.tb.Fatal("the replicas' digests differ")
	}
	if err != nil {
		s.tb.Fatal(err)
	}
}

func (s *simulation) chance(percent int) bool { return s.random.IntN(100) < percent }

func (s *simulation) oneOf(choices ...string) string { return choices[s.random.IntN(len(choices))] }

// some returns each option by a chance, with a number below 4 for $n and below 200 for $t.
func (s *simulation) some(percent int, options ...string) (text string) {
	for _, option := range options {
		if s.chance(percent) {
			option = strings.Replace(option, "$n", fmt.Sprint(s.random.IntN(4)), 1)
			text += " " + strings.Replace(option, "$t", fmt.Sprint(s.random.IntN(200)), 1)
		}
	}
	return text
}

func (s *simulation) nextLine() string {
	ch := s.oneOf(channelNames...)
	switch n := s.random.IntN(100); {
	case n < 12:
		return ch + " publish ledger - " + s.newBodies("L") + s.some(25, "x-delay=$t", "priority=$n", "expiration=$t")
	case n < 30:
		return fmt.Sprintf("%s publish %s %s %s", ch, s.oneOf("-", "-", s.oneOf(otherExchanges...)), s.oneOf(otherQueues...), s.newBodies("m")) +
			s.some(25, "mandatory", "x-delay=$t", "priority=$n", "expiration=$t", "id=i$n", "h=$n", "cc=q$n", "bcc=q$n")
	case n < 55:
		return s.settleLine(ch)
	case n < 70:
		return ch + s.consumerLine()
	case n < 85:
		return ch + s.topologyLine()
	case n < 93:
		return s.oneOf("wait ", "skip ") + fmt.Sprint(s.random.IntN(60))
	case n < 97:
		return s.oneOf(ch+" close", ch+" close written=2", ch+" disconnect", ch+" confirm", ch+" tx", "again", "tick", s.oneOf("alarm full", "alarm -"))
	}
	return s.oneOf("restart n2", s.oneOf("restart n1", "restart n1 cold"), "force-close "+ch,
		"redrive "+s.oneOf(ledgerQueues[1:]...)+s.some(30, "count=$n", "to=ledger3"), "redrive "+s.oneOf(otherQueues...),
		"policy p ^[qx] max-length=9"+s.some(30, "max-length=$n", "message-ttl=$t", "dead-letter-exchange=x1", "alternate-exchange=x2"))
}

func (s *simulation) strainLine() string {
	return s.oneOf("memory "+s.oneOf("40", "90", "120", "150", "200", "9999"), "memory 9999", "disk "+s.oneOf("0", "1", "9999"), "wait 600",
		"limit / max-messages "+s.oneOf("20", "-1", "-1"), s.oneOf(channelNames...)+" abandon", s.oneOf("permit .*", "permit ^[la]"),
		"import "+s.oneOf(otherExchanges[:3]...)+s.oneOf(" fanout 4", " x-consistent-hash 3", " fanout 2 broken"))
}

// waits reports whether some command of a channel's connection is yet to be applied.
func (s *simulation) waits(ch *channel) bool { return ch.epoch.inboxes.Get(ch.client()) != nil }

func (s *simulation) newBodies(prefix string) string {
	var bodies []string
	for range 1 + s.random.IntN(3) {
		s.bodies++
		bodies = append(bodies, fmt.Sprint(prefix, s.bodies))
	}
	return strings.Join(bodies, ",")
}

func (s *simulation) settleLine(ch string) string {
	c := s.live(ch)
	switch {
	case c != nil && c.transactional && s.chance(50):
		return ch + s.oneOf(" commit", " commit", " rollback")
	case c == nil || len(s.open[c.Address]) == 0:
		return ch + " get " + s.anyQueue() + s.some(20, "auto-ack")
	}
	tags := slices.Sorted(maps.Keys(s.open[c.Address]))
	verb := s.oneOf("ack", "ack", "nack", "reject")
	line := fmt.Sprint(ch, " ", verb, " ", tags[s.random.IntN(len(tags))]) + s.some(50, "requeue")
	if verb != "reject" {
		line += s.some(40, "multiple")
	}
	return line
}

func (s *simulation) anyQueue() string {
	return s.oneOf(s.oneOf(ledgerQueues[:3]...), s.oneOf(otherQueues...))
}

func (s *simulation) consumerLine() string {
	tag := fmt.Sprint(" c", s.random.IntN(12))
	consume := " consume " + s.anyQueue() + tag + s.some(12, "auto-ack", "exclusive", "x-priority=$n", "x-consumer-timeout=$t")
	return s.oneOf(consume, consume, " cancel"+tag, " cancel"+tag, " qos"+s.some(100, "$n")+s.some(40, "global"), " qos 1",
		s.oneOf(" recover", " confirm", " confirm", " written 999", " consume reply"+tag+" auto-ack named-by-node"))
}

func (s *simulation) topologyLine() string {
	q, x := s.oneOf(otherQueues...), s.oneOf(otherExchanges...)
	key := " " + s.oneOf(q, q, "#", "*", "1", "3") + s.some(20, "h=$n", "x-match=any")
	if s.machine().vhosts.Get("/").queues.Get(q) == nil {
		return " queue " + q + s.some(50, "durable") + s.some(8, "exclusive", "auto-delete", "x-expires=1$t") + s.some(25,
			"x-queue-type=quorum", "x-message-ttl=$t", "x-max-length=$n", "x-max-length=$n x-overflow=reject-publish", "x-max-length-bytes=$t", "x-max-priority=$n",
			"x-overflow="+s.oneOf("reject-publish", "reject-publish-dlx"), "x-single-active-consumer=true", "x-delivery-limit=$n",
			"x-dead-letter-exchange="+x, "x-dead-letter-exchange= x-dead-letter-routing-key=q$n", "x-dead-letter-strategy=at-least-once",
			"x-delayed-retry-min=$t", "x-delayed-retry-multiplier=1.5", "x-message-deduplication=true", "x-cache-ttl=1$t", "x-cache-size=1$n")
	}
	if s.machine().vhosts.Get("/").exchanges.Get(x) == nil {
		kind := s.oneOf("direct", "fanout", "topic", "headers", "x-consistent-hash", "x-delayed-message x-delayed-type=topic")
		return " exchange " + x + " " + kind + s.some(25, "durable", "auto-delete", "alternate-exchange=x$n")
	}
	between := x + " " + s.oneOf(otherExchanges...) + key
	return s.oneOf(" bind "+x+" "+q+key, " bind "+x+" "+q+key, " unbind "+x+" "+q+key, " bind-exchange "+between, " unbind-exchange "+between,
		s.oneOf(" delete "+q, " delete "+q, " purge "+q, " delete-exchange "+x))
}

// do runs a line, and notes what it means for the ledger.
func (s *simulation) do(text string) {
	s.lines = append(s.lines, text)
	l := parseLine(text)
	c := s.live(l.word(0))
	direct := c != nil && !c.transactional
	s.run(text)
	if direct { // Timers run first, and may have closed the channel.
		var ch *channel
		if e := s.machine().liveEpoch(c.Epoch); e != nil {
			ch = e.channels.Get(c.Handle)
		}
		direct = ch != nil && !ch.failed && !s.waits(ch)
	}
	switch verb := l.word(1); {
	case verb == "publish" && l.word(2) == "ledger" && direct:
		for body := range strings.SplitSeq(l.word(4), ",") {
			s.owed[body] = true
		}
	case verb == "ack" || verb == "nack" || verb == "reject":
		s.settled(s.open[c.Address], l, direct)
	case verb == "recover" && c != nil:
		clear(s.open[c.Address])
	}
	for _, e := range s.takeEffects() {
		s.observe(e)
	}
	if l.word(0) == "restart" && l.has("cold") {
		s.do("restart n2")
	}
}

func (s *simulation) settled(open map[uint64]string, l line, direct bool) {
	for tag, body := range open {
		if last := uint64(l.number(2)); tag == last || tag < last && l.has("multiple") {
			delete(open, tag)
			if l.word(1) == "ack" {
				s.maybeAcked[body] = true
				s.acked[body] = s.acked[body] || direct
			}
		}
	}
}

func (s *simulation) observe(e Effect) {
	switch e.Kind {
	case Fail:
		s.failed = append(s.failed, s.names[e.To])
	case Deliver:
		body := string(s.render(e.Delivery).Body)
		if body[0] == 'L' && s.acked[body] {
			s.tb.Fatalf("%s is delivered after its ack", body)
		}
		if e.Delivery.AutoAck {
			s.maybeAcked[body] = true
			return
		}
		if s.open[e.To] == nil {
			s.open[e.To] = make(map[uint64]string)
		}
		s.open[e.To][e.Delivery.Tag] = body
	}
}

// checkLedger finds each message in exactly one place until it is acknowledged, and then in none.
func (s *simulation) checkLedger() error {
	held := make(map[string]bool)
	commands := waitingCommands(s.machine())
	for ref := range s.machine().Snapshot().Refs() {
		if commands[ref] {
			continue
		}
		if body := s.render(Delivery{Ref: ref}).Body; body[0] == 'L' {
			if held[string(body)] || s.acked[string(body)] {
				return fmt.Errorf("%s is held twice, or after its ack", body)
			}
			held[string(body)], s.owed[string(body)] = true, true
		}
	}
	for body := range s.owed {
		if !held[body] && !s.maybeAcked[body] {
			return fmt.Errorf("%s is lost", body)
		} else if !held[body] {
			delete(s.owed, body)
		}
	}
	return nil
}

func waitingCommands(m *Machine) map[Ref]bool {
	refs := make(map[Ref]bool)
	for e := range m.epochs.All() {
		for in := range e.inboxes.All() {
			for _, r := range in.runs {
				refs[r.Ref] = true
			}
		}
		for ch := range e.channels.All() {
			for _, part := range ch.publishes {
				refs[part] = true
			}
		}
	}
	for _, r := range m.desk.requests {
		for _, part := range append(parts{r.payload}, r.unread...) {
			refs[part] = true
		}
	}
	return refs
}

// drain takes the clients away, after which every message of the ledger must be there to get.
func (s *simulation) drain() {
	s.do("restart n1 cold")
	s.do("memory 9999")
	s.do("wait 100000")
	override(s.tb, &fullEffort.steps, 1000)
	for _, name := range ledgerQueues {
		for q := s.machine().vhosts.Get("/").queues.Get(name); q != nil && q.ready.Len() > 0; {
			s.do("a get " + name + " auto-ack")
			s.do("a written 999999")
		}
	}
	for body := range s.owed {
		if !s.maybeAcked[body] {
			s.tb.Errorf("%s never arrived", body)
		}
	}
	s.do("delete-vhost")
	s.do("restart n1 cold")
	s.do("wait 1000")
	if m := s.machine(); m.account != (account{}) || m.liveBytes != 0 || m.timers.Len() > 0 {
		s.tb.Errorf("with everything gone, the account is %+v, with %d live bytes and %d timers", m.account, m.liveBytes, m.timers.Len())
	}
}
