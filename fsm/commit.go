package fsm

import (
	"warren/amqpwire"
	"warren/fsm/arguments"
	"warren/fsm/command"
	"warren/fsm/sorted"
)

// maxTransactionEnqueues bounds a commit, for all of which there must be room at once.
const maxTransactionEnqueues = 250_000

// commit is a Transaction command that is under way. All its publishes are checked first, so that a
// failure leaves nothing done. After that it is completed even if its channel is lost. Meanwhile no
// client changes a binding in its virtual host, so that each message goes where it was checked to.
type commit struct {
	part    int    // Of the channel's publishes, to which its present pass has got.
	next    uint32 // The offset in that.
	checked bool

	enqueues   int
	demand     demand // Its memory is kept for it, and also covers the admissions.
	admissions sorted.Map[uint64, *admission]
}

// commit applies a Transaction command, whose payload is stored at a place.
func (m *Machine) commit(ch *channel, last Ref) (amqpwire.MethodID, error) {
	if ch.mode != transactional {
		return amqpwire.TxCommitID, amqpwire.Errorf(amqpwire.PreconditionFailed, "channel is not transactional")
	}
	if ch.commit == nil {
		m.addCommit(ch, new(commit))
		m.addPart(&ch.publishes, last)
	}
	if !ch.commit.checked {
		if cause, err := m.checkCommit(ch, ch.commit); err != nil {
			if err != errUnfinished { //nolint:errorlint // Never wrapped.
				m.removeCommit(ch)
				m.dropLastPart(&ch.publishes) // It comes again with the command.
			}
			return cause, err
		}
	}
	if err := m.settled(ch, m.completeCommit(ch)); err != nil {
		return 0, err
	}
	m.reply(ch.address, &amqpwire.TxCommitOk{})
	return 0, nil
}

func (m *Machine) addCommit(ch *channel, c *commit) {
	ch.commit = c
	ch.vhost.commits++
	m.account.messages += c.demand.memory
}

func (m *Machine) removeCommit(ch *channel) {
	m.account.messages -= ch.commit.demand.memory
	ch.vhost.commits--
	ch.commit = nil
}

// checkCommit goes on with the first pass. Only one commit in a virtual host may take several steps
// over that.
func (m *Machine) checkCommit(ch *channel, c *commit) (cause amqpwire.MethodID, err error) {
	m.account.messages -= c.demand.memory
	defer func() { m.account.messages += c.demand.memory }()
	for c.hasMore(ch) && m.effort.steps > 0 {
		publish, place, ok := m.nextPublish(ch, c)
		if !ok {
			return amqpwire.TxCommitID, command.ErrMalformed
		}
		if cause, err := m.prepare(ch, &publish, place, c); err != nil {
			return cause, err
		}
		c.pass(ch, place)
	}
	if c.demand.memory > m.backlogRoom() {
		return amqpwire.TxCommitID, amqpwire.Errorf(amqpwire.PreconditionFailed,
			"the cluster has too little memory for a transaction that enqueues %d messages or more", c.enqueues)
	}
	if len(ch.publishes) > 1 || ch.publishes[0].Size > 0 {
		if err := m.roomToPublish(ch.vhost, &c.demand); err != nil {
			return amqpwire.TxCommitID, err
		}
	}
	switch unfinished := c.hasMore(ch); {
	case ch.vhost.commits > 1 && (unfinished || c.admissions.Len() > 0): // The other may count on the same room.
		return 0, errHeld
	case unfinished:
		return 0, errUnfinished
	}
	c.part, c.next, c.checked, c.admissions = 0, 0, true, sorted.Map[uint64, *admission]{}
	return 0, nil
}

