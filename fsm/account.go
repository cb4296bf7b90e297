package fsm

import (
	"warren/amqpwire"
	"warren/fsm/arguments"
	"warren/fsm/backlog"
	"warren/fsm/dedup"
	"warren/fsm/footprint"
	"warren/fsm/policy"
	"warren/fsm/routing"
	"warren/fsm/sorted"
)

// account is the memory that the state takes, in bytes. It follows from the state alone, by costs
// that err high. They decide what fits, so changing one takes a new version of the machine.
type account struct {
	topology   int64 // Virtual hosts, policies, exchanges, queues and bindings.
	clients    int64 // Connections, channels, consumers and inboxes.
	messages   int64 // Those that no channel holds.
	deliveries int64
	ids        int64 // Of deduplication.
}

// Each cost includes the thing's places in lists and maps, what its own lists keep once they have
// been used, and its part of a snapshot.
const (
	vhostMemory      = 1024 + 3*sorted.MapMemory
	queueMemory      = queueShellMemory + sorted.MapEntryMemory + arguments.QueueMemory + policy.EffectiveMemory + 448
	queueShellMemory = 704 // Also of a deleted queue that something still refers to.
	exchangeMemory   = 1024 + sorted.MapEntryMemory + routing.TableMemory + policy.EffectiveMemory
	bindingMemory    = 144
	waitlistMemory   = 768

	connectionMemory = 768 + sorted.MapEntryMemory
	channelMemory    = 1536 + sorted.MapEntryMemory + sureDeliveries*deliveryMemory
	consumerMemory   = 512 + sorted.MapEntryMemory
	inboxMemory      = 256 + sorted.MapEntryMemory
	runMemory        = 64

	// deliveryMemory also covers a timeout, an uncommitted settlement, and the effect on its way to a socket.
	deliveryMemory = 256
	// copyMemory is assumed for each queue that a message is about to reach.
	copyMemory = 256
)

func (spec *queueSpec) memory() int64 {
	return queueMemory + 2*footprint.Strings(spec.name) + 2*arguments.Memory(spec.args) // They are kept encoded too.
}

func (spec *exchangeSpec) memory() int64 {
	return exchangeMemory + 2*footprint.Strings(spec.name, spec.kind) + arguments.Memory(spec.args)
}

func (b *binding) memory() int64 {
	key, args := b.Pattern()
	return bindingMemoryOf(b.source.settings.Routing, key, b.encodedArgs, args)
}

func bindingMemoryOf(kind, key, encodedArgs string, args amqpwire.Table) int64 {
	return bindingMemory + footprint.Strings(key, encodedArgs) + routing.Memory(kind, key, args)
}

func (conn *connection) memory() int64 {
	i := conn.info
	return connectionMemory +
		2*(footprint.Strings(i.GetVhost(), i.GetUser(), i.GetPeerAddr(), i.GetLocalAddr(), i.GetMechanism())+footprint.Bytes(len(i.GetClientProperties())))
}

func (c *consumer) memory() int64 {
	return consumerMemory + 2*footprint.Strings(c.tag) + arguments.Memory(c.args)
}

func (d *outstanding) memory() int64 { return deliveryMemory + d.History.Memory() }

// charge brings a part of the account up to date with what one thing holds now.
func charge(total, charged *int64, now int64) {
	*total += now - *charged
	*charged = now
}

// reckon must follow any change to a queue's messages or IDs. Serving a queue does it.
func (m *Machine) reckon(q *queue) {
	held := q.ready.Memory(q.settings.DeadLetter.HasExchange) + q.retrying.Memory()
	if q.deleted && q.unacked.Messages > 0 {
		held = queueShellMemory
	}
	charge(&m.account.messages, &q.charged, held)
	if q.seen != nil || q.chargedIDs != 0 {
		charge(&m.account.ids, &q.chargedIDs, idMemory(q.seen))
	}
}

func idMemory(seen *dedup.Cache) int64 {
	if seen == nil || seen.Len() == 0 {
		return 0
	}
	return dedup.CacheMemory + dedup.EntryMemory*int64(seen.Len())
}

// keep counts a copy of a message that has come into a virtual host.
func (m *Machine) keep(v *vhost, s *backlog.Slot) {
	m.liveBytes += int64(s.Ref.Size)
	v.held.Add(s)
}

// discard counts a copy that has gone.
func (m *Machine) discard(v *vhost, s *backlog.Slot) {
	m.liveBytes -= int64(s.Ref.Size)
	v.held.Subtract(s)
}

func (m *Machine) discardAll(v *vhost, totals backlog.Totals) {
	m.liveBytes -= totals.StoredBytes
	v.held.Exclude(totals)
}
