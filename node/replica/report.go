package replica

import (
	"slices"

	"warren/fsm"
	"warren/fsm/command"
	"warren/node/resources"
	"warren/proto/commandpb"
)

// Usage returns the node's latest reading, with what the memory alarm really goes by.
func (r *Replica) Usage() resources.Usage {
	usage, session := r.config.Monitor.Usage(), r.session.Load()
	if !r.Features().Budget {
		return usage
	}
	r.View(func(m *fsm.Machine) {
		var epoch fsm.EpochInfo
		if session != nil {
			epoch, _ = m.Epoch(session.epoch)
		}
		budget := m.Usage()
		memory, disk := m.ShortOf(epoch)
		usage.MemoryLive, usage.MemoryLimit = uint64(budget.Memory), uint64(budget.PublishLimit)
		usage.MemoryAlarm, usage.OutOfMemory, usage.DiskAlarm = memory, false, usage.DiskAlarm || disk
	})
	return usage
}

// Report tells the cluster what this node has room for. Most of that ends with an epoch, so the
// caller repeats it; only a change reaches the log. It returns whether the heap holds anyone up.
func (r *Replica) Report() (pressed bool) {
	session := r.liveSession()
	if session == nil {
		return false
	}
	commands, pressed := r.report(session)
	session.own.Submit(commands)
	return pressed
}

func (r *Replica) report(s *Session) (commands []byte, pressed bool) {
	var known fsm.EpochInfo
	var budget fsm.Usage
	r.View(func(m *fsm.Machine) { known, _ = m.Epoch(s.epoch); budget = m.Usage() })
	usage := r.config.Monitor.Usage()
	pressed = usage.MemoryAlarm
	if r.Features().Budget {
		usage.MemoryAlarm, usage.OutOfMemory = false, false
		room := r.room(usage, budget)
		if pressed = room.MemoryNow < room.Memory; isNews(room, known, budget) {
			commands, _ = command.AppendProto(nil, command.Resources, 0, room) // Node IDs are ASCII.
		}
	}
	if alarm := usage.Alarm(); alarm != known.Alarm {
		commands = command.Command{Op: command.Alarm, Payload: []byte(alarm)}.Append(commands)
	}
	return commands, pressed
}

func (r *Replica) room(usage resources.Usage, budget fsm.Usage) *commandpb.Resources {
	room := &commandpb.Resources{DiskUntil: budget.Written + int64(usage.DiskFree) - int64(usage.DiskFreeLimit)}
	room.Memory, room.MemoryNow = r.config.Monitor.StateRoom(budget.Memory)
	for _, member := range r.group.Status().Members {
		if member.Voter {
			room.Voters = append(room.Voters, member.ID)
		}
	}
	return room
}

// isNews reports whether the machine's picture of a node is far enough off to be worth an entry.
func isNews(room *commandpb.Resources, known fsm.EpochInfo, budget fsm.Usage) bool {
	for id := range budget.Voters {
		if !slices.Contains(room.Voters, id) {
			return true
		}
	}
	const leastDiskChange = 256 << 10
	disk, assumed := room.DiskUntil-budget.Written, known.DiskUntil-budget.Written
	return !known.Reported ||
		slices.Contains(room.Voters, known.NodeID) && budget.Voters[known.NodeID] != room.Memory ||
		distance(room.MemoryNow, known.Memory) > room.Memory/50 || room.MemoryNow == room.Memory && known.Memory != room.Memory ||
		disk < 0 != (assumed < 0) || disk >= 0 && distance(disk, assumed) > max(disk/16, leastDiskChange)
}

func distance(a, b int64) int64 { return max(a-b, b-a) }

// admitClients makes a session's first report, and opens it to clients once that is in force.
func (r *Replica) admitClients(s *Session) error {
	if !r.Features().Budget {
		if err := r.config.Monitor.Refresh(); err != nil {
			return err
		}
	}
	commands, _ := r.report(s)
	barrier := command.Command{Op: command.Barrier, Handle: s.Register(opening{r, s})}
	s.own.Submit(barrier.Append(commands))
	return nil
}

// opening awaits the answer to the barrier behind a first report.
type opening struct {
	replica *Replica
	session *Session
}

func (opening) Receive([]fsm.Effect) bool { return true }

func (o opening) Flush() {
	r := o.replica
	o.session.open.Store(true)
	r.startOnce.Do(func() { close(r.started) })
	r.config.Logger.Info("ready for clients", "format", r.version.Load())
	r.warnOfIdleHold()
}
