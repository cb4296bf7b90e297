package fsm

import (
	"warren/fsm/access"
	"warren/fsm/command"
	"warren/fsm/sorted"
	"warren/proto/commandpb"
)

// EpochInfo describes one stretch of a node's service.
type EpochInfo struct {
	Epoch            command.Epoch
	NodeID, NodeName string
	Sequence         uint64 // Of the last batch applied.
	Partial          uint64 // How many bytes of the next one's commands are applied, if it was cut short.
	MaxVersion       uint32
	Alarm            string // Why the node needs publishers blocked, if it does.

	Reported          bool // The node has sent its commandpb.Resources, with these.
	Memory, DiskUntil int64
}

type epoch struct {
	EpochInfo
	connections sorted.Map[command.Handle, *connection]
	channels    sorted.Map[command.Handle, *channel]
	inboxes     sorted.Map[command.Handle, *inbox]
	uploads     sorted.Map[command.Handle, *upload]
	ended       bool // What it had open is still being closed.
	wakeup
}

func (m *Machine) liveEpoch(id command.Epoch) *epoch {
	if e := m.epochs.Get(id); e != nil && !e.ended {
		return e
	}
	return nil
}

// Epoch returns an epoch that is live.
func (m *Machine) Epoch(id command.Epoch) (EpochInfo, bool) {
	if e := m.liveEpoch(id); e != nil {
		return e.EpochInfo, true
	}
	return EpochInfo{}, false
}

// Epochs returns the live epochs.
func (m *Machine) Epochs() []EpochInfo {
	infos := make([]EpochInfo, 0, m.epochs.Len())
	for e := range m.epochs.All() {
		if !e.ended {
			infos = append(infos, e.EpochInfo)
		}
	}
	return infos
}

func (m *Machine) control(c *commandpb.Control) {
	switch kind := c.Kind.(type) {
	case *commandpb.Control_OpenEpoch:
		m.openEpoch(kind.OpenEpoch)
	case *commandpb.Control_EndEpoch:
		if e := m.epochs.Get(command.Epoch(kind.EndEpoch.GetEpoch())); e != nil {
			m.endEpoch(e)
		}
	case *commandpb.Control_RaiseVersion:
		m.raiseVersion(kind.RaiseVersion.GetVersion())
	case *commandpb.Control_Compare:
		m.compare(kind.Compare)
	}
}

func (m *Machine) openEpoch(open *commandpb.OpenEpoch) {
	id := command.Epoch(open.GetEpoch())
	if open.GetOpenings() != m.openings || m.epochs.Get(id) != nil {
		return
	}
	if !m.Founded() && open.GetFounding() != nil {
		m.raiseVersion(open.GetFounding().GetVersion())
		m.access = access.Found(open.GetFounding())
		for _, v := range m.access.VHosts() {
			m.createVHost(v.GetName())
		}
	}
	m.openings++
	if open.GetColdStart() {
		m.effort.steps = endless // There is no client to hold up, and the first must find it done.
		defer func() { m.effort.steps = m.mostSteps() }()
		m.coldStart()
	}
	for _, e := range m.epochs.Values() {
		if open.GetColdStart() || e.NodeID == open.GetNodeId() {
			m.endEpoch(e)
		}
	}
	m.epochs.Put(id, &epoch{EpochInfo: EpochInfo{
		Epoch: id, NodeID: open.GetNodeId(), NodeName: open.GetNodeName(), MaxVersion: open.GetMaxVersion(),
	}})
}

// coldStart leaves what a restarted RabbitMQ would have. That includes a durable auto-delete
// queue or exchange, although its consumers or bindings are gone.
func (m *Machine) coldStart() {
	for v := range m.vhosts.All() {
		m.clearRuins(v, m.autoDelete)
		for _, q := range v.queues.Values() {
			for q.consumers.Len() > 0 {
				m.detach(q.consumers.First().consumer)
			}
			if !q.durable {
				m.removeQueue(q)
			}
		}
		for _, x := range v.exchanges.Values() {
			if !x.durable {
				m.removeExchange(x)
			}
		}
		m.clearRuins(v, func(*exchange) {})
	}
}

// endEpoch takes effect at once, though closing all that the epoch had open may take a while.
func (m *Machine) endEpoch(e *epoch) {
	e.ended = true
	m.reviewBudget()
	e.wake(m)
}

func (e *epoch) wake(m *Machine) {
	removeInbox := func(in *inbox) bool {
		if !m.effort.spend(objectCost + len(in.runs)) {
			return false
		}
		m.removeInbox(e, in)
		return true
	}
	for _, u := range e.uploads.Values() {
		unfinished := e.takeUpload(u.request)
		m.dropParts(&unfinished, len(unfinished))
	}
	if drain(&e.inboxes, removeInbox) && drain(&e.connections, m.closeConnection) && drain(&e.channels, m.loseChannel) {
		m.unschedule(e)
		m.epochs.Delete(e.Epoch)
	} else {
		m.schedule(e, m.now)
	}
}
