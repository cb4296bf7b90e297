package fsm

import "warren/fsm/policy"

// rollout puts a virtual host's new policies in force for its queues and then its exchanges, in
// the order of their names.
type rollout struct {
	policies    *policy.Set
	changed     *policy.Set // What these do not match stays as it is.
	atExchanges bool
	next        string
}

// policiesFor returns those that are in force for a queue or an exchange.
func (v *vhost) policiesFor(kind policy.Kind, name string) *policy.Set {
	r := v.rollout
	if r == nil {
		return v.policies
	}
	if isExchange := kind == policy.Exchange; isExchange == r.atExchanges && name < r.next || r.atExchanges && !isExchange {
		return r.policies
	}
	return v.policies
}

// rollOut reports whether all policies are in force.
func (m *Machine) rollOut(v *vhost) bool {
	r := v.rollout
	if r == nil {
		return true
	}
	// visit has the cursor just past the name, so that the new policies are those in force for it.
	visit := func(kind policy.Kind, name string, configure func()) bool {
		if !m.effort.spend(searchCost * (1 + r.changed.Len())) {
			return false
		}
		if r.changed.For(kind, name) != nil {
			r.next = name + "\x00"
			configure()
			m.effort.steps -= 2*objectCost + searchCost*r.policies.Len()
			r.next = name
		}
		return true
	}
	r.atExchanges = r.atExchanges || walk(&v.queues, &r.next, func(q *queue) string { return q.name }, func(q *queue) bool {
		return visit(q.policyKind(), q.name, func() { m.reconfigure(q) })
	})
	if !r.atExchanges || !walk(&v.exchanges, &r.next, func(x *exchange) string { return x.name }, func(x *exchange) bool {
		return visit(policy.Exchange, x.name, x.configure)
	}) {
		return false
	}
	m.account.topology -= v.memory()
	v.policies, v.rollout = r.policies, nil
	m.account.topology += v.memory()
	return true
}
