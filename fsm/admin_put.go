package fsm

import (
	"cmp"
	"maps"
	"slices"

	"warren/amqpwire"
	"warren/fsm/access"
	"warren/fsm/arguments"
	"warren/fsm/policy"
	"warren/fsm/refusal"
	"warren/proto/adminpb"
)

// put creates or replaces all of d or, if an entry is refused, nothing.
func (m *Machine) put(d *adminpb.Definitions) error {
	rules, err := m.access.Put(d, m.features)
	if err != nil {
		return err
	}
	p := plan{machine: m, rules: rules, drafts: map[string]*draft{}}
	if err := p.addAll(d); err != nil {
		return err
	}
	for _, v := range d.GetVhosts() {
		m.createVHost(v.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(p.drafts)) {
		p.drafts[name].carryOut(m, m.vhosts.Get(name))
	}
	m.setAccess(rules, d.GetPermissions())
	return nil
}

// plan checks definitions against the machine and each other, and changes nothing.
type plan struct {
	machine *Machine
	rules   *access.State // As they will be.
	drafts  map[string]*draft
}

// draft is what a plan adds to one virtual host.
type draft struct {
	current   *vhost // Empty if the virtual host is new.
	policies  *policy.Set
	exchanges map[string]*exchangeSpec
	queues    map[string]*queueSpec
	bindings  []bindingSpec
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

func (p *plan) draft(name string) (*draft, error) {
	if err := p.rules.RequireVHost(name); err != nil || p.drafts[name] != nil {
		return p.drafts[name], err
	}
	d := &draft{current: p.machine.vhosts.Get(name), exchanges: map[string]*exchangeSpec{}, queues: map[string]*queueSpec{}}
	if d.current == nil {
		d.current = new(Machine).createVHost(name) // A stand-in that has the built-in exchanges.
	}
	d.policies, p.drafts[name] = d.current.policies, d
	return d, nil
}

// open returns the draft of an entry's virtual host, and its arguments.
func (p *plan) open(vhost string, encodedArgs []byte) (*draft, amqpwire.Table, error) {
	d, err := p.draft(vhost)
	args, argsErr := amqpwire.RawTable(encodedArgs).Decode()
	return d, args, cmp.Or(err, argsErr)
}

func (p *plan) addPolicies(vhost string, policies []*adminpb.Policy) error {
	d, err := p.draft(vhost)
	if err != nil {
		return refusal.In(err, "policy '%s' in vhost '%s'", policies[0].Name, vhost)
	}
	d.policies, err = d.policies.With(policies...)
	return err
}

func (d *draft) exchange(name string) *exchangeSpec {
	if x := d.current.exchanges.Get(name); x != nil {
		return &x.exchangeSpec
	}
	return d.exchanges[name]
}

func (d *draft) queue(name string) *queueSpec {
	if q := d.current.queues.Get(name); q != nil {
		return &q.queueSpec
	}
	return d.queues[name]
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
	d.exchanges[x.Name] = &spec
	return cmp.Or(exchangeLimit.check(d.current.exchanges.Len()+len(d.exchanges)-1), p.machine.checkMemory())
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
	d.queues[q.Name] = &spec
	return cmp.Or(d.current.checkQueueLimit(p.rules, q.Name, len(d.queues)-1), p.machine.checkMemory())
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
	d.bindings = append(d.bindings, spec)
	return cmp.Or(settings.CheckBinding(spec.key, spec.args), bindingLimit.check(v.bindings+len(d.bindings)-1), p.machine.checkMemory())
}

func (d *draft) carryOut(m *Machine, v *vhost) {
	m.setPolicies(v, d.policies)
	for _, name := range slices.Sorted(maps.Keys(d.exchanges)) {
		m.createExchange(v, *d.exchanges[name])
	}
	for _, name := range slices.Sorted(maps.Keys(d.queues)) {
		m.createQueue(v, *d.queues[name])
	}
	for _, spec := range d.bindings {
		b, _ := v.resolve(spec) // The plan has found both ends.
		b.add()
	}
}
