package fsm

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"warren/amqpwire"
	"warren/fsm/access"
	"warren/fsm/arguments"
	"warren/fsm/refusal"
	"warren/proto/adminpb"
)

// planPut adds definitions to a change, or refuses them.
func (m *Machine) planPut(c *change, d *adminpb.Definitions) error {
	rules, err := c.rules.Put(d, m.features)
	if err != nil {
		return err
	}
	p := plan{machine: m, change: c, standIns: map[string]*vhost{}}
	memory := rules.Memory() - c.rules.Memory()
	c.rules, c.recheck = rules, c.recheck || rules != c.rules
	c.notePermissions(d.GetPermissions())
	for _, v := range d.GetVhosts() {
		if m.vhosts.Get(v.Name) == nil {
			c.newVHosts.Append(planned[struct{}]{name: v.Name})
			memory += newVHostMemory(v.Name)
		}
	}
	if err := p.promiseRules(memory); err != nil {
		return err
	}
	return p.addAll(d)
}

// plan checks definitions against the machine and each other, and changes nothing but a change.
type plan struct {
	machine *Machine
	*change
	standIns map[string]*vhost
}

// site is where an entry goes.
type site struct {
	*draft
	current *vhost // If the virtual host is new, a stand-in that has the built-in exchanges.
}

// promise keeps memory for something that the change will declare.
func (p *plan) promise(memory int64) error {
	err := asShortage(p.machine.roomToDeclare(memory))
	p.promised += memory
	p.machine.account.topology += memory
	return err
}

// promiseRules is promise for users and policies, which an operator may need in order to drain.
func (p *plan) promiseRules(memory int64) error {
	if memory <= 0 {
		return nil
	}
	const little = 64 << 10
	m := p.machine
	err := asShortage(m.roomUpTo(memory, clientLevel, connectLevel))
	if p.promised+memory <= little && m.standing() <= publishLevel*m.budget.percent {
		err = nil
	}
	p.promised += memory
	m.account.topology += memory
	return err
}

// asShortage tells definitions that the budget has no room for from those that are wrong.
func asShortage(err error) error {
	if errors.Is(err, errOutOfMemory) {
		return refusal.Shortage(err)
	}
	return err
}

func (p *plan) addAll(d *adminpb.Definitions) error {
	policies := map[string][]*adminpb.Policy{}
	for _, entry := range d.GetPolicies() {
		policies[entry.Vhost] = append(policies[entry.Vhost], entry)
	}
	for _, name := range slices.Sorted(maps.Keys(policies)) {
		if err := p.addPolicies(name, policies[name]); err != nil {
			return err
		}
	}
	for _, x := range d.GetExchanges() {
		if err := p.addExchange(x); err != nil {
			return refusal.In(err, "exchange '%s' in vhost '%s'", x.Name, x.Vhost)
		}
	}
	for _, q := range d.GetQueues() {
		if err := p.addQueue(q); err != nil {
			return refusal.In(err, "queue '%s' in vhost '%s'", q.Name, q.Vhost)
		}
	}
	for _, b := range d.GetBindings() {
		if err := p.addBinding(b); err != nil {
			return refusal.In(err, "binding from '%s' to '%s' in vhost '%s'", b.Source, b.Destination, b.Vhost)
		}
	}
	return nil
}

func (p *plan) site(name string) (site, error) {
	if err := p.rules.RequireVHost(name); err != nil {
		return site{}, err
	}
	current := cmp.Or(p.machine.vhosts.Get(name), p.standIns[name])
	if current == nil {
		current = new(Machine).createVHost(name)
		p.standIns[name] = current
	}
	return site{p.machine.draftOf(p.change, name), current}, nil
}

// open returns the site of an entry, and its arguments.
func (p *plan) open(vhost string, encodedArgs []byte) (site, amqpwire.Table, error) {
	d, err := p.site(vhost)
	args, argsErr := amqpwire.RawTable(encodedArgs).Decode()
	return d, nilIfEmpty(args), cmp.Or(err, argsErr)
}

