package policy

import "warren/proto/adminpb"

// Named returns the policies of some sets that have the name and sort of a given one. If only those
// were put or removed between two sets, what the result does not match is governed alike by both.
func Named(policies []*adminpb.Policy, sets ...*Set) *Set {
	named := make(map[identity]bool, len(policies))
	for _, p := range policies {
		named[identify(p)] = true
	}
	var rules []*rule
	for _, s := range sets {
		for _, r := range s.all() {
			if named[identify(r.Policy)] {
				rules = append(rules, r)
			}
		}
	}
	return newSet(rules)
}

// Len returns the number of policies.
func (s *Set) Len() int { return len(s.all()) }
