package fsm

import (
	"cmp"
	"strings"

	"warren/amqpwire"
	"warren/fsm/arguments"
	"warren/fsm/backlog"
	"warren/fsm/policy"
	"warren/fsm/routing"
	"warren/fsm/sorted"
)

// exchangeSpec is an exchange as it was declared.
type exchangeSpec struct {
	name, kind                    string
	durable, autoDelete, internal bool
	args                          amqpwire.Table
}

type exchange struct {
	exchangeSpec
	id       uint64
	vhost    *vhost
	deleted  bool
	policy   *policy.Effective
	settings arguments.Exchange

	table    routing.Table[*binding]
	bindings sorted.List[*binding] // From it.
	inbound  sorted.List[*binding] // To it.

	madeBy uint64 // The import that has made it. Until that has added all bindings, it takes no message.

	delayed backlog.Waiting
	charged int64 // For those.
	wakeup
	counters Counters
}

var errDefaultExchange = amqpwire.Errorf(amqpwire.AccessRefused, "operation not permitted on the default exchange")

func (m *Machine) exchangeDeclare(v *vhost, r *amqpwire.ExchangeDeclare) error {
	if r.Passive && r.Exchange != "" {
		_, err := v.requireExchange(r.Exchange)
		return err
	}
	spec := exchangeSpec{r.Exchange, r.Type, r.Durable, r.AutoDelete, r.Internal, r.Arguments}
	existing := v.exchanges.Get(spec.name)
	var current *exchangeSpec
	if existing != nil {
		if existing.mayBeGoing() {
			return errHeld
		}
		current = &existing.exchangeSpec
	}
	if err := v.checkExchange(spec, current); err != nil || existing != nil {
		return err
	}
	if err := cmp.Or(exchangeLimit.check(v.exchanges.Len()), m.roomToDeclare(spec.memory())); err != nil {
		return err
	}
	m.createExchange(v, spec)
	return nil
}

// checkExchange changes nothing. It refuses a declaration that is invalid or, if there is a
// current one of that name, differs from it.
func (v *vhost) checkExchange(spec exchangeSpec, current *exchangeSpec) error {
	if spec.name == "" {
		return errDefaultExchange
	}
	of := v.exchangeResource(spec.name)
	if _, err := arguments.ParseExchange(of, spec.kind, spec.args); err != nil {
		return err
	}
	if current != nil {
		return cmp.Or(
			arguments.SameField(of, "type", spec.kind, current.kind),
			arguments.SameField(of, "durable", spec.durable, current.durable),
			arguments.SameField(of, "auto_delete", spec.autoDelete, current.autoDelete),
			arguments.SameField(of, "internal", spec.internal, current.internal),
			arguments.SameExchange(of, spec.args, current.args),
		)
	}
	if strings.HasPrefix(spec.name, reservedPrefix) {
		return reservedName(of)
	}
	return checkArgumentSize(spec.args)
}

// createExchange takes a spec that checkExchange has passed.
func (m *Machine) createExchange(v *vhost, spec exchangeSpec) *exchange {
	spec.args = nilIfEmpty(spec.args)
	x := &exchange{exchangeSpec: spec, id: m.nextSerial()}
	v.addExchange(x)
	return x
}

func (v *vhost) addExchange(x *exchange) {
	x.vhost = v
	x.configure()
	switch x.settings.Routing {
	case arguments.Fanout:
		x.table = routing.Fanout[*binding]()
	case arguments.Topic:
		x.table = routing.Topic[*binding]()
	case arguments.Headers:
		x.table = routing.Headers[*binding]()
	case arguments.ConsistentHash:
		x.table = routing.ConsistentHash[*binding](x.settings.HashHeader, x.settings.HashProperty)
	default:
		x.table = routing.Direct[*binding]()
	}
	v.exchanges.Put(x.name, x)
	v.account.topology += x.memory()
}

// configure derives the settings from the arguments and the virtual host's policies.
func (x *exchange) configure() {
	if x.name != "" {
		x.policy = x.vhost.policiesFor(policy.Exchange, x.name).For(policy.Exchange, x.name)
	}
	// Arguments and policies were each checked when they were set.
	x.settings, _ = arguments.ParseExchange(x.vhost.exchangeResource(x.name), x.kind, x.policy.Apply(x.args))
}

func (v *vhost) requireExchange(name string) (*exchange, error) {
	if x := v.exchanges.Get(name); x != nil {
		return x, nil
	}
	return nil, notFound(v.exchangeResource(name))
}

func (m *Machine) exchangeDelete(v *vhost, r *amqpwire.ExchangeDelete) error {
	x, of := v.exchanges.Get(r.Exchange), v.exchangeResource(r.Exchange)
	switch {
	case r.Exchange == "":
		return errDefaultExchange
	case strings.HasPrefix(r.Exchange, reservedPrefix):
		return amqpwire.Errorf(amqpwire.AccessRefused, "deletion of system %s not allowed", of)
	case x == nil:
		return nil
	case v.commits > 0, r.IfUnused && x.bindings.Len() > 0 && len(v.ruins) > 0: // The bindings may be theirs.
		return errHeld
	case r.IfUnused && x.bindings.Len() > 0:
		return amqpwire.Errorf(amqpwire.PreconditionFailed, "%s in use", of)
	}
	m.deleteExchange(x)
	return nil
}
