package fsm

import (
	"errors"

	"warren/amqpwire"
	"warren/fsm/command"
)

// inbox holds the commands of one client from the first that has had to wait, so that they keep
// their order and hold up nobody else's. They stay in the log, and the machine tries them again by
// itself. Meanwhile their node stops reading from the client, which keeps the inbox short.
type inbox struct {
	client    Address // A connection, or a node's own channel.
	runs      []run
	since     int64    // The log time at which it last got anywhere.
	blockage  Blockage // The latest, if it has ever waited for room.
	abandoned bool
	wakeup
}

// run is consecutive commands in the log.
type run struct {
	Ref
	unread uint32 // The end of a lone command that is large and need not be read: a body, or a transaction.
}

// runBytes keeps a run cheap to read.
const runBytes = 16 << 10

// clientOf returns whose order a command must keep, if anyone's.
func (m *Machine) clientOf(e *epoch, c *command.Command) (client command.Handle, ch *channel) {
	switch c.Op {
	case command.CloseConnection:
		return c.Handle, nil
	case command.Publish, command.Method, command.Publishes, command.Transaction, command.FailChannel, command.CloseChannel:
		if ch = m.channel(e, Address{e.Epoch, c.Handle}); ch != nil {
			return ch.client(), ch
		}
	}
	return 0, nil
}

// queueUp puts a command behind those of its client that wait, if there are any. The close of a
// channel that has failed need not wait, since its other commands are void.
func (m *Machine) queueUp(e *epoch, c *command.Command, place Ref) bool {
	client, ch := m.clientOf(e, c)
	in := e.inboxes.Get(client)
	if in == nil || ch != nil && ch.failed {
		return false
	}
	m.addToInbox(in, ch, c, place)
	return true
}

// postpone keeps a command that must wait.
func (m *Machine) postpone(e *epoch, c *command.Command, place Ref, wait error) {
	client, ch := m.clientOf(e, c)
	in := e.inboxes.Get(client)
	if in == nil {
		in = &inbox{client: Address{e.Epoch, client}, since: m.now}
		m.addInbox(e, in)
		m.tell(in, Effect{Kind: Pause})
		defer m.await(in, wait)
	}
	m.addToInbox(in, ch, c, place)
}

func (m *Machine) addInbox(e *epoch, in *inbox) {
	e.inboxes.Put(in.client.Handle, in)
	m.account.clients += inboxMemory + runMemory*int64(len(in.runs))
	m.countBlocked(in.blockage, 1)
}

func (m *Machine) removeInbox(e *epoch, in *inbox) {
	for len(in.runs) > 0 {
		m.advance(in, in.runs[0].Size)
	}
	e.inboxes.Delete(in.client.Handle)
	m.account.clients -= inboxMemory
	m.unblock(in)
	m.unschedule(in)
}

func (m *Machine) addToInbox(in *inbox, ch *channel, c *command.Command, place Ref) {
	if ch != nil && m.speaksOfAll(c) {
		ch.heardAt = ch.lastTag
	}
	m.liveBytes += int64(place.Size)
	if n := len(in.runs); n > 0 {
		last := &in.runs[n-1]
		if last.Index == place.Index && last.Offset+last.Size == place.Offset && last.Size+place.Size <= runBytes {
			last.Size += place.Size
			return
		}
	}
	in.runs = append(in.runs, run{place, unreadOf(c)})
	m.account.clients += runMemory
}

// speaksOfAll reports whether a command settles or recovers all deliveries, and names none.
func (m *Machine) speaksOfAll(c *command.Command) bool {
	id, err := amqpwire.PeekMethod(c.Payload)
	if c.Op != command.Method || err != nil {
		return false
	}
	if settles(id) {
		s, _ := m.decodeSettlement(id, c.Payload)
		return s.tag == 0
	}
	return id == amqpwire.BasicRecoverID || id == amqpwire.BasicRecoverAsyncID
}

