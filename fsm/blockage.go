package fsm

import (
	"fmt"
	"math"
	"slices"

	"warren/fsm/access"
	"warren/fsm/arguments"
	"warren/fsm/death"
)

// Why publishers wait, in RabbitMQ's words. A virtual host's limit goes by its name.
const (
	LowOnMemory = "low on memory"
	LowOnDisk   = "low on disk"
)

// Blockage is why a publish must wait.
type Blockage struct {
	Cause string
	// Holder is the queue or delayed exchange that holds the most of those that the message is for.
	// It has only a VHost if a limit of that is the cause, and nothing if everyone must wait.
	Holder arguments.Resource
}

func (b *Blockage) Error() string {
	switch {
	case b.Holder.Kind != "":
		return fmt.Sprintf("%s: %s holds too much", b.Cause, b.Holder)
	case b.Holder.VHost != "":
		return fmt.Sprintf("vhost '%s' has reached its limit %s", b.Holder.VHost, b.Cause)
	}
	return b.Cause
}

// Alarm returns a reason why all publishers must wait, or "".
func (m *Machine) Alarm() string {
	for e := range m.epochs.All() {
		if e.Alarm != "" && !e.ended {
			return e.Alarm
		}
	}
	switch {
	case m.budget.full:
		return LowOnMemory
	case m.diskRoom() < 0:
		return LowOnDisk
	}
	return ""
}

// block tells a client why it waits, and names the holder only if it has some permission for that.
func (m *Machine) block(in *inbox, b Blockage) {
	m.unblock(in)
	if in.blockage = b; m.countBlocked(b, 1) == 1 {
		m.emit(Effect{Kind: Notice, Detail: new(b)})
	}
	user := m.epochs.Get(in.client.Epoch).connections.Get(in.client.Handle).info.GetUser()
	mayUse := func(p access.Permission) bool { return m.access.Allows(user, b.Holder.VHost, p, b.Holder.Name) }
	if b.Holder.Kind != "" && !slices.ContainsFunc([]access.Permission{access.Configure, access.Write, access.Read}, mayUse) {
		b.Holder = arguments.Resource{}
	}
	m.tell(in, Effect{Kind: Pause, Detail: new(b)})
}

func (m *Machine) unblock(in *inbox) {
	if in.blockage.Cause != "" && m.countBlocked(in.blockage, -1) == 0 {
		m.emit(Effect{Kind: Notice, Detail: &Lifted{in.blockage.Error()}})
	}
}

func (m *Machine) countBlocked(b Blockage, more int) (connections int) {
	if b == (Blockage{}) {
		return 0
	}
	connections = m.blockages[b] + more
	if m.blockages[b] = connections; connections == 0 {
		delete(m.blockages, b)
	}
	return connections
}

const (
	// hogFactor is how many times the room that is left the targets of a message may hold. One
	// runaway queue so stops at nine tenths, and any number of them leave some for the others.
	hogFactor = 10
	// resumeFactor stands in for it once a client is blocked, so that it does not flap.
	resumeFactor = 8
)

// smallHolding is too little to be blamed for a shortage.
var smallHolding int64 = 64 << 10

// ampleRoom is how much more would still leave every queue far from being a hog.
func (m *Machine) ampleRoom() int64 {
	room := m.backlogRoom()
	return room - room/7 - m.backlog()
}

// demand is what some messages would add, and what their targets hold already.
type demand struct {
	memory   int64
	held     int64 // By the targets of one message together.
	inMemory holding
	onDisk   holding
}

// holding is the target that holds the most.
type holding struct {
	arguments.Resource
	bytes int64
}

// add can blame a target for what waits to leave it too.
func (d *demand) add(v *vhost, to *targets, history *death.History, withWaitlists bool) {
	var held int64
	note := func(r arguments.Resource, exchangeID uint64, memory, stored int64) {
		if withWaitlists {
			waiting, totals := v.waitlisted(r.Name, exchangeID)
			memory, stored = memory+waiting, stored+totals.StoredBytes
		}
		if held += memory; memory > d.inMemory.bytes {
			d.inMemory = holding{r, memory}
		}
		if stored > d.onDisk.bytes {
			d.onDisk = holding{r, stored}
		}
	}
	for _, q := range to.queues {
		note(q.resource(), 0, q.charged+q.unacked.Messages*deliveryMemory, q.held().StoredBytes+q.unacked.StoredBytes)
	}
	for _, x := range to.delayers {
		note(v.exchangeResource(x.name), x.id, x.charged, x.delayed.Totals.StoredBytes)
	}
	d.memory += to.memory(history)
	d.held = max(d.held, held)
}

