package fsm

import (
	"warren/fsm/command"
	"warren/fsm/refusal"
	"warren/proto/adminpb"
)

// desk holds operators' requests, which are carried out one at a time. The nodes have checked who
// may ask.
type desk struct {
	requests []request
	change   *change // What the first has become, if it puts or removes definitions.
	wakeup
}

type request struct {
	from    Address
	payload Ref   // An adminpb.Command.
	unread  parts // Definitions that it puts, and that are not checked yet.
}

func (m *Machine) request(r request) {
	m.liveBytes += int64(r.payload.Size)
	if m.desk.requests = append(m.desk.requests, r); len(m.desk.requests) == 1 {
		m.desk.wake(m)
	}
}

func (d *desk) wake(m *Machine) {
	for len(d.requests) > 0 {
		first := &d.requests[0]
		if m.effort.steps <= 0 || m.err != nil || !m.serveRequest(first) {
			m.schedule(d, m.now)
			return
		}
		m.liveBytes -= int64(first.payload.Size)
		m.dropParts(&first.unread, len(first.unread))
		d.requests, d.change = d.requests[1:], nil
	}
	d.requests = nil
}

// serveRequest reports whether it has finished.
func (m *Machine) serveRequest(r *request) bool {
	if m.desk.change == nil && !m.begin(r) {
		return true
	}
	c := m.desk.change
	done, err := m.advanceChange(c, &r.unread)
	if done {
		m.account.topology -= c.promised
		m.result(r.from, err)
	}
	return done
}

// begin answers a request, or reports that it has become a change.
func (m *Machine) begin(r *request) bool {
	var decoded adminpb.Command
	if payload, ok := m.read(r.payload); !ok || !m.decode(payload, &decoded) {
		decoded.Kind = nil
	}
	m.effort.steps -= objectCost + int(r.payload.Size)
	var err error
	switch kind := decoded.Kind.(type) {
	case *adminpb.Command_Put:
		c := m.newChange()
		if err = m.planPut(c, kind.Put); err == nil {
			m.desk.change = c
			return true
		}
		m.account.topology -= c.promised
	case *adminpb.Command_Remove:
		if m.desk.change, err = m.planRemoval(kind.Remove); err == nil {
			return true
		}
	case *adminpb.Command_CloseConnections:
		m.closeOnRequest(kind.CloseConnections)
	case *adminpb.Command_Redrive:
		if err = m.redriveOnRequest(r.from, kind.Redrive); err == nil {
			return false // It answers when it is done.
		}
	default:
		err = command.ErrMalformed
	}
	m.result(r.from, err)
	return false
}

func (m *Machine) closeOnRequest(request *adminpb.CloseConnections) {
	for _, at := range request.GetConnections() {
		if e := m.liveEpoch(command.Epoch(at.Epoch)); e != nil {
			if conn := e.connections.Get(command.Handle(at.Handle)); conn != nil {
				m.forceClose(conn, request.Reason)
			}
		}
	}
}

func (m *Machine) redriveOnRequest(to Address, request *adminpb.Redrive) error {
	source := m.findQueue(request.GetVhost(), string(request.GetQueue()))
	if source == nil {
		return refusal.Missing("no queue '%s' in vhost '%s'", request.GetQueue(), request.GetVhost())
	}
	return m.startRedrive(to, source, string(request.To), request.Count, request.User)
}
