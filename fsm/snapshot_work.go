package fsm

import (
	"warren/fsm/arguments"
	"warren/fsm/backlog"
	"warren/fsm/codec"
	"warren/fsm/policy"
)

// hasWork reports whether the format has the budget, and work that is waiting or half done.
func (c *stateCoder) hasWork() bool { return c.m.features.SplitWork }

func (c *stateCoder) address(a *Address) { c.uints((*uint64)(&a.Epoch), (*uint64)(&a.Handle)) }

// ref codes a reference to commands that wait.
func (c *stateCoder) ref(r *Ref) {
	r.Code(c.Coder)
	c.refs.Add(*r)
}

func (c *stateCoder) parts(p *parts) {
	if codec.Slice(c.Coder, (*[]Ref)(p), c.ref); c.Reading() {
		c.m.account.clients += int64(len(*p)) * runMemory
	}
}

func (c *stateCoder) budget() {
	b := &c.m.budget
	c.ints(&b.written)
	c.Bool(&b.full)
	codec.Each(c.Coder, b.voters.All(), func(v *voter) {
		c.String(&v.id)
		if c.ints(&v.memory); c.Reading() {
			b.voters.Put(v.id, v)
		}
	})
}

// reckonRestored works out what restoring each object has not.
func (m *Machine) reckonRestored() {
	m.reviewBudget()
	for d := range m.dying.All() {
		if v := m.vhosts.Get(d.vhost); v != nil {
			v.held.Add(&d.Slot)
		}
	}
}

func (c *stateCoder) epochWork(e *epoch) {
	c.Bool(&e.ended, &e.Reported)
	c.ints(&e.Memory, &e.DiskUntil)
	c.timer(e)
	codec.Each(c.Coder, codec.Within(c.Coder, &e.uploads), func(u *upload) {
		codec.Int(c.Coder, &u.request)
		if c.parts(&u.parts); c.Reading() {
			e.uploads.Put(u.request, u)
		}
	})
	codec.Each(c.Coder, codec.Within(c.Coder, &e.inboxes), func(in *inbox) {
		c.address(&in.client)
		c.ints(&in.since)
		c.Bool(&in.abandoned)
		c.String(&in.blockage.Cause)
		c.resource(&in.blockage.Holder)
		codec.Slice(c.Coder, &in.runs, func(r *run) {
			c.ref(&r.Ref)
			codec.Int(c.Coder, &r.unread)
		})
		if c.timer(in); c.Reading() && c.found(len(in.runs) > 0) {
			c.m.addInbox(e, in)
		}
	})
}

func (c *stateCoder) channelWork(ch *channel) {
	c.Bool(&ch.closing, &ch.settling)
	c.uints(&ch.heardAt)
	c.String(&ch.cursor)
	c.parts(&ch.publishes)
	c.fanOut(ch.vhost, &ch.fanOut)
	if optional(c, &ch.commit) {
		if c.commit(ch.commit); c.Reading() {
			c.m.addCommit(ch, ch.commit)
		}
	}
}

func (c *stateCoder) commit(commit *commit) {
	codec.Int(c.Coder, &commit.part)
	codec.Int(c.Coder, &commit.next)
	codec.Int(c.Coder, &commit.enqueues)
	c.Bool(&commit.checked)
	d := &commit.demand
	c.ints(&d.memory, &d.held, &d.inMemory.bytes, &d.onDisk.bytes)
	c.resource(&d.inMemory.Resource)
	c.resource(&d.onDisk.Resource)
	codec.Each(c.Coder, codec.Within(c.Coder, &commit.admissions), func(a *admission) {
		c.uints(&a.queueID)
		a.totals.Code(c.Coder)
		codec.Int(c.Coder, &a.credit)
		if a.ids.Code(c.Coder); c.Reading() {
			commit.admissions.Put(a.queueID, a)
		}
	})
}

func (c *stateCoder) resource(r *arguments.Resource) { c.String(&r.Kind, &r.Name, &r.VHost) }

// optional codes whether there is a value, and makes one to read into.
func optional[T any](c *stateCoder, v **T) bool {
	present := c.Flag(*v != nil)
	if present && c.Reading() {
		*v = new(T)
	}
	return present
}

func (c *stateCoder) fanOut(v *vhost, under **fanOut) {
	if !optional(c, under) {
		return
	}
	f := *under
	f.message.Code(c.Coder, new(backlog.Message))
	c.refs.Add(f.message.Ref)
	c.Bool(&f.published, &f.roomIsSure, &f.refused)
	c.String(&f.exchange)
	var last uint64
	codec.Slice(c.Coder, &f.queues, func(q **queue) {
		var id uint64
		if !c.Reading() {
			id = (*q).id
		}
		if codec.Delta(c.Coder, &id, &last); c.Reading() {
			*q = c.queueOrShell(v, id)
		}
	})
	if c.Reading() {
		v.held.Add(&f.message.Slot)
		c.m.account.messages += f.memory()
	}
}

// queueOrShell returns a queue that has been read, or else one that stands in for a deleted one.
func (c *stateCoder) queueOrShell(v *vhost, id uint64) *queue {
	if c.queues[id] == nil {
		c.queues[id] = &queue{id: id, vhost: v}
		c.queues[id].strip()
	}
	return c.queues[id]
}

// vhostWork comes before the queues, whose settings depend on it.
func (c *stateCoder) vhostWork(v *vhost) {
	c.uints(&v.importing)
	c.Bool(&v.evicted)
	c.timer(v)
	if optional(c, &v.rollout) {
		c.policies(&v.rollout.policies)
		c.policies(&v.rollout.changed)
		c.Bool(&v.rollout.atExchanges)
		c.String(&v.rollout.next)
	}
}

func (c *stateCoder) policies(set **policy.Set) {
	unchanging(c, set, (*policy.Set).Marshal, policy.Unmarshal)
}

// ruins comes before the bindings, some of which are theirs.
func (c *stateCoder) ruins(v *vhost, exchanges map[uint64]*exchange) {
	codec.Slice(c.Coder, &v.ruins, func(r *ruin) {
		if c.Reading() {
			v.account.topology += queueShellMemory
		}
		if optional(c, &r.queue) {
			c.uints(&r.queue.id)
			if c.Bool(&r.queue.hidden); c.Reading() {
				r.queue.vhost, c.queues[r.queue.id] = v, r.queue
				r.queue.strip()
			}
		} else if c.found(optional(c, &r.exchange)) {
			c.uints(&r.exchange.id)
			if c.String(&r.exchange.settings.Routing); c.Reading() {
				r.exchange.vhost, exchanges[r.exchange.id] = v, r.exchange
				r.exchange.strip()
			}
		}
	})
}

func (c *stateCoder) waitlist(v *vhost, w *waitlist) {
	c.String(&w.source)
	c.uints(&w.exchangeID, &w.targetID, &w.arrivals)
	w.onward.Code(c.Coder)
	c.Bool(&w.atLeastOnce)
	c.ints(&w.stuckSince)
	c.timer(w)
	w.messages.Code(c.Coder, c.refs)
	if c.fanOut(v, &w.fanOut); c.Reading() {
		w.vhost = v
		v.waitlists.Append(w)
		v.held.Include(w.messages.Totals)
		c.m.reckonWaitlist(w)
	}
}
