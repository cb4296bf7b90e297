package policy

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"warren/amqpwire"
	"warren/fsm/footprint/heaptest"
	"warren/proto/adminpb"
)

type table = amqpwire.Table

func define(name, pattern, applyTo string, priority int64, definition table) *adminpb.Policy {
	return &adminpb.Policy{Name: name, Pattern: pattern, ApplyTo: applyTo, Priority: priority, Definition: amqpwire.AppendTable(nil, definition)}
}

func operator(p *adminpb.Policy) *adminpb.Policy {
	p.Operator = true
	return p
}

func with(t *testing.T, s *Set, policies ...*adminpb.Policy) *Set {
	t.Helper()
	s, err := s.With(policies...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestWhichPolicyApplies(t *testing.T) {
	some := table{"max-length": 1}
	encoded, _ := with(t, nil,
		define("b", "", "all", 0, some), define("a", "^tie", "all", 0, some), define("quorum", "", "quorum_queues", 1, some),
		define("streams", "", "streams", 9, some), operator(define("b", "q$", "all", -5, some)),
	).Marshal()
	s, err := Unmarshal(encoded)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		kind                   Kind
		name, policy, operator string
	}{
		{ClassicQueue, "q", "b", "b"},
		{ClassicQueue, "tie", "a", ""},
		{QuorumQueue, "tie", "quorum", ""},
		{Exchange, "q", "b", ""},
		{Exchange, "", "", ""},
		{ParkingQueue, "amq.parked.q", "", "b"},
	} {
		if policy, operator := s.For(c.kind, c.name).Names(); policy != c.policy || operator != c.operator {
			t.Errorf("%+v: got %q and %q", c, policy, operator)
		}
	}
}

func TestPrecedence(t *testing.T) {
	s := with(t, nil,
		define("p", "", "all", 0, table{
			"max-length": 10, "message-ttl": 10, "delivery-limit": -1, "overflow": "reject-publish",
			"dead-letter-exchange": "policy", "alternate-exchange": "ae", "ha-mode": "all",
		}),
		operator(define("o", "", "queues", 0, table{"max-length": 20, "message-ttl": 5, "expires": 9})),
	)
	declared := table{"x-max-length": 3, "x-expires": 99, "x-delivery-limit": 4, "x-overflow": "drop-head", "x-dead-letter-exchange": "own"}
	for _, c := range []struct {
		kind           Kind
		declared, want table
	}{
		{ClassicQueue, declared, table{
			"x-max-length": 3, "x-message-ttl": 5, "x-expires": 9, "x-delivery-limit": 4, "x-overflow": "drop-head", "x-dead-letter-exchange": "own",
		}},
		{QuorumQueue, table{"x-overflow": "drop-head"}, table{
			"x-max-length": 10, "x-message-ttl": 5, "x-expires": 9, "x-delivery-limit": -1, "x-overflow": "reject-publish", "x-dead-letter-exchange": "policy",
		}},
		{ParkingQueue, nil, table{"x-max-length": 20}},
		{Exchange, nil, table{"alternate-exchange": "ae"}},
		{Exchange, table{"alternate-exchange": "own"}, table{"alternate-exchange": "own"}},
	} {
		if got := s.For(c.kind, "name").Apply(c.declared); !amqpwire.Equal(got, c.want) {
			t.Errorf("kind %d: got %v, want %v", c.kind, got, c.want)
		}
	}
	if declared["x-expires"] != 99 {
		t.Error("the declared arguments changed")
	}
}

func TestNamedHoldsTheOldAndTheNewPattern(t *testing.T) {
	some := table{"max-length": 1}
	before := with(t, nil, define("same", "^a", "all", 0, some), define("moved", "^b", "all", 0, some))
	moved := define("moved", "^c", "all", 0, some)
	changed := Named([]*adminpb.Policy{moved}, before, with(t, before, moved))
	for name, want := range map[string]bool{"a": false, "b": true, "c": true} {
		if got := changed.For(ClassicQueue, name) != nil; got != want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestARestoreChecksNothing(t *testing.T) {
	stored := []*adminpb.Policy{
		define("unknown\ntarget", "", "topics", 3, table{"max-length": 1}),
		define("broken", "(", "all", 2, nil),
		define("slow", `(.?){200}!`, "all", 1, table{"max-length": 7, "retired": true, "expires": "never"}),
	}
	for _, p := range stored {
		if _, err := new(Set).With(p); err == nil {
			t.Errorf("%s is valid", p.Name)
		}
	}
	encoded, _ := proto.Marshal(&adminpb.Definitions{Policies: stored})
	s, err := Unmarshal(encoded)
	if err != nil {
		t.Fatal(err)
	}
	if again, _ := s.Marshal(); !bytes.Equal(again, encoded) {
		t.Error("the encoding changed")
	}
	s = with(t, s, define("new", "^n", "all", 0, table{"max-length": 1}))
	if got := s.For(ClassicQueue, "q!").Apply(nil); !amqpwire.Equal(got["x-max-length"], 7) {
		t.Errorf("got %v", got)
	}
}

func TestChangesKeepTheOrderOfPrecedence(t *testing.T) {
	some := table{"max-length": 1}
	s := with(t, nil, define("a", "", "all", 0, some), operator(define("c", "", "all", 0, some)), define("d", "", "all", 5, some), define("e", "", "all", 0, some))
	s = with(t, s, define("c", "", "all", 9, some), define("d", "", "all", -1, some), define("c", "", "all", 0, some), define("b", "", "all", 1, some))
	if _, err := s.Without(&adminpb.Policy{Name: "a"}, &adminpb.Policy{Name: "a"}); err == nil {
		t.Error("a policy was removed twice")
	}
	s, _ = s.Without(&adminpb.Policy{Name: "e"}, &adminpb.Policy{Name: "a"})
	var got []string
	for _, p := range s.Policies() {
		got = append(got, fmt.Sprint(p.Name, ":", p.Operator))
	}
	if want := "[b:false c:false c:true d:false]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func many(count int, pattern string, definition table) (policies []*adminpb.Policy) {
	for i := range count {
		policies = append(policies, define(fmt.Sprint("policy", i), fmt.Sprint("^tenant", i, pattern), "queues", int64(i%7), definition))
	}
	return policies
}

func TestASetCostsWhatItTakes(t *testing.T) {
	for name, policies := range map[string][]*adminpb.Policy{
		"one":      many(1, `\.`, table{"max-length": 1}),
		"ordinary": many(200, `\.`, table{"max-length": 1000, "dead-letter-exchange": "dead"}),
		"costly":   many(5, `\pL{900}`, table{"ha-params": slices.Repeat([]any{table{"": nil}}, 500)}),
	} {
		put := with(t, nil, policies...)
		encoded, _ := put.Marshal()
		heaptest.Check(t, name, int(2<<20/put.Memory()), 1.6, func() (any, int64) {
			s, _ := Unmarshal(encoded)
			if s.Memory() != put.Memory() {
				t.Fatalf("%s: the cost is %d after a restore, and was %d", name, s.Memory(), put.Memory())
			}
			return s, s.Memory()
		})
	}
	s := with(t, nil, many(1, "", table{"max-length": 1})...)
	heaptest.Check(t, "what a queue keeps", 50_000, 1.1, func() (any, int64) { return s.For(ClassicQueue, "tenant0"), EffectiveMemory })
	if s, _ = s.Without(s.Policies()...); s.Memory() != 0 || (*Set)(nil).Memory() != 0 {
		t.Error("an empty set has a cost")
	}
}

func BenchmarkThousandPolicies(b *testing.B) {
	policies := many(1001, `\.`, table{"max-length": 1000})
	s, _ := new(Set).With(policies[1:]...)
	for name, step := range map[string]func(){
		"put-all": func() { _, _ = new(Set).With(policies[1:]...) },
		"put-one": func() { changed, _ := s.With(policies[0]); Named(policies[:1], s, changed) },
		"for":     func() { s.For(ClassicQueue, "tenant.orders") },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				step()
			}
		})
	}
}
