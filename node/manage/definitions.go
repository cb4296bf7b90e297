package manage

import (
	"context"
	"iter"
	"strings"

	"warren/fsm"
	"warren/fsm/refusal"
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
	a.Reserve(collectedCost * int64(len(f.Users)+len(f.VHosts)+len(f.Permissions)+len(f.TopicPermissions)+len(f.Policies)))
	return f, nil
}

// exportTopology keeps only bindings whose ends it has kept, so that the file can be imported
// even if things came and went while it was written.
func (s *Service) exportTopology(f *definitions.File, vhosts []string) {
	type end struct {
		vhost, name string
		exchange    bool
	}
	const keptCost = 96
	queues, exchanges := s.queues(vhosts), s.exchanges(vhosts)
	bindings := list(s, func(m *fsm.Machine) view.Listing[view.Binding] { return m.Bindings(vhosts) })
	s.loan.take(int64(queues.count+exchanges.count) * keptCost)
	kept := make(map[end]bool, queues.count+exchanges.count)

	f.Queues = declarations(queues, QueueDeclaration, func(q *view.Queue) bool {
		exported := q.Owner == nil && !definitions.Reserved(q.Name)
		kept[end{q.VHost, q.Name, false}] = exported
		return exported
	})
	f.Exchanges = declarations(exchanges, ExchangeDeclaration, func(e *view.Exchange) bool {
		kept[end{e.VHost, e.Name, true}] = true
		return e.Name != "" && !definitions.Reserved(e.Name)
	})
	f.Bindings = declarations(bindings, declarationOf, func(b *view.Binding) bool {
		return kept[end{b.VHost, b.Source, true}] && kept[end{b.VHost, b.Destination, b.ToExchange}]
	})
}

func declarations[T, Declaration any](rows Rows[T], declare func(*T) Declaration, keep func(*T) bool) iter.Seq2[int, *Declaration] {
	return Convert(rows.Where(keep), declare).All()
}

// Import applies all of a definitions file or nothing, to a virtual host or, if its name is
// empty, to the cluster. It returns a sentence for each thing in it that Warren does not run.
// The caller has reserved definitions.CostPerByte for each byte, before reading the file.
func (a *Actor) Import(ctx context.Context, vhost string, file []byte) (warnings []string, err error) {
	if err := a.needAdministrator(); err != nil {
		return nil, err
	}
	if _, err := a.scope(vhost); err != nil {
		return nil, err
	}
	if err := a.ReserveAll(definitions.Cost(file) - definitions.CostPerByte*int64(len(file))); err != nil {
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
	err := s.put(ctx, parsed.Definitions)
	// Format 1 must give the first release's results, in which only the text tells.
	if refusal.Is(err, refusal.OutOfMemory) || err != nil && strings.Contains(err.Error(), "' is out of memory: ") && !s.replica.Features().Budget {
		return refusal.Shortage(definitions.Explain(err))
	}
	return definitions.Explain(err)
}

// IsNew reports whether the cluster has no more than it was founded with, and has seen no message.
// It goes by the state, so that the answer is the same on each node and after a restart.
func (s *Service) IsNew() bool {
	rules := s.replica.Access().Definitions()
	if len(rules.Vhosts) != 1 || len(rules.Users) != 1 {
		return false
	}
	vhosts := []string{rules.Vhosts[0].Name}
	for _, e := range s.exchanges(vhosts).All() {
		if e.Name != "" && !definitions.Reserved(e.Name) {
			return false
		}
	}
	var counters fsm.Counters
	s.replica.View(func(m *fsm.Machine) { counters = m.Counters() })
	return s.queues(vhosts).count == 0 && counters[fsm.Published] == 0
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
