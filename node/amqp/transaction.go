package amqp

import (
	"warren/amqpwire"
	"warren/fsm/command"
	"warren/node/allowance"
	"warren/node/buffers"
	"warren/node/replica"
)

// smallTransaction is the size up to which a connection's transactions may use the last of the room.
const smallTransaction = 256 << 10

// freeCommit is the size up to which a commit joins the other commands without waiting for room.
const freeCommit = 4 << 10

// largeCommit is the size from which one entry for all of it would hold up others.
const largeCommit = 1 << 20

var errNotTransactional = amqpwire.Errorf(amqpwire.PreconditionFailed, "channel is not transactional")

// transaction holds a channel's publishes until it commits them as one command. The state
// machine holds its acks, so that a wrong tag fails at once.
type transaction struct {
	parts   []replica.Parcel // Never moved to grow, which would hold them twice.
	size    int
	claimed int
}

// stage adds an encoded publish, given in two parts, to the open transaction if there is one, and
// otherwise to what the connection submits next.
func (ch *channel) stage(head, tail []byte) error {
	c, size := ch.conn, len(head)+len(tail)
	if ch.tx == nil {
		c.commands = append(append(buffers.Grow(c.commands, size), head...), tail...)
		return nil
	}
	tx := ch.tx
	if n := len(tx.parts); n == 0 || cap(tx.parts[n-1].Commands)-len(tx.parts[n-1].Commands) < size {
		room := max(size, min(tx.size, largeMessage))
		if err := ch.claimForTransaction(replica.ParcelCost(room)); err != nil {
			return err
		}
		tx.parts = append(tx.parts, replica.NewParcel(room))
	}
	last := &tx.parts[len(tx.parts)-1]
	last.Commands = append(append(last.Commands, head...), tail...)
	tx.size += size
	return nil
}

// stageParcel is stage for a publish that came in pieces, which it takes over with its room.
func (ch *channel) stageParcel(p replica.Parcel, room *allowance.Lot) error {
	c := ch.conn
	if ch.tx == nil {
		c.relayParcel(p, room)
		return nil
	}
	if err := ch.claimForTransaction(room.Size); err != nil {
		return err
	}
	ch.tx.parts, ch.tx.size = append(ch.tx.parts, p), ch.tx.size+len(p.Commands)
	return nil
}

func (c *connection) relayParcel(p replica.Parcel, room *allowance.Lot) {
	c.submit()
	c.source.RelayParcel(p, c.room.pass(room))
}

// claimForTransaction refuses rather than waits, since other transactions may stay open for good.
func (ch *channel) claimForTransaction(size int) error {
	c, share, spare := ch.conn, ch.conn.server.Allowance.Transactions, 0
	if err := c.hold(size); err != nil {
		return err
	}
	if c.heldBytes > smallTransaction {
		spare = int(share.Most() / 16)
	}
	if !share.Claim(size, spare) {
		c.heldBytes -= size
		return amqpwire.Errorf(amqpwire.PreconditionFailed,
			"a node's uncommitted transactions may not exceed %d bytes, less what its connections take", share.Most()-int64(spare))
	}
	ch.tx.claimed += size
	return nil
}

func (ch *channel) commit() error {
	c, tx := ch.conn, ch.tx
	if tx == nil {
		return errNotTransactional
	}
	defer ch.clearTransaction()
	commit := command.Command{Op: command.Transaction, Handle: ch.handle}
	size := commit.MaxSize() + tx.size
	if size <= freeCommit {
		c.commands = tx.appendAs(commit, buffers.Grow(c.commands, size))
		return nil
	}
	if len(tx.parts) > 1 && size > largeCommit && c.server.Replica.Features().SplitWork {
		return ch.commitInParts(commit)
	}
	room, err := c.reserve(c.server.shareFor(size), replica.ParcelCost(size))
	if err != nil {
		return err
	}
	p := replica.NewParcel(size)
	p.Commands = tx.appendAs(commit, p.Commands)
	c.relayParcel(p, &room)
	return nil
}

// commitInParts lets other clients' commands come between the parts of a large transaction.
func (ch *channel) commitInParts(commit command.Command) error {
	c, tx := ch.conn, ch.tx
	size := tx.size + (len(tx.parts)+1)*command.MaxHeaderSize
	room, err := c.reserve(c.server.shareFor(size), size)
	if err != nil {
		return err
	}
	commands := make([]byte, 0, size)
	for _, part := range tx.parts {
		commands = command.Command{Op: command.Publishes, Handle: ch.handle, Payload: part.Commands}.Append(commands)
	}
	c.relayParcel(replica.Parcel{Commands: commit.Append(commands)}, &room)
	return nil
}

// appendAs appends commit with the publishes as its payload. They are joined in the spare
// capacity of dst, which must suffice, just past where the command's header will go.
func (tx *transaction) appendAs(commit command.Command, dst []byte) []byte {
	start := len(dst) + commit.MaxSize()
	commit.Payload = dst[start:start]
	for _, part := range tx.parts {
		commit.Payload = append(commit.Payload, part.Commands...)
	}
	return commit.Append(dst)
}

func (ch *channel) clearTransaction() {
	c, tx := ch.conn, ch.tx
	c.heldBytes -= tx.claimed
	c.server.Allowance.Transactions.Release(tx.claimed)
	for _, part := range tx.parts {
		part.Discard()
	}
	clear(tx.parts)
	*tx = transaction{parts: tx.parts[:0]}
}
