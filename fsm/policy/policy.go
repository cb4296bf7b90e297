// Package policy holds a virtual host's policies and operator policies, and works out what
// they mean for one queue or exchange.
package policy

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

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
	kept, changes := s.partition(policies)
	for _, p := range policies {
		if old := changes[identify(p)]; old != nil && proto.Equal(old.Policy, p) {
			continue
		}
		r, err := accept(p)
		if err != nil {
			return nil, refusal.In(err, "policy '%s' in vhost '%s'", p.Name, p.Vhost)
		}
		changes[identify(p)] = r
	}
	return newSet(merge(kept, slices.SortedStableFunc(maps.Values(changes), byPrecedence))), nil
}

// partition returns the rules that no policy names, and for each policy its rule or nil.
func (s *Set) partition(policies []*adminpb.Policy) (others []*rule, named map[identity]*rule) {
	others, named = make([]*rule, 0, len(s.all())), make(map[identity]*rule, len(policies))
	for _, p := range policies {
		named[identify(p)] = nil
	}
	for _, r := range s.all() {
		if _, ok := named[identify(r.Policy)]; ok {
			named[identify(r.Policy)] = r
		} else {
			others = append(others, r)
		}
	}
	return others, named
}

// merge joins two lists that are in order of precedence.
func merge(many, few []*rule) []*rule {
	merged := make([]*rule, 0, len(many)+len(few))
	for _, r := range few {
		i, _ := slices.BinarySearchFunc(many, r, byPrecedence)
		merged, many = append(append(merged, many[:i]...), r), many[i:]
	}
	return append(merged, many...)
}

// byPrecedence ties no two rules of one set.
func byPrecedence(a, b *rule) int {
	if order := cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name)); order != 0 || a.Operator == b.Operator {
		return order
	}
	if a.Operator {
		return 1
	}
	return -1
}

// Without returns a set that lacks the policies of these names and sorts. Each call copies the
// set, so remove many in one.
func (s *Set) Without(policies ...*adminpb.Policy) (*Set, error) {
	kept, named := s.partition(policies)
	for _, p := range policies {
		if named[identify(p)] == nil {
			return nil, refusal.Missing("no policy '%s' in vhost '%s'", p.Name, p.Vhost)
		}
		delete(named, identify(p))
	}
	return newSet(kept), nil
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

// Unmarshal decodes what Marshal made. It checks nothing, since an earlier release may have.
func Unmarshal(data []byte) (*Set, error) {
	var d adminpb.Definitions
	if err := proto.Unmarshal(data, &d); err != nil {
		return nil, err
	}
	rules := make([]*rule, len(d.Policies))
	for i, p := range d.Policies {
		rules[i] = newRule(p, pattern.Restore(p.Pattern))
	}
	return newSet(rules), nil
}
