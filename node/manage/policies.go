package manage

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"warren/fsm"
	"warren/fsm/policy"
	"warren/fsm/refusal"
	"warren/node/definitions"
	"warren/proto/adminpb"
)

// storedPolicies returns policies of both sorts, by virtual host and name.
func (s *Service) storedPolicies(vhosts []string) (policies []*adminpb.Policy) {
	sets := make([]*policy.Set, len(vhosts))
	s.replica.View(func(m *fsm.Machine) {
		for i, vhost := range vhosts {
			sets[i] = m.Policies(vhost)
		}
	})
	for _, set := range sets {
		policies = append(policies, set.Policies()...)
	}
	slices.SortStableFunc(policies, func(a, b *adminpb.Policy) int {
		return cmp.Or(cmp.Compare(a.Vhost, b.Vhost), cmp.Compare(a.Name, b.Name))
	})
	return policies
}

func policiesOf(stored []*adminpb.Policy, operator bool) []definitions.Policy {
	policies := []definitions.Policy{}
	for _, p := range stored {
		if p.Operator == operator {
			policies = append(policies, definitions.PolicyOf(p))
		}
	}
	return policies
}

// Policies lists policies or operator policies, by virtual host and name.
func (a *Actor) Policies(vhost string, operator bool) ([]definitions.Policy, error) {
	vhosts, err := a.scope(vhost)
	if err != nil {
		return nil, err
	}
	return policiesOf(a.service.storedPolicies(vhosts), operator), nil
}

// Policy returns one policy or operator policy.
func (a *Actor) Policy(vhost, name string, operator bool) (definitions.Policy, error) {
	if err := a.see(vhost); err != nil {
		return definitions.Policy{}, err
	}
	for _, p := range a.service.storedPolicies([]string{vhost}) {
		if p.Name == name && p.Operator == operator {
			return definitions.PolicyOf(p), nil
		}
	}
	return definitions.Policy{}, refusal.Missing("no policy '%s' in vhost '%s'", name, vhost)
}

func (a *Actor) mayChangePolicy(vhost string, operator bool) error {
	if operator {
		return cmp.Or(a.needAdministrator(), a.see(vhost))
	}
	return cmp.Or(a.needPolicymaker(), a.see(vhost))
}

// PutPolicy creates or replaces a policy or operator policy, which acts at once.
func (a *Actor) PutPolicy(ctx context.Context, p definitions.Policy, operator bool) (created bool, err error) {
	if err := a.mayChangePolicy(p.VHost, operator); err != nil {
		return false, err
	}
	for _, key := range slices.Sorted(maps.Keys(p.Definition)) {
		if feature := policy.Lacks(key); feature != "" {
			return false, refusal.Field("definition", "'%s' cannot be set: Warren has no %s", key, feature)
		}
	}
	_, missing := a.Policy(p.VHost, p.Name, operator)
	return missing != nil, a.service.put(ctx, &adminpb.Definitions{Policies: []*adminpb.Policy{p.Proto(operator)}})
}

// DeletePolicy deletes a policy or operator policy.
func (a *Actor) DeletePolicy(ctx context.Context, vhost, name string, operator bool) error {
	if err := a.mayChangePolicy(vhost, operator); err != nil {
		return err
	}
	return a.service.remove(ctx, &adminpb.Definitions{Policies: []*adminpb.Policy{{Vhost: vhost, Name: name, Operator: operator}}})
}
