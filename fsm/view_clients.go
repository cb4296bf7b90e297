package fsm

import (
	"warren/fsm/sorted"
	"warren/fsm/view"
)

// Connections lists the clients of all nodes.
func (m *Machine) Connections() view.Listing[view.Connection] {
	connections := new(sorted.Series[*connection])
	for e := range m.epochs.All() {
		sorted.AddMap(connections, &e.connections)
	}
	return listingOf(connections, (*connection).describe)
}

func (conn *connection) describe(into *view.Connection) bool {
	*into = view.Connection{
		Client: conn.info, Epoch: conn.address.Epoch, Handle: conn.address.Handle,
		Node: conn.epoch.NodeName, ConnectedAt: conn.openedAt, Channels: conn.channels.Len(),
	}
	if in := conn.epoch.inboxes.Get(conn.address.Handle); in != nil && in.blockage.Cause != "" {
		into.BlockedBy, into.BlockCause = in.blockage.Error(), in.blockage.Cause
	}
	return !conn.failed && !conn.isGoing()
}

// Channels lists the channels of all clients.
func (m *Machine) Channels() view.Listing[view.Channel] {
	channels := new(sorted.Series[*channel])
	for e := range m.epochs.All() {
		sorted.AddMap(channels, &e.channels)
	}
	return listingOf(channels, (*channel).describe)
}

func (ch *channel) describe(into *view.Channel) bool {
	if ch.failed || ch.connection == nil {
		return false
	}
	*into = view.Channel{
		Meter:  view.Meter{ID: ch.address, Traffic: ch.counters.traffic(), Depth: view.Depth{Unacked: int64(ch.unacked.Len())}},
		Number: int(ch.number), Confirm: ch.mode == confirming, Transactional: ch.mode == transactional,
		Prefetch: int(ch.prefetch), GlobalPrefetch: int(ch.globalPrefetch), Consumers: ch.consumers.Len(),
	}
	return ch.connection.describe(&into.Connection)
}

// Consumers lists the consumers in some virtual hosts, those of each by queue.
func (m *Machine) Consumers(vhosts []string) view.Listing[view.Consumer] {
	return listingOf(gather(m, vhosts, func(all *sorted.Series[turn], v *vhost) {
		for q := range v.queues.All() {
			sorted.AddList(all, &q.consumers)
		}
	}), turn.describe)
}

// QueueConsumers lists the consumers of one queue.
func (m *Machine) QueueConsumers(vhost, queue string) view.Listing[view.Consumer] {
	turns := new(sorted.Series[turn])
	if q := m.findQueue(vhost, queue); q != nil {
		sorted.AddList(turns, &q.consumers)
	}
	return listingOf(turns, turn.describe)
}

func (t turn) describe(into *view.Consumer) bool {
	c, q := t.consumer, t.consumer.queue
	single := q.settings.SingleActiveConsumer
	*into = view.Consumer{
		VHost: q.vhost.name, Queue: q.name, Tag: c.tag, AutoAck: c.autoAck, Exclusive: c.exclusive,
		SingleActive: single, Active: !single || q.active == c,
		Prefetch: int(c.prefetch), Unacked: c.unacked, Arguments: c.args,
	}
	return !c.cancelled && c.channel.describe(&into.Channel)
}
