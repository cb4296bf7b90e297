package fsm

import (
	"warren/amqpwire"
	"warren/fsm/access"
	"warren/fsm/sorted"
	"warren/proto/commandpb"
)

type connection struct {
	address  Address
	epoch    *epoch
	vhost    *vhost
	info     *commandpb.Connection // Never changes.
	openedAt int64                 // Unix time, in milliseconds.
	failed   bool
	closing  bool // Its channels and exclusive queues are going.

	channels  sorted.List[*channel]
	exclusive sorted.List[*queue]
}

// usage is what a user has open, for the limits.
type usage struct{ connections, channels int64 }

func (m *Machine) use(user string, connections, channels int64) {
	u := usage{m.usage[user].connections + connections, m.usage[user].channels + channels}
	if m.usage[user] = u; u == (usage{}) {
		delete(m.usage, user)
	}
}

func (m *Machine) openConnection(e *epoch, to Address, payload []byte) {
	info := new(commandpb.Connection)
	if e.connections.Get(to.Handle) != nil || !m.decode(payload, info) {
		return
	}
	conn := &connection{address: to, epoch: e, vhost: m.vhosts.Get(info.GetVhost()), info: info, openedAt: m.wall}
	if err := m.admit(info.GetUser(), info.GetVhost()); err != nil {
		m.fail(to, err, amqpwire.ConnectionOpenID)
		return
	}
	if m.roomToDrain(conn.memory()) != nil {
		m.fail(to, amqpwire.Errorf(amqpwire.NotAllowed, "connection refused: the cluster is out of memory for clients"), amqpwire.ConnectionOpenID)
		return
	}
	m.effort.steps -= objectCost
	m.addConnection(conn)
	m.reply(to, &amqpwire.ConnectionOpenOk{})
}

// admit checks the permission again, since the user may have gone since the node did.
func (m *Machine) admit(user, vhost string) error {
	v, err := m.requireVHost(vhost)
	if err != nil {
		return err
	}
	if !m.access.MayEnter(user, vhost) {
		return amqpwire.Errorf(amqpwire.NotAllowed, "access to vhost '%s' refused for user '%s'", vhost, user)
	}
	if limit, ok := m.access.VHostLimit(vhost, access.MaxConnections); ok && v.connections >= limit {
		return amqpwire.Errorf(amqpwire.NotAllowed,
			"access to vhost '%s' refused for user '%s': connection limit (%d) is reached", vhost, user, limit)
	}
	if limit, ok := m.access.UserLimit(user, access.MaxConnections); ok && m.usage[user].connections >= limit {
		return amqpwire.Errorf(amqpwire.NotAllowed,
			"connection refused for user '%s': user connection limit (%d) is reached", user, limit)
	}
	return nil
}

func (m *Machine) addConnection(conn *connection) {
	conn.epoch.connections.Put(conn.address.Handle, conn)
	conn.vhost.connections++
	m.account.clients += conn.memory()
	m.use(conn.info.GetUser(), 1, 0)
}

// forceClose tells a connection's node to close it with 320. What it holds goes back when the
// node has done so and said how far it had written.
func (m *Machine) forceClose(conn *connection, reason string) {
	if conn.failed {
		return
	}
	conn.failed = true
	m.haltChannels(conn)
	m.fail(conn.address, amqpwire.Errorf(amqpwire.ConnectionForced, "%s", reason), 0)
}

func (m *Machine) haltChannels(conn *connection) {
	for ch := range conn.channels.All() {
		m.halt(ch)
	}
}

// closeConnection reports whether it has finished.
func (m *Machine) closeConnection(conn *connection) bool {
	conn.closing = true
	for conn.channels.Len() > 0 {
		if !m.loseChannel(*conn.channels.First()) {
			m.haltChannels(conn) // Or they would be given what this one has put back.
			return false
		}
	}
	for conn.exclusive.Len() > 0 {
		if m.effort.steps <= 0 {
			return false
		}
		m.deleteQueue(*conn.exclusive.First())
	}
	if !m.effort.spend(objectCost) {
		return false
	}
	conn.epoch.connections.Delete(conn.address.Handle)
	conn.vhost.connections--
	m.account.clients -= conn.memory()
	m.use(conn.info.GetUser(), -1, 0)
	return true
}

// isGoing reports whether the connection is closed, but for work that has not been got round to.
func (conn *connection) isGoing() bool { return conn != nil && (conn.closing || conn.epoch.ended) }
