package fsm

import (
	"fmt"

	"warren/amqpwire"
	"warren/fsm/access"
	"warren/fsm/command"
)

// checkClients closes the connections of users who are gone, and checks the consumers of those
// whose permissions have changed. Nodes check every other operation as it comes.
func (m *Machine) checkClients(c *change) bool {
	at, began := &c.nextClient, c.nextClient.connection
	return m.walkClients(at, func(conn *connection) bool {
		if conn.address.Handle != began {
			at.channel = 0 // The one that it was in may have gone.
		}
		user := conn.info.GetUser()
		if m.access.User(user) == nil {
			m.forceClose(conn, fmt.Sprintf("user '%s' is deleted", user))
			return true
		}
		_, affected := c.permitted.Find(planned[struct{}]{key: user})
		return !affected || m.checkConsumers(conn, at)
	}, nil)
}

func (m *Machine) checkConsumers(conn *connection, at *clientCursor) bool {
	for ch := range conn.channels.All() {
		if ch.address.Handle < at.channel {
			continue
		}
		if ch.address.Handle != at.channel {
			at.channel, at.consumer = ch.address.Handle, ""
		}
		if !walk(&ch.consumers, &at.consumer, (*consumer).key, func(c *consumer) bool {
			if !m.effort.spend(objectCost) {
				return false
			}
			if err := m.checkRead(ch, c.queue); err != nil && !ch.failed {
				m.interrupt(ch, err, amqpwire.BasicConsumeID)
			}
			return true
		}) {
			return false
		}
	}
	return true
}

func (m *Machine) checkRead(ch *channel, q *queue) *amqpwire.Error {
	if ch.connection == nil || q.hidden || q.deleted {
		return nil
	}
	if user := ch.connection.info.GetUser(); !m.access.Allows(user, ch.vhost.name, access.Read, q.name) {
		return amqpwire.Errorf(amqpwire.AccessRefused, "read access to %s refused for user '%s'", q.resource(), user)
	}
	return nil
}

// clientCursor is how far a walk through all clients has got.
type clientCursor struct {
	epoch               command.Epoch
	connection, channel command.Handle
	consumer            string
	inChannels          bool // It is through the epoch's connections.
}

// walkClients visits each epoch's connections, and then its channels unless visitChannel is nil. It
// reports whether it has reached the end.
func (m *Machine) walkClients(at *clientCursor, visit func(*connection) bool, visitChannel func(*channel) bool) bool {
	began := at.epoch
	done := walk(&m.epochs, &at.epoch, func(e *epoch) command.Epoch { return e.Epoch }, func(e *epoch) bool {
		if e.Epoch != began {
			*at = clientCursor{epoch: e.Epoch}
		}
		at.inChannels = at.inChannels || walk(&e.connections, &at.connection,
			func(conn *connection) command.Handle { return conn.address.Handle },
			func(conn *connection) bool { return m.effort.steps > 0 && visit(conn) && m.pass() })
		return at.inChannels && (visitChannel == nil || walk(&e.channels, &at.channel,
			func(ch *channel) command.Handle { return ch.address.Handle },
			func(ch *channel) bool { return m.effort.steps > 0 && visitChannel(ch) && m.pass() }))
	})
	if done {
		*at = clientCursor{}
	}
	return done
}

// pass charges a walk for one more object.
func (m *Machine) pass() bool {
	m.effort.steps -= searchCost
	return true
}
