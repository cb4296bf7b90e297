package fsm

import (
	"iter"
	"runtime"
	"slices"

	"warren/amqpwire"
	"warren/fsm/backlog"
	"warren/fsm/codec"
)

func (c *stateCoder) vhost(v *vhost) {
	c.String(&v.name)
	c.counters(&v.counters)
	if c.policies(&v.policies); c.Reading() {
		c.m.addVHost(v)
	}
	if c.hasWork() {
		c.vhostWork(v)
	}
	codec.Each(c.Coder, c.queuesOf(v), func(q *queue) { c.queue(v, q) })
	codec.Each(c.Coder, codec.Within(c.Coder, &v.replyQueues), func(q *queue) { c.queue(v, q) })
	exchanges := make(map[uint64]*exchange)
	codec.Each(c.Coder, codec.Within(c.Coder, &v.exchanges), func(x *exchange) {
		if c.exchange(v, x); c.Reading() {
			exchanges[x.id] = x
		}
	})
	if c.hasWork() {
		c.ruins(v, exchanges)
		codec.Each(c.Coder, codec.Within(c.Coder, &v.waitlists), func(w *waitlist) { c.waitlist(v, w) })
	}
	for x := range codec.Within(c.Coder, &v.exchanges) {
		c.bindings(x, exchanges)
	}
	for _, r := range v.ruins {
		if r.exchange != nil {
			c.bindings(r.exchange, exchanges)
		}
	}
}

func (c *stateCoder) bindings(x *exchange, exchanges map[uint64]*exchange) {
	codec.EachLater(c.Coder, &x.bindings, codeBinding, func(b *binding) {
		b.source, b.queue, b.exchange = x, c.queues[b.destinationID], exchanges[b.destinationID]
		if c.found(b.queue != nil || b.exchange != nil) {
			b.add()
		}
	})
}

func codeBinding(c *codec.Coder, b *binding) {
	codec.Int(c, &b.destinationID)
	c.String(&b.key, &b.encodedArgs)
}

func (c *stateCoder) exchangeSpec(x *exchangeSpec) {
	c.String(&x.name, &x.kind)
	c.Bool(&x.durable, &x.autoDelete, &x.internal)
	c.table(&x.args)
}

func (c *stateCoder) exchange(v *vhost, x *exchange) {
	c.uints(&x.id)
	c.exchangeSpec(&x.exchangeSpec)
	c.counters(&x.counters)
	x.delayed.Code(c.Coder, c.refs)
	if c.hasWork() {
		c.uints(&x.madeBy)
	}
	if c.timer(x); c.Reading() {
		v.addExchange(x)
		v.held.Include(x.delayed.Totals)
		c.m.reckonDelayed(x)
	}
}

// queueArgs lets a queue share the arguments of the one before, if they are the same.
func (c *stateCoder) queueArgs(q *queue) {
	last := &c.lastArgs
	if !c.Flag(q.encodedArgs == last.encoded) {
		last.encoded = q.encodedArgs
		if c.String(&last.encoded); c.Reading() {
			var err error
			last.table, err = amqpwire.RawTable(last.encoded).Decode()
			c.Fail(err)
		}
	}
	if c.Reading() {
		q.args, q.encodedArgs = nilIfEmpty(last.table), last.encoded
	}
}

// queue leaves its owner, consumers and unacknowledged messages to the connections and channels.
func (c *stateCoder) queue(v *vhost, q *queue) {
	c.uints(&q.id, &q.arrivals)
	c.String(&q.name, &q.kind)
	c.Bool(&q.durable, &q.autoDelete, &q.hidden)
	c.queueArgs(q)
	c.ints(&q.lastUsed)
	c.counters(&q.counters)
	if c.timer(q); c.Reading() {
		v.addQueue(q)
		c.queues[q.id] = q
	}
	q.ready.Code(c.Coder, c.refs)
	if c.Flag(q.retrying.NextDue() != backlog.Never) {
		if c.Reading() {
			q.retrying = new(backlog.Waiting)
		}
		q.retrying.Code(c.Coder, c.refs)
	}
	if q.seen != nil {
		q.seen.Code(c.Coder)
	}
	if c.hasWork() && c.Flag(q.forgets || q.heldBy != Address{}) {
		c.Bool(&q.forgets)
		c.address(&q.heldBy)
	}
	if c.Reading() {
		v.held.Include(q.held())
		c.m.reckon(q)
	}
}

// fetchedAhead yields queues that are already in the processor's cache. Misses are most of a
// snapshot's pause, and only in loops as short as those of fetch do they overlap.
func fetchedAhead(queues []*queue) iter.Seq[*queue] {
	return func(yield func(*queue) bool) {
		for group := range slices.Chunk(queues, 64) {
			fetch(group)
			for _, q := range group {
				if !yield(q) {
					return
				}
			}
		}
	}
}

// fetch reads from every part of the queues that a snapshot codes.
func fetch(queues []*queue) {
	var sum uint64
	for _, q := range queues {
		sum += uint64(len(q.name)+q.ready.Len()) + q.id + q.arrivals + uint64(q.lastUsed)
		sum += q.counters[0] + q.counters[counterKinds/2] + q.counters[counterKinds-1]
	}
	for _, q := range queues {
		if q.name != "" {
			sum += uint64(q.name[0])
		}
	}
	runtime.KeepAlive(sum)
}
