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
	bodySize uint32 // Of a lone publish, whose body is too large to read each time that it is tried.
}

// runBytes keeps a run cheap to read.
const runBytes = 16 << 10

// clientOf returns whose order a command must keep, if anyone's.
func (m *Machine) clientOf(e *epoch, c *command.Command) (client command.Handle, ch *channel) {
	switch c.Op {
	case command.CloseConnection:
		return c.Handle, nil
	case command.Publish, command.Method, command.Transaction, command.FailChannel, command.CloseChannel:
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
	m.countBlocked(in.blockage, -1)
	m.unschedule(in)
}

func (m *Machine) addToInbox(in *inbox, ch *channel, c *command.Command, place Ref) {
	if ch != nil {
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
	var message command.Message
	if c.Op == command.Publish && place.Size > runBytes {
		_ = message.Parse(c.Payload) // If it is malformed, that shows in its turn.
	}
	in.runs = append(in.runs, run{place, uint32(len(message.Body))})
	m.account.clients += runMemory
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
	// Trying costs a read, of which there may be only so many in a second.
	reading := int64(in.runs[0].Size-in.runs[0].bodySize)/runBytes + int64(m.epochs.Get(in.client.Epoch).inboxes.Len())/4
	m.poll(in, in.since, reading)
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
	unread := int(in.runs[0].bodySize)
	rest, _ := m.read(in.runs[0].Part(0, int(in.runs[0].Size)-unread))
	m.effort.steps -= len(rest) / 1024
	for first := true; first || len(rest) > 0; first = false {
		if m.err != nil || !first && m.effort.steps <= 0 {
			return errUnfinished
		}
		c, after, err := command.Next(rest)
		if unread > 0 {
			c, err = command.Head(rest)
		}
		if err != nil {
			m.stop(err) // It has been decoded before.
			return errUnfinished
		}
		place, enqueues := in.runs[0].Part(0, len(rest)-len(after)+unread), m.enqueues
		m.effort.steps = max(m.effort.steps, 1) // Or a large command would never start.
		wait = m.command(e, &c, payloadOf(place, len(c.Payload)+unread))
		m.settle()
		if m.effort.steps -= 1 + int(m.enqueues-enqueues); wait != nil {
			return wait
		}
		m.advance(in, place.Size)
		rest, in.since = after, m.now
	}
	if m.effort.steps <= 0 && len(in.runs) > 0 {
		return errUnfinished
	}
	return nil
}