func (p *plan) addPolicies(vhost string, policies []*adminpb.Policy) error {
	d, err := p.site(vhost)
	if err != nil {
		return refusal.In(err, "policy '%s' in vhost '%s'", policies[0].Name, vhost)
	}
	before := d.policies.Memory()
	if d.policies, err = d.policies.With(policies...); err != nil {
		return err
	}
	for _, entry := range policies {
		d.edit(entry)
	}
	return p.promiseRules(d.policies.Memory() - before)
}

func (d site) exchange(name string) *exchangeSpec {
	if x := d.current.exchanges.Get(name); x != nil {
		return &x.exchangeSpec
	}
	found, _ := d.exchanges.Find(planned[exchangeSpec]{key: name})
	return found.spec
}

func (d site) queue(name string) *queueSpec {
	if q := d.current.queues.Get(name); q != nil {
		return &q.queueSpec
	}
	found, _ := d.queues.Find(planned[queueSpec]{key: name})
	return found.spec
}

func (p *plan) addExchange(x *adminpb.Exchange) error {
	d, args, err := p.open(x.Vhost, x.Arguments)
	if err := cmp.Or(err, access.CheckName(x.Name)); err != nil {
		return err
	}
	spec := exchangeSpec{name: x.Name, kind: x.Type, durable: x.Durable, autoDelete: x.AutoDelete, internal: x.Internal, args: args}
	existing := d.exchange(x.Name)
	if err := d.current.checkExchange(spec, existing); err != nil || existing != nil {
		return err
	}
	d.exchanges.Insert(planned[exchangeSpec]{key: x.Name, spec: &spec})
	return cmp.Or(exchangeLimit.check(d.current.exchanges.Len()+d.exchanges.Len()-1), p.promise(spec.memory()))
}

func (p *plan) addQueue(q *adminpb.Queue) error {
	d, args, err := p.open(q.Vhost, q.Arguments)
	if err := cmp.Or(err, access.CheckName(q.Name)); err != nil {
		return err
	}
	spec := queueSpec{name: q.Name, durable: q.Durable, autoDelete: q.AutoDelete, args: args}
	if q.Type != "" {
		spec.args = amqpwire.Table{"x-queue-type": q.Type}
		maps.Copy(spec.args, args)
	}
	existing := d.queue(q.Name)
	if err := d.current.checkQueue(p.rules, &spec, existing); err != nil || existing != nil {
		return err
	}
	spec.args = args // They read back as written.
	d.queues.Insert(planned[queueSpec]{key: q.Name, spec: &spec})
	return cmp.Or(d.current.checkQueueLimit(p.rules, q.Name, d.queues.Len()-1), p.promise(spec.memory()))
}

func (p *plan) addBinding(b *adminpb.Binding) error {
	d, args, err := p.open(b.Vhost, b.Arguments)
	spec := bindingSpec{source: b.Source, destination: b.Destination, toExchange: b.ToExchange, key: b.RoutingKey, args: args}
	if err := cmp.Or(err, spec.check()); err != nil {
		return err
	}
	v, source := d.current, d.exchange(b.Source)
	switch {
	case source == nil:
		return notFound(v.exchangeResource(b.Source))
	case b.ToExchange && d.exchange(b.Destination) == nil:
		return notFound(v.exchangeResource(b.Destination))
	case !b.ToExchange && d.queue(b.Destination) == nil:
		return notFound(v.queueResource(b.Destination))
	}
	settings, _ := arguments.ParseExchange(v.exchangeResource(b.Source), source.kind, source.args) // It has been checked.
	if current, err := v.resolve(spec); err == nil && current.exists() {
		return nil
	}
	d.bindings.Append(planned[bindingSpec]{spec: &spec})
	memory := bindingMemoryOf(settings.Routing, spec.key, string(b.Arguments), args)
	return cmp.Or(settings.CheckBinding(spec.key, spec.args), bindingLimit.check(v.bindings+d.bindings.Len()-1), p.promise(memory+arguments.Memory(args)))
}
