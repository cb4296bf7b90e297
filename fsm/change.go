package fsm

import (
	"warren/fsm/access"
	"warren/fsm/command"
	"warren/fsm/policy"
	"warren/fsm/sorted"
	"warren/proto/adminpb"
)

// change is a request to put or remove definitions. All of it is checked before any is carried
// out, so a refusal leaves nothing done. Clients go on meanwhile: what one of them has declared
// since is left as it is, and a binding whose end one has deleted counts as having gone with it.
type change struct {
	id       uint64
	rules    *access.State // As they will be. Nil once they are in force.
	promised int64         // The memory that is kept for it.

	newVHosts  sorted.List[planned[struct{}]]
	drafts     sorted.Map[string, *draft]
	deletions  sorted.List[planned[struct{}]] // Of virtual hosts.
	recheck    bool                           // Connections must be held against the rules.
	permitted  sorted.List[planned[struct{}]] // The users whose permissions it changes.
	nextClient clientCursor
}

// planned is something that a change names, in the order of a key and then of the request.
type planned[Spec any] struct {
	key, name string
	spec      *Spec
}

func (p planned[Spec]) Before(other planned[Spec]) bool { return p.key < other.key }

// draft is what a change does to one virtual host.
type draft struct {
	vhost     string
	policies  *policy.Set       // As they will be, if any are edited.
	edited    []*adminpb.Policy // Only their names and sorts.
	exchanges sorted.List[planned[exchangeSpec]]
	queues    sorted.List[planned[queueSpec]]
	bindings  sorted.List[planned[bindingSpec]]
}

func (m *Machine) newChange() *change {
	c := &change{rules: m.access}
	if m.features.SplitWork {
		c.id = m.nextSerial()
	}
	return c
}

func (c *change) notePermissions(changed []*adminpb.Permission) {
	for _, p := range changed {
		if _, known := c.permitted.Find(planned[struct{}]{key: p.User}); !known {
			c.permitted.Insert(planned[struct{}]{key: p.User})
		}
	}
}

// planRemoval takes out everything that d names or, if something is missing, nothing.
func (m *Machine) planRemoval(d *adminpb.Definitions) (*change, error) {
	rules, err := m.access.Remove(d)
	if err != nil {
		return nil, err
	}
	c := m.newChange()
	for _, p := range d.GetPolicies() {
		draft := m.draftOf(c, p.Vhost)
		if draft.policies, err = draft.policies.Without(p); err != nil {
			return nil, err
		}
		draft.edit(p)
	}
	for _, v := range d.GetVhosts() {
		c.deletions.Append(planned[struct{}]{name: v.Name})
	}
	c.notePermissions(d.GetPermissions())
	c.rules, c.recheck = rules, rules != m.access
	m.putRulesInForce(c) // First, so that nobody enters a virtual host that is going.
	return c, nil
}

func (m *Machine) draftOf(c *change, vhost string) *draft {
	d := c.drafts.Get(vhost)
	if d == nil {
		d = &draft{vhost: vhost, policies: m.Policies(vhost)}
		c.drafts.Put(vhost, d)
	}
	return d
}

func (d *draft) edit(p *adminpb.Policy) {
	d.edited = append(d.edited, &adminpb.Policy{Name: p.Name, Operator: p.Operator})
}

func (m *Machine) putRulesInForce(c *change) {
	if c.rules != nil {
		m.access, c.rules = c.rules, nil
	}
}

// advanceChange goes on with a change for as long as the effort lasts.
func (m *Machine) advanceChange(c *change, unread *parts) (done bool, err error) {
	for len(*unread) > 0 {
		if !m.effort.spend(2 * int((*unread)[0].Size)) {
			return false, nil
		}
		part := new(adminpb.Definitions)
		if data, ok := m.read((*unread)[0]); !ok || !m.decode(data, part) {
			return true, command.ErrMalformed
		}
		if err := m.planPut(c, part); err != nil {
			return true, err
		}
		m.dropParts(unread, 1)
	}
	create := func(v planned[struct{}]) bool {
		m.redeem(c, newVHostMemory(v.name))
		m.createVHost(v.name)
		m.effort.steps -= len(builtInExchanges) * objectCost
		return true
	}
	carryOut := func(d *draft) bool {
		done := m.effort.steps > 0 && m.carryOutDraft(c, d)
		if done {
			m.effort.steps -= objectCost
			c.drafts.Delete(d.vhost)
		}
		return done
	}
	remove := func(v planned[struct{}]) bool { return m.deleteVHost(m.vhosts.Get(v.name), &c.nextClient) }
	if !consume(m, &c.newVHosts, create) || !drain(&c.drafts, carryOut) || !consume(m, &c.deletions, remove) {
		return false, nil
	}
	m.putRulesInForce(c)
	return !c.recheck || m.checkClients(c), nil
}

// consume takes the items off a list as do finishes each, and reports whether it has emptied it.
func consume[T sorted.Item[T]](m *Machine, items *sorted.List[T], do func(T) bool) bool {
	for ; items.Len() > 0; items.DropFirst() {
		if m.effort.steps <= 0 || !do(*items.First()) {
			return false
		}
		m.effort.steps -= 2 * objectCost
	}
	return true
}

// redeem gives up memory that was kept for something that is about to be charged.
func (m *Machine) redeem(c *change, memory int64) {
	memory = min(memory, c.promised)
	c.promised -= memory
	m.account.topology -= memory
}

func (m *Machine) carryOutDraft(c *change, d *draft) bool {
	v := m.vhosts.Get(d.vhost)
	if len(d.edited) > 0 {
		v.rollout = &rollout{policies: d.policies, changed: policy.Named(d.edited, v.policies, d.policies)}
		d.policies, d.edited = nil, nil
	}
	v.importing = c.id
	done := m.rollOut(v) && consume(m, &d.exchanges, func(x planned[exchangeSpec]) bool {
		if m.redeem(c, x.spec.memory()); v.exchanges.Get(x.key) == nil {
			m.createExchange(v, *x.spec).madeBy = c.id
		}
		return true
	}) && consume(m, &d.queues, func(q planned[queueSpec]) bool {
		if m.redeem(c, q.spec.memory()); v.queues.Get(q.key) == nil {
			m.createQueue(v, *q.spec)
		}
		return true
	}) && consume(m, &d.bindings, func(p planned[bindingSpec]) bool {
		if b, err := v.resolve(*p.spec); err == nil && b.source.settings.CheckBinding(p.spec.key, p.spec.args) == nil {
			m.redeem(c, b.memory())
			b.add()
		}
		return true
	})
	if done {
		v.importing = 0
	}
	return done
}
