package fsm

import (
	"cmp"
	"fmt"

	"warren/amqpwire"
	"warren/fsm/access"
	"warren/fsm/command"
	"warren/fsm/sorted"
	"warren/proto/commandpb"
)

// mode says how a channel learns that its publishes are safe.
type mode uint8

const (
	unconfirmed mode = iota
	confirming
	transactional
)

type channel struct {
	address    Address
	epoch      *epoch
	connection *connection // Nil for a node's own.
	vhost      *vhost
	number     uint32
	mode       mode
	failed     bool
	closing    bool  // Its consumers and deliveries are going. Then written is the last that the client may have seen.
	headRoom   int64 // The most that a message's properties may take in a frame.

	prefetch       uint16 // For each consumer that starts.
	globalPrefetch uint16
	prefetched     int // Unacknowledged deliveries to its consumers.
	consumers      sorted.Map[string, *consumer]
	replyConsumer  *consumer
	// Consumers that wait for room on the channel: those that acknowledge, and those that do not.
	waiting, waitingAutoAck sorted.List[turn]
	resumed                 bool // It is in Machine.resumed.

	lastTag, written uint64
	unacked          sorted.List[outstanding]
	unwritten        sorted.List[outstanding] // Auto-acked ones, which are settled once written.
	uncommitted      uncommitted
	publishes        parts // Of the transaction that is about to be committed.
	timeouts         sorted.List[ackTimeout]
	wakeup

	// Of commands that have had to wait.
	heardAt  uint64 // What lastTag was when the latest came that speaks of all deliveries.
	settling bool   // One is half way through the deliveries, and holds the queues that it has reached.
	cursor   string // The tag of the consumer that one has got to.
	commit   *commit
	fanOut   *fanOut // What is left of a publish.

	counters     Counters
	lastExchange *exchange
}

func (ch *channel) Before(other *channel) bool { return ch.address.Handle < other.address.Handle }

// client returns the handle under which the channel's commands keep their order.
func (ch *channel) client() command.Handle {
	if ch.connection == nil {
		return ch.address.Handle
	}
	return ch.connection.address.Handle
}

func (m *Machine) openChannel(e *epoch, to Address, payload []byte) {
	info := new(commandpb.Channel)
	if e.channels.Get(to.Handle) != nil || !m.decode(payload, info) {
		return
	}
	ch := &channel{address: to, epoch: e, number: info.GetNumber()}
	var err error
	if info.GetConnection() == 0 {
		ch.vhost, err = m.requireVHost(info.GetVhost())
	} else {
		ch.connection = e.connections.Get(command.Handle(info.GetConnection()))
		if ch.connection == nil || ch.connection.failed {
			return // The node is closing the connection.
		}
		ch.vhost, err = ch.connection.vhost, m.admitChannel(e, ch.connection.info.GetUser())
	}
	if err != nil {
		m.fail(to, err, amqpwire.ChannelOpenID)
		return
	}
	m.effort.steps -= objectCost
	m.addChannel(ch)
	m.reply(to, &amqpwire.ChannelOpenOk{})
}

func (m *Machine) admitChannel(e *epoch, user string) error {
	if limit, ok := m.access.UserLimit(user, access.MaxChannels); ok && m.usage[user].channels >= limit {
		return amqpwire.Errorf(amqpwire.NotAllowed,
			"number of channels opened for user '%s' has reached the maximum allowed user limit of (%d)", user, limit)
	}
	return cmp.Or(channelLimit.check(e.channels.Len()), m.roomToDrain(channelMemory))
}

func (m *Machine) addChannel(ch *channel) {
	ch.epoch.channels.Put(ch.address.Handle, ch)
	m.account.clients += channelMemory
	ch.headRoom = headRoom(ch.connection)
	if ch.connection != nil {
		ch.connection.channels.Insert(ch)
		m.use(ch.connection.info.GetUser(), 0, 1)
	}
}

func (ch *channel) selectMode(selected mode) error {
	switch {
	case ch.mode == confirming && selected == transactional:
		return amqpwire.Errorf(amqpwire.PreconditionFailed, "cannot switch from confirm to tx mode")
	case ch.mode == transactional && selected == confirming:
		return amqpwire.Errorf(amqpwire.PreconditionFailed, "cannot switch from tx to confirm mode")
	}
	ch.mode = selected
	return nil
}