// nextPublish returns the command that a commit has got to, and where its payload is. It reads no
// more of a large one than routing needs.
func (m *Machine) nextPublish(ch *channel, c *commit) (publish command.Command, payload Ref, ok bool) {
	const mostHead = 1 << 20
	part := ch.publishes[c.part]
	left := part.Part(int(c.next), int(part.Size-c.next))
	header, _ := m.read(left.Part(0, min(int(left.Size), command.MaxHeaderSize)))
	size, err := publish.Head(header)
	if err != nil || size > uint64(left.Size) || publish.Op != command.Publish {
		return publish, payload, false
	}
	m.stop(publish.CheckKnown())
	start := min(len(header), int(size)) - len(publish.Payload)
	payload = left.Part(start, int(size)-start)
	publish.Payload, ok = m.read(payload.Part(0, min(int(payload.Size), mostHead)))
	m.effort.steps -= 2 + len(publish.Payload)/4096
	return publish, payload, ok
}

func (c *commit) pass(ch *channel, payload Ref) {
	c.next = payload.Offset + payload.Size - ch.publishes[c.part].Offset
}

// hasMore moves on to the next part that has a publish left, if there is one.
func (c *commit) hasMore(ch *channel) bool {
	for c.part < len(ch.publishes) && c.next == ch.publishes[c.part].Size {
		c.part, c.next = c.part+1, 0
	}
	return c.part < len(ch.publishes)
}

// prepare checks a publish.
func (m *Machine) prepare(ch *channel, publish *command.Command, place Ref, c *commit) (amqpwire.MethodID, error) {
	e, r := &m.envelope, &m.router
	x, err := m.receive(ch, publish, place, e)
	if err != nil {
		return amqpwire.BasicPublishID, err
	}
	if m.route(x, e); r.held {
		return amqpwire.TxCommitID, errHeld
	}
	m.effort.steps -= r.count()
	if c.enqueues += r.count(); c.enqueues > maxTransactionEnqueues {
		return amqpwire.TxCommitID, amqpwire.Errorf(amqpwire.PreconditionFailed,
			"a transaction may not enqueue more than %d messages, counting each once per queue that it reaches", maxTransactionEnqueues)
	}
	c.demand.add(ch.vhost, &r.targets, nil, true)
	for _, q := range r.queues {
		if q.settings.Limited() && q.settings.Overflow != arguments.DropHead && !m.isDuplicate(q, e) && !c.admit(q, e) {
			// RabbitMQ's words, although here nothing is committed.
			return amqpwire.TxCommitID, amqpwire.Errorf(amqpwire.PreconditionFailed, "partial tx completion")
		}
	}
	return 0, nil
}

// completeCommit goes on with the channel's commit, and reports whether none is left. One that has
// not passed its checks is dropped.
func (m *Machine) completeCommit(ch *channel) bool {
	c := ch.commit
	if c == nil {
		return true
	}
	if c.checked && (!m.commitPublishes(ch, c) || !m.commitSettlements(ch)) {
		return false
	}
	m.removeCommit(ch)
	m.dropParts(&ch.publishes, len(ch.publishes))
	return true
}

func (m *Machine) commitPublishes(ch *channel, c *commit) bool {
	for m.spread(ch.vhost, &ch.fanOut) {
		if !c.hasMore(ch) {
			return true
		}
		if m.effort.steps <= 0 {
			return false
		}
		publish, place, ok := m.nextPublish(ch, c)
		if !ok {
			return false // Storage has failed.
		}
		// An exchange is missing only if it has been auto-deleted since, for want of bindings.
		if x, err := m.receive(ch, &publish, place, &m.envelope); err == nil {
			if m.route(x, &m.envelope); m.router.held {
				return false
			}
			m.effort.steps -= m.router.count()
			m.accept(ch, x, &m.envelope, publish.Flags)
		}
		c.pass(ch, place)
	}
	return false
}

func (m *Machine) commitSettlements(ch *channel) bool {
	for u := &ch.uncommitted; u.settlements.Len() > 0; u.settlements.DropFirst() {
		if m.effort.steps <= 0 || !m.carryOut(ch, *u.settlements.First()) {
			return false
		}
	}
	ch.uncommitted.through = 0
	return true
}
