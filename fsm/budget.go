package fsm

import (
	"math"
	"slices"

	"warren/amqpwire"
	"warren/fsm/sorted"
	"warren/proto/commandpb"
)

// budget is what the nodes have room for.
type budget struct {
	voters  sorted.Map[string, *voter] // By node ID.
	written int64                      // Bytes of proposals, as a measure of what fills the disks.
	full    bool                       // Messages have used up their room, and every publisher waits.

	percent   int64 // A hundredth of the memory that the smallest voter has for the state.
	diskUntil int64 // The count of written bytes at which the fullest disk reaches its limit.
}

// voter is remembered while it is down, so that the state never outgrows what it can start with.
type voter struct {
	id     string
	memory int64
}

// Levels of the account, in percent of the budget. What draining needs has the highest.
const (
	topologyLevel = 70 // For topology and clients, when something is declared.
	clientLevel   = 80 // The same, when a client comes.
	idLevel       = 85 // The same with deduplication IDs.
	publishLevel  = 90 // From here on for everything, when a message is published.
	moveLevel     = 94 // When the machine moves a message by itself.
	declareLevel  = 96
	connectLevel  = 100

	// Whatever else there is, messages and clients may have this much. So an alarm ends once the
	// queues are empty, and somebody can come and empty them.
	leastShare = 5
	// deliveryReserve is beyond the budget, and only for deliveries.
	deliveryReserve = 10
	mostIDs         = 25
)

// unbounded leaves room for the arithmetic.
const unbounded = math.MaxInt64 >> 12

func (m *Machine) noteResources(e *epoch, payload []byte) {
	report := new(commandpb.Resources)
	if !m.decode(payload, report) || !m.features.Budget {
		return
	}
	e.Memory, e.DiskUntil = report.GetMemoryNow(), report.GetDiskUntil()
	e.Reported = true
	m.budget.voters.Put(e.NodeID, &voter{e.NodeID, report.GetMemory()})
	for _, v := range m.budget.voters.Values() {
		if !slices.Contains(report.GetVoters(), v.id) {
			m.budget.voters.Delete(v.id)
		}
	}
	m.reviewBudget()
}

func (m *Machine) reviewBudget() {
	memory, diskUntil := int64(unbounded), int64(unbounded)
	for v := range m.budget.voters.All() {
		memory = min(memory, v.memory)
	}
	for e := range m.epochs.All() {
		if !e.Reported || e.ended {
			continue
		}
		if diskUntil = min(diskUntil, e.DiskUntil); m.budget.voters.Get(e.NodeID) != nil {
			memory = min(memory, e.Memory)
		}
	}
	m.freeCopies = 0
	m.budget.percent, m.budget.diskUntil = max(memory/100, 1), max(diskUntil, -unbounded)
}

// standing is the part of the account that consuming does not free.
func (m *Machine) standing() int64 { return m.account.topology + m.access.Memory() + m.account.clients }

// backlog is the part that it does.
func (m *Machine) backlog() int64 {
	return m.account.messages + max(m.account.deliveries-deliveryReserve*m.budget.percent, 0)
}

// backlogRoom is how large publishers may make the backlog.
func (m *Machine) backlogRoom() int64 {
	return max(publishLevel*m.budget.percent-m.standing()-m.account.ids, leastShare*m.budget.percent)
}

// moveRoom is how large the machine's own work may make it.
func (m *Machine) moveRoom() int64 {
	return m.backlogRoom() + (moveLevel-publishLevel)*m.budget.percent
}

func (m *Machine) diskRoom() int64 { return m.budget.diskUntil - m.budget.written }

// reviewFullness ends an alarm only well inside its limit, so that it does not flap.
func (m *Machine) reviewFullness() {
	room := m.backlogRoom()
	if m.budget.full {
		room -= room / 32
	}
	m.budget.full = m.backlog() >= room
}

var errOutOfMemory = amqpwire.Errorf(amqpwire.PreconditionFailed,
	"the cluster is out of memory: nothing more can be created until queues are drained or deleted, or clients leave")

// roomToDeclare refuses what draining can do without, if it does not fit.
func (m *Machine) roomToDeclare(memory int64) error {
	for e := range m.epochs.All() {
		if e.Alarm == OutOfMemory && !e.ended {
			return amqpwire.Errorf(amqpwire.PreconditionFailed,
				"node '%s' is out of memory: nothing can be created until queues are drained or deleted", e.NodeName)
		}
	}
	return m.roomUpTo(memory, topologyLevel, declareLevel)
}

// roomToDrain refuses a connection, a channel or its first consumer, if even that does not fit.
func (m *Machine) roomToDrain(memory int64) error {
	if m.account.clients+memory <= leastShare*m.budget.percent {
		return nil
	}
	return m.roomUpTo(memory, clientLevel, connectLevel)
}

func (m *Machine) roomUpTo(memory, standingLevel, level int64) error {
	standing := m.standing() + memory
	if standing > standingLevel*m.budget.percent || standing+m.account.ids+m.backlog() > level*m.budget.percent {
		return errOutOfMemory
	}
	return nil
}

// A channel may always hold sureDeliveries, so that it can drain. Up to fairDeliveries it has the
// whole reserve to draw on, and beyond that half.
const (
	sureDeliveries = 4
	fairDeliveries = 1024
)

// roomToDeliver lets deliveries use the backlog's room too, while that blocks no publisher.
func (m *Machine) roomToDeliver(ch *channel) bool {
	held := ch.unacked.Len() + ch.unwritten.Len()
	return m.deliveriesAreFew() || held < sureDeliveries ||
		held < fairDeliveries && m.account.deliveries < deliveryReserve*m.budget.percent || m.ampleRoom() >= 0
}

func (m *Machine) deliveriesAreFew() bool {
	return m.account.deliveries < deliveryReserve/2*m.budget.percent
}

// surplusIDs returns how many of its oldest IDs a queue must forget to take a new one. IDs never
// block a publisher, since no consumer could end that. A queue may have most of their room, and
// gives some back as others need it.
func (m *Machine) surplusIDs(q *queue) int {
	room := max(min(mostIDs*m.budget.percent, idLevel*m.budget.percent-m.standing()), m.budget.percent)
	switch share := 4 * (room - m.account.ids); {
	case q.chargedIDs <= share:
		return 0
	case q.chargedIDs <= share+share/8:
		return 1
	}
	return 2
}
