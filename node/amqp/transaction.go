package amqp

import (
	"warren/amqpwire"
	"warren/fsm/command"
	"warren/node/buffers"
)

// smallTransaction is the size up to which a transaction is never refused for the sake of others.
const smallTransaction = 256 << 10

var errNotTransactional = amqpwire.Errorf(amqpwire.PreconditionFailed, "channel is not transactional")

// transaction holds a channel's publishes until it commits them as one command. The state
// machine holds its acks, so that a wrong tag fails at once.
type transaction struct{ commands []byte }

// stage adds an encoded publish, given in two parts, to the open transaction if there is one, and
// otherwise to what the connection submits next.
func (ch *channel) stage(head, tail []byte) error {
	target, size := &ch.conn.commands, len(head)+len(tail)
	if ch.tx != nil {
		if err := ch.admitToTransaction(size); err != nil {
			return err
		}
		target = &ch.tx.commands
	}
	*target = append(append(buffers.Grow(*target, size), head...), tail...)
	return nil
}

// admitToTransaction keeps open transactions from raising a memory alarm, which would block their
// own commits and so never clear.
func (ch *channel) admitToTransaction(size int) error {
	c := ch.conn
	if limit := c.server.MaxUncommitted; c.heldBytes+size > smallTransaction && c.server.uncommitted.Load()+int64(size) > limit {
		return amqpwire.Errorf(amqpwire.PreconditionFailed, "a node's uncommitted transactions may not exceed %d bytes", limit)
	}
	if err := c.hold(size); err != nil {
		return err
	}
	c.server.uncommitted.Add(int64(size))
	return nil
}

func (ch *channel) commit() error {
	if ch.tx == nil {
		return errNotTransactional
	}
	ch.conn.add(command.Command{Op: command.Transaction, Handle: ch.handle, Payload: ch.tx.commands})
	ch.clearTransaction()
	return nil
}

func (ch *channel) clearTransaction() {
	ch.conn.heldBytes -= len(ch.tx.commands)
	ch.conn.server.uncommitted.Add(-int64(len(ch.tx.commands)))
	buffers.Release(ch.tx.commands)
	ch.tx.commands = nil
}
