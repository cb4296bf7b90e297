package fsm

import (
	"cmp"
	"errors"

	"google.golang.org/protobuf/proto"

	"warren/amqpwire"
	"warren/fsm/command"
)

// Meta is what the log knows of a proposal.
type Meta struct {
	Index  uint64 // Of its entry.
	Offset uint32 // Within the entry.
	Time   int64  // Log time, in milliseconds.
	Wall   int64  // Unix time, in milliseconds.
}

// Apply carries out a proposal and appends its effects to out. What a client did wrong is an
// effect, and what no node could have encoded is skipped. An error is of storage, or of a command
// that this build does not know, and leaves the machine unusable.
func (m *Machine) Apply(at Meta, proposal []byte, out []Effect) ([]Effect, error) {
	p, err := command.ParseProposal(proposal)
	if errors.Is(err, command.ErrNewerFormat) {
		return out, err
	}
	m.out, m.heldBack, m.freeCopies = out, false, 0
	m.now, m.wall = max(m.now, at.Time, 1), at.Wall // From 1, since a deadline of 0 is none.
	if m.features.Budget {
		m.budget.written += int64(len(proposal))
	}

	m.renewEffort()
	m.runTimers()
	m.renewEffort()
	switch {
	case err != nil:
	case p.Control != nil:
		m.control(p.Control)
		m.settle()
	default:
		whole := Ref{Index: at.Index, Offset: at.Offset}
		m.batch(p, whole.Part(len(proposal)-len(p.Commands), len(p.Commands)))
	}
	if m.heldBack { // The proposal may have removed the cause.
		m.heldBack = false
		m.settle()
	}
	m.flushConfirms()
	m.reviewFullness()
	m.shedScratch()

	out, m.out = m.out, nil
	return out, m.err
}

// batchEnqueues is where a batch is cut short, so that a burst into a wide fan-out holds up no
// other node. Its own node proposes it again, and it goes on from there.
var batchEnqueues uint64 = 1 << 17

// batch applies the commands of a proposal, which are stored at a place.
func (m *Machine) batch(p command.Proposal, place Ref) {
	e := m.liveEpoch(p.Epoch)
	if e == nil || p.Sequence != e.Sequence+1 {
		return // Sent again after a doubt, or by a node that has been given up.
	}
	var c command.Command
	limit, mostSteps := m.enqueues+batchEnqueues, m.mostSteps()
	for rest := p.Commands[min(e.Partial, uint64(len(p.Commands))):]; len(rest) > 0 && m.err == nil; {
		start := len(p.Commands) - len(rest)
		if m.enqueues >= limit || m.effort.steps <= 0 {
			e.Partial = uint64(start)
			return
		}
		after, err := c.Next(rest)
		if err != nil {
			break
		}
		m.effort.steps += commandCost
		m.take(e, &c, place.Part(start, len(rest)-len(after)))
		if len(m.touched)+len(m.resumed)+m.dying.Len() > 0 {
			m.settle()
		}
		m.effort.steps = min(m.effort.steps, mostSteps)
		rest = after
	}
	e.Sequence, e.Partial = e.Sequence+1, 0
}

// take applies a command, or puts it in its client's inbox if it or an earlier one must wait.
func (m *Machine) take(e *epoch, c *command.Command, place Ref) {
	if err := c.CheckKnown(); err != nil {
		m.stop(err)
		return
	}
	if e.inboxes.Len() > 0 && m.queueUp(e, c, place) {
		return
	}
	if wait := m.command(e, c, payloadOf(place, len(c.Payload))); wait != nil {
		m.postpone(e, c, place, wait)
	}
}

// payloadOf returns the place of the payload that ends a command.
func payloadOf(encoded Ref, size int) Ref { return encoded.Part(int(encoded.Size)-size, size) }

