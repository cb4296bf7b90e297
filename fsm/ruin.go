package fsm

import (
	"warren/amqpwire"
	"warren/fsm/arguments"
	"warren/fsm/backlog"
	"warren/fsm/routing"
	"warren/fsm/sorted"
)

// ruin is a deleted queue or exchange that still has consumers or bindings. Its name is free at
// once. A message that would follow one of its bindings waits until that is gone.
type ruin struct {
	queue    *queue
	exchange *exchange
}

func (m *Machine) deleteQueue(q *queue) {
	m.removeQueue(q)
	q.vhost.wake(m)
}

func (m *Machine) deleteExchange(x *exchange) {
	m.removeExchange(x)
	x.vhost.wake(m)
}

// removeQueue leaves a ruin.
func (m *Machine) removeQueue(q *queue) {
	m.effort.steps -= objectCost
	q.directory().Delete(q.name)
	if q.owner != nil {
		q.owner.exclusive.Remove(q)
	}
	m.account.topology -= q.memory()
	q.strip()
	m.purge(q)
	m.unschedule(q)
	q.vhost.addRuin(ruin{queue: q})
}

// strip leaves no more than deliveries and bindings need of a queue that is gone.
func (q *queue) strip() {
	q.deleted, q.queueSpec, q.encodedArgs = true, queueSpec{}, ""
	q.policy, q.seen, q.active, q.heldBy = nil, nil, nil, Address{}
	q.settings, _ = arguments.ParseQueue(arguments.Resource{}, arguments.Classic, nil)
}

// removeExchange leaves a ruin.
func (m *Machine) removeExchange(x *exchange) {
	m.effort.steps -= objectCost
	x.vhost.exchanges.Delete(x.name)
	m.account.topology -= x.memory()
	m.discardAll(x.vhost, x.delayed.Totals)
	x.delayed = backlog.Waiting{}
	m.reckonDelayed(x)
	m.unschedule(x)
	x.strip()
	x.vhost.addRuin(ruin{exchange: x})
}

func (x *exchange) strip() {
	x.deleted, x.exchangeSpec, x.policy = true, exchangeSpec{}, nil
	x.settings = arguments.Exchange{Routing: x.settings.Routing} // The cost of its bindings goes by that.
	x.table = routing.Fanout[*binding]()                         // Dropping the table is quicker than emptying it.
}

// autoDelete takes an exchange that has lost a binding, and removes it if it goes with its last.
func (m *Machine) autoDelete(x *exchange) {
	if x.autoDelete && x.bindings.Len() == 0 {
		m.removeExchange(x)
	}
}

// mayBeGoing reports whether a ruin may have the last bindings of an auto-delete exchange.
func (x *exchange) mayBeGoing() bool { return x.autoDelete && len(x.vhost.ruins) > 0 }

func (v *vhost) addRuin(r ruin) {
	v.ruins = append(v.ruins, r)
	v.account.topology += queueShellMemory
}

func (v *vhost) wake(m *Machine) {
	if !m.clearRuins(v, m.autoDelete) {
		m.schedule(v, m.now)
	}
}

// clearRuins reports whether it has finished. It takes the latest first, so that a small one does
// not wait for a large one, and calls unbound with the source of each binding that it removes.
func (m *Machine) clearRuins(v *vhost, unbound func(*exchange)) bool {
	for len(v.ruins) > 0 {
		last := len(v.ruins) - 1
		r := v.ruins[last]
		bindings := r.bindings()
		switch {
		case r.queue != nil && r.queue.consumers.Len() > 0:
			if !m.effort.spend(objectCost) {
				return false
			}
			m.dismiss(r.queue.consumers.First().consumer)
		case bindings.Len() > 0:
			if !m.effort.spend(objectCost) {
				return false
			}
			b := *bindings.First()
			b.remove()
			unbound(b.source)
		default:
			if q := r.queue; q != nil { // Deliveries may keep it, and emptied lists keep some memory.
				q.bindings, q.consumers, q.line = sorted.List[*binding]{}, sorted.List[turn]{}, sorted.List[turn]{}
			}
			v.ruins[last], v.ruins = ruin{}, v.ruins[:last]
			m.account.topology -= queueShellMemory
		}
	}
	v.ruins = nil
	return true
}

// bindings returns a list that is empty only if the ruin has none left.
func (r ruin) bindings() *sorted.List[*binding] {
	switch {
	case r.queue != nil:
		return &r.queue.bindings
	case r.exchange.bindings.Len() > 0:
		return &r.exchange.bindings
	}
	return &r.exchange.inbound
}

// dismiss ends the consumer of a deleted queue.
func (m *Machine) dismiss(c *consumer) {
	if !c.channel.failed {
		m.reply(c.channel.address, &amqpwire.BasicCancel{ConsumerTag: c.tag, NoWait: true})
	}
	m.detach(c)
}
