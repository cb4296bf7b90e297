package replica

import "log/slog"

// Alarm means that some node is short of memory or disk, and that all publishers must wait.
type Alarm struct {
	Reason  string
	Cleared chan struct{} // Closed once no node has an alarm.
}

// Alarm returns the cluster's alarm, or nil.
func (r *Replica) Alarm() *Alarm { return r.alarm.Load() }

func (r *Replica) setAlarm(reason string) {
	switch current := r.alarm.Load(); {
	case current == nil && reason == "", current != nil && current.Reason == reason:
		return
	case current == nil:
		r.alarm.Store(&Alarm{reason, make(chan struct{})})
	case reason == "":
		r.alarm.Store(nil)
		close(current.Cleared)
	default:
		r.alarm.Store(&Alarm{reason, current.Cleared})
	}
	r.logAlarm(reason)
}

// logAlarm is silent while the node replays its log at start.
func (r *Replica) logAlarm(reason string) {
	switch {
	case r.session.Load() == nil:
	case reason == "":
		r.shortages.Log(slog.LevelInfo, "alarm cleared: publishers are no longer blocked")
	default:
		r.shortages.Log(slog.LevelWarn, "alarm: blocking publishers on all nodes", "reason", reason, "nodes", r.shortNodes())
	}
}

// shortNodes names the nodes for whose sake publishers are blocked.
func (r *Replica) shortNodes() (names []string) {
	for _, e := range r.machine.Epochs() {
		if memory, disk := r.machine.ShortOf(e); memory || disk || e.Alarm != "" {
			names = append(names, e.NodeName)
		}
	}
	return names
}
