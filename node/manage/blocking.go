package manage

import (
	"slices"
	"strings"

	"warren/fsm"
	"warren/fsm/view"
)

// Alarm means that publishers, some or all, are blocked for what a node lacks.
type Alarm struct {
	Node     string
	Resource string // "memory" or "disk".
}

// Alarms lists those of all nodes, without asking them.
func (s *Service) Alarms() (alarms []Alarm) {
	s.replica.View(func(m *fsm.Machine) {
		for _, e := range m.Epochs() {
			memory, disk := m.ShortOf(e)
			alarms = append(alarms, alarmsOf(e.NodeName, memory || strings.Contains(e.Alarm, "memory"), disk || strings.Contains(e.Alarm, "disk"))...)
		}
	})
	slices.SortStableFunc(alarms, func(a, b Alarm) int { return strings.Compare(a.Node, b.Node) })
	return alarms
}

// LocalAlarms lists this node's, even if it cannot tell the others.
func (s *Service) LocalAlarms() []Alarm {
	usage := s.config.Usage()
	return alarmsOf(s.NodeName(), usage.MemoryAlarm, usage.DiskAlarm)
}

func alarmsOf(node string, memory, disk bool) (alarms []Alarm) {
	if memory {
		alarms = append(alarms, Alarm{node, "memory"})
	}
	if disk {
		alarms = append(alarms, Alarm{node, "disk"})
	}
	return alarms
}

// AllBlocked returns why nobody may publish, or "".
func (s *Service) AllBlocked() string {
	if alarm := s.replica.Alarm(); alarm != nil {
		return alarm.Reason
	}
	return ""
}

// Blockages returns what holds up connections, the widest first. Of a shortage in a virtual host
// that the user may not see it gives only the cause, and of a limit there nothing.
func (a *Actor) Blockages() (shown []fsm.Blocked) {
	var all []fsm.Blocked
	a.service.replica.View(func(m *fsm.Machine) { all = m.Blockages() })
	unnamed := map[string]int{}
	for _, b := range all {
		switch vhost := b.Holder.VHost; {
		case vhost != "" && a.mayKnow(b.Cause, vhost):
			shown = append(shown, b)
		case isShortage(b.Cause):
			unnamed[b.Cause] += b.Connections
		}
	}
	for _, cause := range shortages {
		if connections := unnamed[cause]; connections > 0 {
			shown = append(shown, fsm.Blocked{Blockage: fsm.Blockage{Cause: cause}, Connections: connections})
		}
	}
	slices.SortStableFunc(shown, func(x, y fsm.Blocked) int { return y.Connections - x.Connections })
	return shown
}

// BlockedBy returns as much as the user may know of why a connection's publishes wait, or "".
func (a *Actor) BlockedBy(c *view.Connection) string {
	if c.BlockedBy != "" && a.mayKnow(c.BlockCause, c.Client.Vhost) {
		return c.BlockedBy
	}
	return c.BlockCause
}

// mayKnow reports whether the user may be told where a blockage is. A shortage names a queue or
// exchange, and a limit only its virtual host, which a monitor can list.
func (a *Actor) mayKnow(cause, vhost string) bool {
	return a.maySee(vhost) || a.IsMonitor() && !isShortage(cause)
}

var shortages = []string{fsm.LowOnMemory, fsm.LowOnDisk}

func isShortage(cause string) bool { return slices.Contains(shortages, cause) }