func (m *Machine) qos(ch *channel, r *amqpwire.BasicQos) error {
	defer m.makeRoom(ch)
	if r.Global {
		ch.globalPrefetch = r.PrefetchCount
		return nil
	}
	ch.prefetch, ch.globalPrefetch = r.PrefetchCount, 0 // RabbitMQ too lifts the channel's limit.
	if ch.connection == nil || !ch.connection.info.GetLiveQos() {
		return nil
	}
	return finished(walk(&ch.consumers, &ch.cursor, (*consumer).key, func(c *consumer) bool {
		if !m.effort.spend(2 * searchCost) {
			return false
		}
		if c.prefetch = r.PrefetchCount; !c.hasCredit() {
			c.leaveLine()
		}
		m.lineUp(c)
		return true
	}))
}

// hasRoom reports whether the channel's own limits allow a further delivery.
func (ch *channel) hasRoom(autoAck bool) bool {
	return ch.lastTag-ch.written < command.DeliveryWindow && !ch.failed && !ch.epoch.ended &&
		(autoAck || ch.globalPrefetch == 0 || ch.prefetched < int(ch.globalPrefetch))
}

func (m *Machine) failChannel(ch *channel, err error, cause amqpwire.MethodID) {
	m.halt(ch)
	m.fail(ch.address, err, cause)
}

// interrupt fails a channel for a cause outside its own commands. If its connection is blocked, that
// goes too: the channel's waiting publishes are void, and no later ack may stand without them.
func (m *Machine) interrupt(ch *channel, err *amqpwire.Error, cause amqpwire.MethodID) {
	m.failChannel(ch, err, cause)
	if in := ch.epoch.inboxes.Get(ch.client()); in != nil && in.blockage.Cause != "" {
		m.forceClose(ch.connection, fmt.Sprintf("channel %d failed while the connection was blocked: %s", ch.number, err.Text))
	}
}

func (m *Machine) failAsTold(ch *channel, payload []byte) {
	f := new(commandpb.Failure)
	if m.decode(payload, f) {
		m.failChannel(ch, &amqpwire.Error{Code: amqpwire.Code(f.GetCode()), Text: f.GetText()}, amqpwire.MethodID(f.GetCause()))
	}
}

// halt stops deliveries. The consumers stay until the close, so that the next single active
// consumer does not start before this channel's messages are back in their places.
func (m *Machine) halt(ch *channel) {
	ch.failed = true
	for c := range ch.consumers.All() {
		if !m.effort.spend(searchCost) {
			return // The rest step aside when their turn comes.
		}
		c.leaveLine()
	}
}

// closeChannel closes a channel whose node has written the deliveries up to a tag. It reports
// whether it has finished.
func (m *Machine) closeChannel(ch *channel, written uint64) bool {
	if !ch.closing {
		m.halt(ch)
		m.markWritten(ch, written)
	}
	return m.releaseChannel(ch)
}

// loseChannel is closeChannel if any delivery may or may not have reached the client.
func (m *Machine) loseChannel(ch *channel) bool {
	if !ch.closing {
		m.halt(ch)
		ch.written = ch.lastTag
	}
	return m.releaseChannel(ch)
}

func (m *Machine) releaseChannel(ch *channel) bool {
	ch.closing = true
	if !m.emptyChannel(ch) || !m.effort.spend(objectCost) {
		m.holdTouched(ch)
		m.schedule(ch, m.now)
		return false
	}
	m.unschedule(ch)
	ch.epoch.channels.Delete(ch.address.Handle)
	m.account.clients -= channelMemory
	if ch.connection != nil {
		ch.connection.channels.Remove(ch)
		m.use(ch.connection.info.GetUser(), 0, -1)
	}
	m.lastChannel = nil
	return true
}

// emptyChannel first completes a publish or commit that has begun, since each is all or nothing.
func (m *Machine) emptyChannel(ch *channel) bool {
	if !m.spread(ch.vhost, &ch.fanOut) || !m.completeCommit(ch) {
		return false
	}
	cancel := func(c *consumer) bool {
		if !m.effort.spend(objectCost) {
			return false
		}
		m.cancel(c)
		return true
	}
	if !drain(&ch.consumers, cancel) {
		return false
	}
	ch.uncommitted = uncommitted{}
	m.dropParts(&ch.publishes, len(ch.publishes))
	for _, deliveries := range []*sorted.List[outstanding]{&ch.unacked, &ch.unwritten} {
		for deliveries.Len() > 0 {
			if !m.effort.spend(failed.cost()) {
				return false
			}
			if d := deliveries.PopFirst(); d.tag <= ch.written {
				m.conclude(ch, &d, failed)
			} else {
				m.conclude(ch, &d, unseen)
			}
		}
	}
	return true
}
