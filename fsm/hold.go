package fsm

// A channel that returns very many messages takes several proposals over it. Meanwhile it holds the
// queues that it has begun with: they take publishes, and give nothing out. So no message overtakes
// one that is on its way back.

// holdTouched is called when a channel's settling has run out of effort.
func (m *Machine) holdTouched(ch *channel) {
	ch.settling = true
	for _, q := range m.touched {
		if q.deleted || q.unacked.Messages == 0 {
			continue
		}
		if other := m.holder(q); other == nil || other.unacked.Len() < ch.unacked.Len() {
			q.heldBy = ch.address
		}
	}
}

// settled turns whether a command has got through its deliveries into the command's result.
func (m *Machine) settled(ch *channel, done bool) error {
	if ch.settling = false; !done {
		m.holdTouched(ch)
	}
	return finished(done)
}

// holder returns the channel that holds a queue, or nil. It lifts a hold that has lapsed, since
// releasing a million queues at once would be bulk work too.
func (m *Machine) holder(q *queue) *channel {
	if q.heldBy.Epoch == 0 {
		return nil
	}
	return m.findHolder(q)
}

func (m *Machine) findHolder(q *queue) *channel {
	if e := m.epochs.Get(q.heldBy.Epoch); e != nil {
		if ch := e.channels.Get(q.heldBy.Handle); ch != nil && ch.settling {
			return ch
		}
	}
	q.heldBy = Address{}
	m.touch(q)
	return nil
}

// awaitHolder has a held queue served again at about the time when the channel will have finished.
func (m *Machine) awaitHolder(q *queue, ch *channel) {
	const deliveriesPerMillisecond = 4096
	m.poll(q, m.now, int64(ch.unacked.Len()/deliveriesPerMillisecond))
}
