package manage

import (
	"context"

	"warren/fsm"
	"warren/fsm/view"
	"warren/node/apijson"
	"warren/node/definitions"
	"warren/node/version"
)

// Export returns the definitions of a virtual host or, if its name is empty, of the cluster.
// It leaves out what the broker makes itself or ties to a connection, and bindings to that.
func (a *Actor) Export(vhost string) (*definitions.File, error) {
	if err := a.needAdministrator(); err != nil {
		return nil, err
	}
	vhosts, err := a.scope(vhost)
	if err != nil {
		return nil, err
	}
	limits, _ := a.VHostLimits(vhost)
	policies := a.service.storedPolicies(vhosts)
	f := &definitions.File{
		RabbitVersion:   version.RabbitMQ,
		RabbitMQVersion: version.RabbitMQ,
		ProductName:     "Warren",
		ProductVersion:  version.Version,
		Parameters:      definitions.ParametersOf(limits, policies),
		Policies:        policiesOf(policies, false),
	}
	a.service.exportTopology(f, vhosts)
	if vhost == "" {
		f.SetAccess(a.access.Definitions())
	} else {
		f.ForgetVHost()
	}
	return f, nil
}

// exportTopology keeps only bindings whose ends it has kept, so that the file can be imported
// even if things came and went while it was made.
func (s *Service) exportTopology(f *definitions.File, vhosts []string) {
	type end struct {
		vhost, name string
		exchange    bool
	}
	queues, exchanges := s.queues(vhosts), s.exchanges(vhosts)
	bindings := list(s, func(m *fsm.Machine) view.Listing[view.Binding] { return m.Bindings(vhosts) })
	kept := make(map[end]bool, queues.Len+exchanges.Len)

	f.Queues = make([]definitions.Queue, 0, queues.Len)
	for _, q := range queues.all() {
		if q.Owner == nil && !definitions.Reserved(q.Name) {
			kept[end{q.VHost, q.Name, false}] = true
			f.Queues = append(f.Queues, QueueDeclaration(q))
		}
	}
	f.Exchanges = []definitions.Exchange{}
	for _, e := range exchanges.all() {
		kept[end{e.VHost, e.Name, true}] = true
		if e.Name != "" && !definitions.Reserved(e.Name) {
			f.Exchanges = append(f.Exchanges, ExchangeDeclaration(e))
		}
	}
	f.Bindings = make([]definitions.Binding, 0, bindings.Len)
	for _, b := range bindings.all() {
		if kept[end{b.VHost, b.Source, true}] && kept[end{b.VHost, b.Destination, b.ToExchange}] {
			f.Bindings = append(f.Bindings, declarationOf(b))
		}
	}
}

// Import applies all of a definitions file or nothing, to a virtual host or, if its name is
// empty, to the cluster. It returns a sentence for each thing in it that Warren does not run.
func (a *Actor) Import(ctx context.Context, vhost string, file []byte) (warnings []string, err error) {
	if err := a.needAdministrator(); err != nil {
		return nil, err
	}
	if _, err := a.scope(vhost); err != nil {
		return nil, err
	}
	parsed, err := definitions.Parse(file, vhost)
	if err != nil {
		return nil, definitions.Explain(err)
	}
	return parsed.Warnings, a.service.Import(ctx, parsed)
}

// Import applies definitions on the node's own authority.
func (s *Service) Import(ctx context.Context, parsed *definitions.Import) error {
	return definitions.Explain(s.put(ctx, parsed.Definitions))
}

// QueueDeclaration returns what would declare a queue again.
func QueueDeclaration(q *view.Queue) definitions.Queue {
	return definitions.Queue{
		Name: q.Name, VHost: q.VHost, Type: q.Type,
		Durable: apijson.Flag(q.Durable), AutoDelete: apijson.Flag(q.AutoDelete), Arguments: apijson.Table(q.Arguments),
	}
}

// ExchangeDeclaration returns what would declare an exchange again.
func ExchangeDeclaration(e *view.Exchange) definitions.Exchange {
	return definitions.Exchange{
		Name: e.Name, VHost: e.VHost, Type: e.Type, Internal: apijson.Flag(e.Internal),
		Durable: apijson.Flag(e.Durable), AutoDelete: apijson.Flag(e.AutoDelete), Arguments: apijson.Table(e.Arguments),
	}
}