// command applies a command whose payload is stored at a place, or returns why it must wait:
// errUnfinished, errHeld or a *Blockage.
func (m *Machine) command(e *epoch, c *command.Command, payload Ref) (wait error) {
	to := Address{e.Epoch, c.Handle}
	switch c.Op {
	case command.Publish, command.Method, command.Written, command.Publishes, command.Transaction, command.FailChannel:
		if ch := m.channel(e, to); ch != nil && !ch.failed {
			return m.channelCommand(ch, c, payload)
		}
	case command.Barrier:
		m.result(to, nil)
	case command.OpenConnection:
		m.openConnection(e, to, c.Payload)
	case command.CloseConnection:
		if conn := e.connections.Get(c.Handle); conn != nil && !m.closeConnection(conn) {
			return errUnfinished
		}
		m.emit(Effect{To: to, Kind: Closed})
	case command.Abandon:
		m.abandon(e, c.Handle)
	case command.OpenChannel:
		m.openChannel(e, to, c.Payload)
	case command.CloseChannel:
		written, _ := c.Number()
		if ch := m.channel(e, to); ch != nil && !m.closeChannel(ch, written) {
			return errUnfinished
		}
		m.emit(Effect{To: to, Kind: Closed})
	case command.Alarm:
		e.Alarm = string(c.Payload)
	case command.Resources:
		m.noteResources(e, c.Payload)
	case command.Admin:
		m.request(request{to, payload, e.takeUpload(c.Handle)})
	case command.Definitions:
		m.upload(e, c.Handle, payload)
	}
	return nil
}

func (m *Machine) channel(e *epoch, at Address) *channel {
	if m.lastChannel == nil || m.lastChannel.address != at {
		m.lastChannel = e.channels.Get(at.Handle)
	}
	return m.lastChannel
}

func (m *Machine) channelCommand(ch *channel, c *command.Command, payload Ref) (wait error) {
	var cause amqpwire.MethodID
	var err error
	switch c.Op {
	case command.Publish:
		cause, err = amqpwire.BasicPublishID, m.publish(ch, c, payload)
	case command.Method:
		cause, err = m.method(ch, c)
	case command.Publishes:
		m.addPart(&ch.publishes, payload)
	case command.Transaction:
		cause, err = m.commit(ch, payload)
	case command.Written:
		written, _ := c.Number()
		m.markWritten(ch, written)
	case command.FailChannel:
		m.failAsTold(ch, c.Payload)
	}
	if err == nil {
		return nil
	}
	return m.waitOrFail(ch, err, cause)
}

// settle does what a command has left to do. Deferring it keeps a chain of dead letters from
// recursing, and lets a close requeue all its messages before any is delivered again.
func (m *Machine) settle() {
	for m.err == nil {
		switch {
		case len(m.touched) > 0:
			for i := 0; i < len(m.touched); i++ {
				m.serve(m.touched[i])
				m.touched[i].touched = false // Only now, since serving sees to what it stirs up itself.
			}
			m.touched = m.touched[:0]
		case len(m.resumed) > 0:
			ch := m.resumed[len(m.resumed)-1]
			m.resumed = m.resumed[:len(m.resumed)-1]
			m.resume(ch)
		case m.dying.Len() == 0:
			return
		case m.features.Budget:
			m.forwardOrList(m.dying.PopFirst())
		case m.effort.letters > 0 && !m.heldBack:
			m.forwardOrHoldBack()
		default:
			return
		}
	}
}

// stop makes Apply fail, with the first error.
func (m *Machine) stop(err error) { m.err = cmp.Or(m.err, err) }

// decode reports whether a payload is well formed. One that only a newer build can read stops the node.
func (m *Machine) decode(payload []byte, into proto.Message) bool {
	err := command.Decode(payload, into)
	if errors.Is(err, command.ErrNewerFormat) {
		m.stop(err)
	}
	return err == nil
}

// emit keeps effects in order behind the confirms that are still being counted.
func (m *Machine) emit(e Effect) {
	m.flushConfirms()
	m.out = append(m.out, e)
}

func (m *Machine) reply(to Address, method amqpwire.Method) {
	m.emit(Effect{To: to, Kind: Reply, Detail: method})
}

func (m *Machine) result(to Address, detail any) {
	m.emit(Effect{To: to, Kind: Result, Detail: detail})
}

func (m *Machine) fail(to Address, err error, cause amqpwire.MethodID) {
	failure := &Failure{Cause: cause}
	if !errors.As(err, &failure.Err) {
		failure.Err = amqpwire.Errorf(amqpwire.InternalError, "%v", err)
	}
	m.emit(Effect{To: to, Kind: Fail, Detail: failure})
}
