package fsm

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"warren/amqpwire"
	"warren/fsm/arguments"
	"warren/fsm/backlog"
	"warren/fsm/command"
	"warren/fsm/death"
	"warren/fsm/dedup"
	"warren/fsm/routing"
	"warren/fsm/sorted"
)

// envelope is a message on its way to queues.
type envelope struct {
	command.Message // With the exchange and keys that it has by now.
	ref             Ref
	bodySize        uint32 // Its Body may not have been read.
	marks           backlog.Marks
	history         *death.History
	stored          []byte // Of a dead letter, until its properties have been rewritten.
	published       bool   // By the command being applied.

	priority    uint8
	hasPriority bool
	ttl         int64 // Or arguments.None.

	id             dedup.ID
	hasID, knowsID bool
}

// open parses the head of a stored message, and of its properties only those that it has and a queue may need.
func (e *envelope) open(stored []byte, ref Ref) error {
	if err := e.Parse(stored); err != nil {
		return err
	}
	e.ref, e.ttl = ref, arguments.None
	e.bodySize = ref.Size - uint32(len(stored)-len(e.Body))
	if !amqpwire.PeekPropertyFlags(e.Properties).Has(amqpwire.HasPriority | amqpwire.HasExpiration) {
		return nil
	}
	p := e.properties()
	e.priority, e.hasPriority = p.Priority, p.Flags.Has(amqpwire.HasPriority)
	if len(p.Expiration) == 0 {
		return nil
	}
	if ttl, err := strconv.ParseInt(string(p.Expiration), 10, 64); err == nil && ttl >= 0 {
		e.ttl = min(ttl, arguments.MaxDuration)
	}
	return nil
}

// reopen reads a message back from storage. A failure stops the node.
func (m *Machine) reopen(e *envelope, message *backlog.Message) bool {
	stored, ok := m.read(message.Head())
	if *e = (envelope{marks: message.Marks.Fresh(), stored: stored}); !ok {
		return false
	}
	if err := e.open(stored, message.Ref); err != nil {
		m.stop(fmt.Errorf("the message at offset %d of log entry %d: %w", message.Ref.Offset, message.Ref.Index, err))
		return false
	}
	if e.history = message.History; e.history != nil {
		e.ttl = arguments.None // Dying takes a message's own expiration away.
		e.history.Reroute(&e.Message)
	}
	return true
}

func (e *envelope) properties() amqpwire.Properties {
	p, _ := amqpwire.ParseProperties(e.Properties) // The node has validated them.
	return p
}

// revealHistory lets an exchange route by the headers that a dead letter has gained.
func (e *envelope) revealHistory() {
	if e.history != nil && e.stored != nil {
		d := Delivery{marks: e.marks, history: e.history}
		_ = d.Render(e.stored, &e.Message) // It has been parsed before.
		e.stored = nil
	}
}

// delay returns how long the x-delay header still holds the message back.
func (e *envelope) delay() int64 {
	if e.marks&backlog.Delayed != 0 {
		return 0
	}
	return min(requestedDelay(e.properties().Headers), arguments.MaxDuration)
}

func (e *envelope) deduplicationID() (dedup.ID, bool) {
	if !e.knowsID {
		p := e.properties()
		e.id, e.hasID = dedup.IDOf(&p)
		e.knowsID = true
	}
	return e.id, e.hasID
}

// route leaves the message's targets in m.router, and reports whether it has any.
func (m *Machine) route(x *exchange, e *envelope) bool {
	r := &m.router
	routed := r.route(x, e)
	m.enqueues += uint64(r.count())
	m.effort.steps -= r.detours
	return routed
}

// targets is where a message goes.
type targets struct {
	queues   []*queue    // Each once, the oldest first.
	delayers []*exchange // They hold the message until its delay is over. Also the oldest first.
}

func (t *targets) count() int { return len(t.queues) + len(t.delayers) }

// router finds where a message goes. It changes nothing but itself, so a reader can bring its own.
type router struct {
	targets
	held    bool // The way leads through something that is half deleted or half imported.
	detours int  // The effort that led to no further target.

	exchanges routing.Set[*exchange]
	matches   []*binding
	scratch   routing.Scratch[*binding]
	lastQueue *queue
}

// route reports whether the message goes anywhere.
func (r *router) route(x *exchange, e *envelope) bool {
	r.queues, r.delayers, r.held, r.detours = r.queues[:0], r.delayers[:0], false, 0
	if x.name == "" {
		r.byName(x.vhost, e)
	} else {
		r.exchanges.Reset()
		r.exchanges.Add(x)
		for i := 0; i < len(r.exchanges.Items); i++ {
			r.visit(r.exchanges.Items[i], e)
		}
		r.detours = (len(r.exchanges.Items) - 1) * searchCost
	}
	if len(r.delayers) > 1 {
		slices.SortFunc(r.delayers, func(a, b *exchange) int { return cmp.Compare(a.id, b.id) })
	}
	for i := 1; i < len(r.queues); i++ {
		if r.queues[i-1].id >= r.queues[i].id {
			slices.SortFunc(r.queues, func(a, b *queue) int { return cmp.Compare(a.id, b.id) })
			found := len(r.queues)
			r.queues = slices.Compact(r.queues)
			r.detours += found - len(r.queues)
			break
		}
	}
	if len(x.vhost.ruins) > 0 && slices.ContainsFunc(r.queues, func(q *queue) bool { return q.deleted }) {
		r.held = true
	}
	return r.count() > 0
}

func (r *router) visit(x *exchange, e *envelope) {
	s := &x.settings
	switch {
	case x.deleted, x.madeBy != 0 && x.madeBy == x.vhost.importing:
		r.held = true
		return
	case x.name == "":
		r.byName(x.vhost, e)
		return
	case s.Delays && e.delay() > 0:
		r.delayers = append(r.delayers, x)
		return
	case s.Routing == arguments.Headers || s.HashHeader != "":
		e.revealHistory()
	}
	r.matches = x.table.Match(&e.Message, &r.scratch, r.matches[:0])
	r.queues = slices.Grow(r.queues, len(r.matches))
	for _, b := range r.matches {
		if b.queue != nil {
			r.queues = append(r.queues, b.queue)
		} else {
			r.exchanges.Add(b.exchange)
		}
	}
	if len(r.matches) == 0 && s.HasAlternate {
		if alternate := x.vhost.exchanges.Get(s.Alternate); alternate != nil {
			r.exchanges.Add(alternate)
		}
	}
}

// byName is the default exchange.
func (r *router) byName(v *vhost, e *envelope) {
	r.addNamed(v, e.RoutingKey)
	if len(e.MoreKeys) > 0 {
		for key := range e.MoreKeys.All() {
			r.addNamed(v, key)
		}
	}
}

func (r *router) addNamed(v *vhost, name []byte) {
	q := r.lastQueue
	if q == nil || q.deleted || q.vhost != v || q.hidden || q.name != string(name) {
		if q = sorted.GetBytes(&v.queues, name); q == nil {
			q = sorted.GetBytes(&v.replyQueues, name)
		}
	}
	if r.lastQueue = q; q != nil {
		r.queues = append(r.queues, q)
	}
}
