package fsm

import (
	"fmt"

	"warren/amqpwire"
	"warren/fsm/access"
	"warren/fsm/command"
	"warren/fsm/policy"
	"warren/fsm/refusal"
	"warren/proto/adminpb"
)

// admin applies an operator's request and answers it. The node has checked who may ask.
func (m *Machine) admin(to Address, payload []byte) {
	var request adminpb.Command
	if !m.decode(payload, &request) {
		request.Kind = nil
	}
	var err error
	switch kind := request.Kind.(type) {
	case *adminpb.Command_Put:
		err = m.put(kind.Put)
	case *adminpb.Command_Remove:
		err = m.remove(kind.Remove)
	case *adminpb.Command_CloseConnections:
		m.closeOnRequest(kind.CloseConnections)
	case *adminpb.Command_Redrive:
		if err = m.redriveOnRequest(to, kind.Redrive); err == nil {
			return // It answers when it is done.
		}
	default:
		err = command.ErrMalformed
	}
	m.result(to, err)
}

func (m *Machine) closeOnRequest(request *adminpb.CloseConnections) {
	for _, at := range request.GetConnections() {
		if e := m.epochs.Get(command.Epoch(at.Epoch)); e != nil {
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

// remove takes out everything that d names or, if something is missing, nothing.
func (m *Machine) remove(d *adminpb.Definitions) error {
	rules, err := m.access.Remove(d)
	if err != nil {
		return err
	}
	policies := map[string]*policy.Set{}
	for _, p := range d.GetPolicies() {
		if _, begun := policies[p.Vhost]; !begun {
			policies[p.Vhost] = m.Policies(p.Vhost)
		}
		if policies[p.Vhost], err = policies[p.Vhost].Without(p); err != nil {
			return err
		}
	}
	for _, p := range d.GetPolicies() {
		m.setPolicies(m.vhosts.Get(p.Vhost), policies[p.Vhost])
	}
	for _, v := range d.GetVhosts() {
		m.deleteVHost(m.vhosts.Get(v.Name))
	}
	m.setAccess(rules, d.GetPermissions())
	return nil
}

// setPolicies reconfigures what an added, changed or removed policy matches.
func (m *Machine) setPolicies(v *vhost, policies *policy.Set) {
	if v.policies == policies {
		return
	}
	changed := policy.Difference(v.policies, policies)
	v.policies = policies
	for q := range v.queues.All() {
		if changed.For(q.policyKind(), q.name) != nil {
			m.reconfigure(q)
		}
	}
	for x := range v.exchanges.All() {
		if changed.For(policy.Exchange, x.name) != nil {
			x.configure()
		}
	}
}

// setAccess closes the connections of users who are gone, and checks the consumers of those
// whose permissions have changed. Nodes check every other operation as it comes.
func (m *Machine) setAccess(rules *access.State, changed []*adminpb.Permission) {
	if rules == m.access {
		return
	}
	m.access = rules
	affected := map[string]bool{}
	for _, p := range changed {
		affected[p.User] = true
	}
	for e := range m.epochs.All() {
		for conn := range e.connections.All() {
			if user := conn.info.GetUser(); rules.User(user) == nil {
				m.forceClose(conn, fmt.Sprintf("user '%s' is deleted", user))
			} else if affected[user] {
				m.checkConsumers(conn)
			}
		}
	}
}

func (m *Machine) checkConsumers(conn *connection) {
	user := conn.info.GetUser()
	for ch := range conn.channels.All() {
		for c := range ch.consumers.All() {
			if !ch.failed && !c.queue.hidden && !m.access.Allows(user, ch.vhost.name, access.Read, c.queue.name) {
				m.failChannel(ch, amqpwire.Errorf(amqpwire.AccessRefused,
					"read access to %s refused for user '%s'", c.queue.resource(), user), amqpwire.BasicConsumeID)
			}
		}
	}
}
