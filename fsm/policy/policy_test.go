package policy

import (
	"testing"

	"warren/amqpwire"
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

func TestDifferenceHoldsTheOldAndTheNewPattern(t *testing.T) {
	some := table{"max-length": 1}
	before := with(t, nil, define("same", "^a", "all", 0, some), define("moved", "^b", "all", 0, some))
	changed := Difference(before, with(t, before, define("same", "^a", "all", 0, some), define("moved", "^c", "all", 0, some)))
	for name, want := range map[string]bool{"a": false, "b": true, "c": true} {
		if got := changed.For(ClassicQueue, name) != nil; got != want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
