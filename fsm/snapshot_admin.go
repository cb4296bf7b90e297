package fsm

import (
	"warren/fsm/access"
	"warren/fsm/codec"
	"warren/fsm/sorted"
	"warren/proto/adminpb"
)

func (c *stateCoder) desk() {
	d := &c.m.desk
	c.timer(d)
	codec.Slice(c.Coder, &d.requests, func(r *request) {
		c.address(&r.from)
		c.ref(&r.payload)
		c.parts(&r.unread)
	})
	if optional(c, &d.change) {
		c.change(d.change)
	}
}

func (c *stateCoder) change(change *change) {
	c.uints(&change.id)
	if c.ints(&change.promised); c.Reading() {
		c.m.account.topology += change.promised
	}
	if c.Flag(change.rules != nil) {
		unchanging(c, &change.rules, (*access.State).Marshal, access.Unmarshal)
	}
	for _, names := range []*sorted.List[planned[struct{}]]{&change.newVHosts, &change.deletions, &change.permitted} {
		codec.List(c.Coder, names, func(c *codec.Coder, p *planned[struct{}], _ *struct{}) { c.String(&p.key, &p.name) })
	}
	at := &change.nextClient
	c.uints((*uint64)(&at.epoch), (*uint64)(&at.connection), (*uint64)(&at.channel))
	c.String(&at.consumer)
	c.Bool(&at.inChannels, &change.recheck)
	codec.Each(c.Coder, codec.Within(c.Coder, &change.drafts), func(d *draft) {
		if c.draft(d); c.Reading() {
			change.drafts.Put(d.vhost, d)
		}
	})
}

func (c *stateCoder) draft(d *draft) {
	c.String(&d.vhost)
	c.policies(&d.policies)
	codec.Slice(c.Coder, &d.edited, func(p **adminpb.Policy) {
		if optional(c, p) {
			c.String(&(*p).Name)
			c.Bool(&(*p).Operator)
		}
	})
	codePlanned(c, &d.exchanges, (*stateCoder).exchangeSpec)
	codePlanned(c, &d.queues, func(c *stateCoder, q *queueSpec) {
		c.String(&q.name, &q.kind)
		c.Bool(&q.durable, &q.autoDelete)
		c.table(&q.args)
	})
	codePlanned(c, &d.bindings, func(c *stateCoder, b *bindingSpec) {
		c.String(&b.source, &b.destination, &b.key)
		c.Bool(&b.toExchange)
		c.table(&b.args)
	})
}

func codePlanned[Spec any](c *stateCoder, list *sorted.List[planned[Spec]], code func(*stateCoder, *Spec)) {
	codec.List(c.Coder, list, func(coder *codec.Coder, p *planned[Spec], later *stateCoder) {
		later.Coder = coder
		if later.String(&p.key); optional(later, &p.spec) {
			code(later, p.spec)
		}
	})
}
