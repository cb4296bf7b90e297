package fsm

import (
	"cmp"

	"warren/amqpwire"
	"warren/fsm/sorted"
)

// bindingSpec is a binding by the names of its ends.
type bindingSpec struct {
	source, destination string
	toExchange          bool
	key                 string
	args                amqpwire.Table
}

// binding leads to either a queue or an exchange.
type binding struct {
	source        *exchange
	queue         *queue
	exchange      *exchange
	destinationID uint64
	key           string
	encodedArgs   string // Tells bindings with one key apart.
}

// Before puts destinations in the order that routing sorts them in.
func (b *binding) Before(other *binding) bool {
	switch {
	case b.source != other.source:
		return b.source.id < other.source.id
	case b.destinationID != other.destinationID:
		return b.destinationID < other.destinationID
	case b.key != other.key:
		return b.key < other.key
	}
	return b.encodedArgs < other.encodedArgs
}

func (b *binding) Pattern() (key string, args amqpwire.Table) {
	if b.encodedArgs != "" {
		args, _ = amqpwire.RawTable(b.encodedArgs).Decode() // It was encoded here.
	}
	return b.key, args
}

// resolve returns the binding that a spec describes, whether or not it exists.
func (v *vhost) resolve(spec bindingSpec) (*binding, error) {
	source, err := v.requireExchange(spec.source)
	if err != nil {
		return nil, err
	}
	b := &binding{source: source, key: spec.key, encodedArgs: string(amqpwire.AppendTable(nil, spec.args))}
	if spec.toExchange {
		if b.exchange, err = v.requireExchange(spec.destination); err != nil {
			return nil, err
		}
		b.destinationID = b.exchange.id
		return b, nil
	}
	if b.queue = v.queues.Get(spec.destination); b.queue == nil {
		return nil, notFound(v.queueResource(spec.destination))
	}
	b.destinationID = b.queue.id
	return b, nil
}

// check refuses a binding from or to the default exchange, or with arguments that are too large.
func (spec bindingSpec) check() error {
	if spec.source == "" || spec.toExchange && spec.destination == "" {
		return errDefaultExchange
	}
	return checkArgumentSize(spec.args)
}

func (m *Machine) bind(ch *channel, spec bindingSpec) error {
	if err := spec.check(); err != nil {
		return err
	}
	b, err := ch.vhost.resolve(spec)
	if err != nil {
		return err
	}
	if b.queue != nil && b.queue.lockedTo(ch) {
		return b.queue.errLocked()
	}
	if err := b.source.settings.CheckBinding(spec.key, spec.args); err != nil {
		return err
	}
	if b.exists() {
		return nil
	}
	if ch.vhost.commits > 0 || b.source.mayBeGoing() {
		return errHeld
	}
	if err := cmp.Or(bindingLimit.check(ch.vhost.bindings), m.roomToDeclare(b.memory())); err != nil {
		return err
	}
	b.add()
	return nil
}

// unbind succeeds if the binding or one of its ends is missing.
func (m *Machine) unbind(ch *channel, spec bindingSpec) error {
	if err := spec.check(); err != nil {
		return err
	}
	if probe, err := ch.vhost.resolve(spec); err == nil {
		if b, ok := probe.source.bindings.Find(probe); ok {
			if b.queue != nil && b.queue.lockedTo(ch) {
				return b.queue.errLocked()
			}
			if ch.vhost.commits > 0 {
				return errHeld
			}
			b.remove()
			m.autoDelete(b.source)
			ch.vhost.wake(m)
		}
	}
	return nil
}

func (b *binding) exists() bool {
	_, found := b.source.bindings.Find(b)
	return found
}

// add does nothing if the binding exists.
func (b *binding) add() {
	if !b.exists() {
		b.source.vhost.bindings++
		b.source.vhost.account.topology += b.memory()
		b.source.bindings.Insert(b)
		b.source.table.Add(b)
		b.inbound().Insert(b)
	}
}

func (b *binding) remove() {
	b.source.vhost.bindings--
	b.source.vhost.account.topology -= b.memory()
	b.source.bindings.Remove(b)
	b.source.table.Remove(b)
	b.inbound().Remove(b)
}

// inbound returns the bindings to b's destination.
func (b *binding) inbound() *sorted.List[*binding] {
	if b.queue != nil {
		return &b.queue.bindings
	}
	return &b.exchange.inbound
}

// isRuined reports whether the binding is on its way out with one of its ends.
func (b *binding) isRuined() bool {
	return b.source.deleted || b.queue != nil && b.queue.deleted || b.exchange != nil && b.exchange.deleted
}
