package replica

import (
	"warren/fsm"
	"warren/fsm/command"
)

// Alarm means that some node is short of memory or disk, and that publishers must wait.
type Alarm struct {
	Reason  string
	Cleared chan struct{} // Closed once no node has an alarm.
}

// Alarm returns the cluster's alarm, or nil.
func (r *Replica) Alarm() *Alarm { return r.alarm.Load() }

func (r *Replica) setAlarm(reason string) {
	switch current := r.alarm.Load(); {
	case current == nil && reason != "":
		r.alarm.Store(&Alarm{reason, make(chan struct{})})
	case current == nil || current.Reason == reason:
	case reason == "":
		r.alarm.Store(nil)
		close(current.Cleared)
	default:
		r.alarm.Store(&Alarm{reason, current.Cleared})
	}
}

// ReportAlarm tells the cluster why this node needs publishers blocked, or with "" that it does
// not. An alarm ends with its epoch, so the caller repeats it; only a change reaches the log.
func (r *Replica) ReportAlarm(reason string) {
	session, err := r.Session()
	if err != nil {
		return
	}
	var epoch fsm.EpochInfo
	r.View(func(m *fsm.Machine) { epoch, _ = m.Epoch(session.epoch) })
	if epoch.Alarm != reason {
		session.own.Submit(command.Command{Op: command.Alarm, Payload: []byte(reason)}.Append(nil))
	}
}
