// Package policy holds a virtual host's policies and operator policies, and works out what
// they mean for one queue or exchange.
package policy

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"warren/amqpwire"
	"warren/fsm/access"
	"warren/fsm/pattern"
	"warren/fsm/refusal"
	"warren/proto/adminpb"
)

// Kind is what a policy may apply to.
type Kind uint8

// The kinds.
const (
	Exchange Kind = 1 << iota
	ClassicQueue
	QuorumQueue
	// ParkingQueue obeys nothing but the length limits of an operator policy.
	ParkingQueue

	anyQueue = ClassicQueue | QuorumQueue | ParkingQueue
)

// targets gives the kinds that each value of apply-to selects.
var targets = map[string]Kind{
	"all":            Exchange | anyQueue,
	"exchanges":      Exchange,
	"queues":         anyQueue,
	"classic_queues": ClassicQueue | ParkingQueue,
	"quorum_queues":  QuorumQueue,
	"streams":        0,
}

type rule struct {
	*adminpb.Policy
	kinds      Kind
	pattern    *pattern.Pattern
	definition amqpwire.Table
	memory     int64
}

// Set is the policies of one virtual host. It never changes, and nil is the empty set.
type Set struct {
	rules  []*rule // The highest priority first, and then by name.
	memory int64
}

func newSet(rules []*rule) *Set {
	s := &Set{rules: slices.Clone(rules)} // Without the room to spare.
	for _, r := range rules {
		s.memory += r.memory
	}
	return s
}

func (s *Set) all() []*rule {
	if s == nil {
		return nil
	}
	return s.rules
}

type identity struct {
	name     string
	operator bool
}

func identify(p *adminpb.Policy) identity { return identity{p.Name, p.Operator} }

// With returns a set in which the policies replace any of the same name and sort.
func (s *Set) With(policies ...*adminpb.Policy) (*Set, error) {
	rules := map[identity]*rule{}
	for _, r := range s.all() {
		rules[identify(r.Policy)] = r
	}
	for _, p := range policies {
		if old := rules[identify(p)]; old != nil && proto.Equal(old.Policy, p) {
			continue
		}
		r, err := compile(p)
		if err != nil {
			return nil, refusal.In(err, "policy '%s' in vhost '%s'", p.Name, p.Vhost)
		}
		rules[identify(p)] = r
	}
	return newSet(slices.SortedFunc(maps.Values(rules), byPrecedence)), nil
}

func byPrecedence(a, b *rule) int {
	if order := cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name)); order != 0 || a == b {
		return order
	}
	if a.Operator {
		return 1
	}
	return -1
}

// Without returns a set that lacks the policy of p's name and sort.
func (s *Set) Without(p *adminpb.Policy) (*Set, error) {
	rules := slices.DeleteFunc(slices.Clone(s.all()), func(r *rule) bool { return identify(r.Policy) == identify(p) })
	if len(rules) == len(s.all()) {
		return nil, refusal.Missing("no policy '%s' in vhost '%s'", p.Name, p.Vhost)
	}
	return newSet(rules), nil
}

// Difference returns the policies that are in only one of two sets. A queue or exchange that
// none of them matches is governed alike by both.
func Difference(a, b *Set) *Set {
	seen := map[*rule]int{}
	both := slices.Concat(a.all(), b.all())
	for _, r := range both {
		seen[r]++
	}
	return newSet(slices.DeleteFunc(both, func(r *rule) bool { return seen[r] > 1 }))
}

// Policies returns the set's policies, which must not be changed, in order of precedence.
func (s *Set) Policies() []*adminpb.Policy {
	var list []*adminpb.Policy
	for _, r := range s.all() {
		list = append(list, r.Policy)
	}
	return list
}

// Marshal encodes the set for a snapshot. Equal sets give equal bytes.
func (s *Set) Marshal() ([]byte, error) {
	return proto.Marshal(&adminpb.Definitions{Policies: s.Policies()})
}

// Unmarshal decodes what Marshal made.
func Unmarshal(data []byte) (*Set, error) {
	var d adminpb.Definitions
	if err := proto.Unmarshal(data, &d); err != nil {
		return nil, err
	}
	return new(Set).With(d.Policies...)
}

func compile(p *adminpb.Policy) (*rule, error) {
	if err := access.CheckName(p.Name); err != nil {
		return nil, err
	}
	kinds, ok := targets[p.ApplyTo]
	if !ok {
		return nil, refusal.Field("apply-to", "apply-to must be one of %s, not '%s'",
			strings.Join(slices.Sorted(maps.Keys(targets)), ", "), p.ApplyTo)
	}
	if p.Operator {
		kinds &= anyQueue
	} else {
		kinds &^= ParkingQueue
	}
	compiled, err := pattern.CompileFilter(p.Pattern)
	if err != nil {
		return nil, refusal.Field("pattern", "%v", err)
	}
	definition, err := amqpwire.RawTable(p.Definition).Decode()
	if err != nil || len(definition) == 0 {
		return nil, refusal.Field("definition", "a policy's definition needs at least one key")
	}
	r := &rule{Policy: p, kinds: kinds, pattern: compiled, definition: definition}
	r.memory = r.measure()
	return r, checkDefinition(definition, p.Operator)
}

func checkDefinition(definition amqpwire.Table, operator bool) error {
	for _, name := range slices.Sorted(maps.Keys(definition)) {
		k, known := keys[name]
		if !known || operator && !k.operator {
			return refusal.Field("definition", "'%s' is not a recognised policy setting here: use %s",
				name, strings.Join(Keys(operator), ", "))
		}
		if k.check == nil {
			continue
		}
		if err := k.check(definition[name]); err != nil {
			return refusal.Field("definition", "'%s' %v", name, err)
		}
	}
	return nil
}