// memory is what a message is assumed to add to its targets.
func (t *targets) memory(history *death.History) int64 {
	return int64(t.count()) * (copyMemory + history.Memory())
}

// mayPublishFreely is the quick answer, which holds until memory or disk runs short. It looks at the
// account once for many copies, and assumes the worst of each.
func (m *Machine) mayPublishFreely(v *vhost, copies int) bool {
	if m.freeCopies < copies {
		m.freeCopies = m.countFreeCopies()
	}
	m.freeCopies -= copies
	return m.freeCopies >= 0 && v.reachedLimit(m.access) == ""
}

func (m *Machine) countFreeCopies() int {
	const mostMemory = 8 * copyMemory
	if m.budget.full || m.liveBytes > resumeFactor*m.diskRoom() {
		return 0
	}
	return int(min(m.ampleRoom()/mostMemory, math.MaxInt32))
}

// roomToPublish returns a *Blockage if a client's messages must wait. A full disk is not one,
// since they are on it already: the nodes stop reading for that.
func (m *Machine) roomToPublish(v *vhost, d *demand) error {
	factor := int64(hogFactor)
	if in := m.replayed; in != nil && in.blockage.Holder.Kind != "" && in.since != m.now {
		factor = resumeFactor // For the first of its commands only.
	}
	m.reviewFullness()
	switch limit := v.reachedLimit(m.access); {
	case limit != "":
		return &Blockage{limit, arguments.Resource{VHost: v.name}}
	case m.hogs(d, factor):
		return &Blockage{LowOnMemory, d.inMemory.Resource}
	case m.budget.full, m.backlog()+d.memory > m.moveRoom() && m.backlog() > smallHolding:
		return &Blockage{Cause: LowOnMemory}
	case d.onDisk.bytes > smallHolding && d.onDisk.bytes > factor*m.diskRoom():
		return &Blockage{LowOnDisk, d.onDisk.Resource}
	}
	return nil
}

func (m *Machine) hogs(d *demand, factor int64) bool {
	room := m.backlogRoom()
	return d.held > smallHolding && d.held > factor*(room-room/32-m.backlog()-d.memory)
}

// roomToMove returns a *Blockage if a dead letter or a due message must wait. It may always go to
// empty targets, so that consuming gets it moving, unless copies of a long history would add up.
//
// What waits to leave a target counts only in the last resort, to stop a round of retries from
// gathering histories for ever. Before that, it would have each queue's letters wait for the other's.
func (m *Machine) roomToMove(v *vhost, to *targets, history *death.History) error {
	if to.memory(history) <= m.ampleRoom() {
		return nil
	}
	var d demand
	exhausted := m.backlog() > m.backlogRoom()+(connectLevel-publishLevel)*m.budget.percent
	d.add(v, to, history, exhausted)
	switch single := to.count() <= 1; {
	case d.held == 0 && (single || history.Memory() <= queueShellMemory):
	case single && d.held <= smallHolding && !exhausted:
	case m.hogs(&d, hogFactor):
		return &Blockage{LowOnMemory, d.inMemory.Resource}
	case m.backlog()+d.memory > m.moveRoom():
		return &Blockage{Cause: LowOnMemory}
	}
	return nil
}

// reachedLimit returns the name of a limit on the virtual host's totals that leaves no room, or "".
func (v *vhost) reachedLimit(rules *access.State) string {
	if v.limitsFrom != rules {
		v.readLimits(rules)
	}
	switch {
	case v.held.Messages >= v.maxMessages:
		return access.MaxMessages
	case v.held.BodyBytes >= v.maxBytes:
		return access.MaxMessageBytes
	}
	return ""
}

func (v *vhost) readLimits(rules *access.State) {
	limit := func(name string) int64 {
		if value, ok := rules.VHostLimit(v.name, name); ok {
			return value
		}
		return unbounded
	}
	v.limitsFrom, v.maxMessages, v.maxBytes = rules, limit(access.MaxMessages), limit(access.MaxMessageBytes)
}