func unreadOf(c *command.Command) uint32 {
	var message command.Message
	switch {
	case len(c.Payload) <= runBytes:
	case c.Op == command.Publishes, c.Op == command.Transaction:
		return uint32(len(c.Payload))
	case c.Op == command.Publish && message.Parse(c.Payload) == nil:
		return uint32(len(message.Body))
	}
	return 0
}

// advance drops so many bytes from the start of the first run.
func (m *Machine) advance(in *inbox, size uint32) {
	m.liveBytes -= int64(size)
	first := &in.runs[0]
	if first.Ref = first.Part(int(size), int(first.Size-size)); first.Size == 0 {
		in.runs = in.runs[1:]
		m.account.clients -= runMemory
	}
}

// tell passes an effect to a connection. A node's own channel sends too little to need stopping.
func (m *Machine) tell(in *inbox, effect Effect) {
	if m.epochs.Get(in.client.Epoch).connections.Get(in.client.Handle) != nil {
		effect.To = in.client
		m.emit(effect)
	}
}

// waitOrFail returns an error that is a reason to wait. Any other fails the channel.
func (m *Machine) waitOrFail(ch *channel, err error, cause amqpwire.MethodID) (wait error) {
	blockage, blocked := errors.AsType[*Blockage](err)
	switch {
	case errors.Is(err, errUnfinished), errors.Is(err, errHeld):
		return err
	case !blocked:
		m.failChannel(ch, err, cause)
	case ch.connection == nil: // An HTTP request, which had better hear at once.
		m.failChannel(ch, amqpwire.Errorf(amqpwire.ResourceError, "publishing is blocked: %v", blockage), cause)
	case m.replayed != nil && m.replayed.abandoned:
		m.haltChannels(ch.connection) // No later ack may stand without this publish.
	default:
		return err
	}
	return nil
}

// await has an inbox woken when its first command is worth trying again.
func (m *Machine) await(in *inbox, wait error) {
	if errors.Is(wait, errUnfinished) {
		m.schedule(in, m.now)
		return
	}
	if blockage, blocked := errors.AsType[*Blockage](wait); blocked && *blockage != in.blockage {
		m.block(in, *blockage)
	}
	// Trying takes some work, of which there may be only so much in a second.
	m.poll(in, in.since, int64(m.epochs.Get(in.client.Epoch).inboxes.Len())/4)
}

func (m *Machine) abandon(e *epoch, connection command.Handle) {
	if in := e.inboxes.Get(connection); in != nil {
		in.abandoned = true
		m.schedule(in, m.now)
	}
}

func (in *inbox) wake(m *Machine) {
	e := m.liveEpoch(in.client.Epoch)
	if e == nil {
		return // Its end takes the inbox away.
	}
	m.replayed = in
	defer func() { m.replayed = nil }()
	for len(in.runs) > 0 {
		if wait := m.replay(e, in); wait != nil {
			m.await(in, wait)
			return
		}
	}
	m.removeInbox(e, in)
	m.tell(in, Effect{Kind: Resume})
}

// replay applies the first run of an inbox, up to a command that must wait.
func (m *Machine) replay(e *epoch, in *inbox) (wait error) {
	rest, _ := m.read(in.runs[0].Part(0, int(in.runs[0].Size-in.runs[0].unread)))
	defer func(read int) { m.effort.steps -= read / 1024 }(len(rest))
	for more := true; more; more = len(rest) > 0 {
		if m.err != nil || m.effort.steps <= 0 {
			return errUnfinished
		}
		var c command.Command
		size, err := c.Head(rest)
		if err != nil {
			m.stop(err) // It has been decoded before.
			return errUnfinished
		}
		read := min(int(size), len(rest))
		place, enqueues := in.runs[0].Part(0, int(size)), m.enqueues
		wait = m.command(e, &c, payloadOf(place, len(c.Payload)+int(size)-read))
		m.settle()
		if m.effort.steps -= 1 + int(m.enqueues-enqueues); wait != nil {
			return wait
		}
		m.advance(in, place.Size)
		rest, in.since = rest[read:], m.now
	}
	return nil
}
