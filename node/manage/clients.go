package manage

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"warren/fsm"
	"warren/fsm/refusal"
	"warren/fsm/view"
	"warren/node/paging"
	"warren/node/rates"
	"warren/proto/adminpb"
)

// maySeeClient holds for a user's own connections, and for all if the user is a monitor.
func (a *Actor) maySeeClient(c *view.Connection, vhost string) bool {
	return (vhost == "" || c.Client.Vhost == vhost) && (c.Client.User == a.name || a.IsMonitor())
}

func (a *Actor) connections(vhost string) Rows[view.Connection] {
	return list(a.service, (*fsm.Machine).Connections).Where(func(c *view.Connection) bool { return a.maySeeClient(c, vhost) })
}

func (a *Actor) channels(vhost string) Rows[view.Channel] {
	return list(a.service, (*fsm.Machine).Channels).Where(func(c *view.Channel) bool { return a.maySeeClient(&c.Connection, vhost) })
}

// seeClients refuses a virtual host, if one is named, whose clients the user may not list.
func (a *Actor) seeClients(vhost string) error {
	if vhost == "" {
		return nil
	}
	if a.IsMonitor() {
		return a.needVHost(vhost)
	}
	return a.see(vhost)
}

// withClient adds the columns that connections and channels share.
func withClient[T any](connection func(*T) *view.Connection, columns paging.Columns[T]) paging.Columns[T] {
	columns["vhost"] = func(item *T) paging.Key { return paging.Text(connection(item).Client.Vhost) }
	columns["user"] = func(item *T) paging.Key { return paging.Text(connection(item).Client.User) }
	columns["node"] = func(item *T) paging.Key { return paging.Text(connection(item).Node) }
	return columns
}

// Connections lists the connections of all nodes, by name unless q sorts them.
func (a *Actor) Connections(vhost string, q paging.Query) (Selection[view.Connection], error) {
	if err := a.seeClients(vhost); err != nil {
		return Selection[view.Connection]{}, err
	}
	q.Sort = cmp.Or(q.Sort, "name")
	columns := withClient(func(c *view.Connection) *view.Connection { return c }, paging.Columns[view.Connection]{
		"name":         func(c *view.Connection) paging.Key { return paging.Text(c.Name()) },
		"peer_host":    func(c *view.Connection) paging.Key { return paging.Text(c.Client.PeerAddr) },
		"channels":     func(c *view.Connection) paging.Key { return paging.Number(c.Channels) },
		"connected_at": func(c *view.Connection) paging.Key { return paging.Number(c.ConnectedAt) },
		"ssl":          func(c *view.Connection) paging.Key { return paging.Flag(c.Client.Tls) },
	})
	return pageOf(a.connections(vhost), q, columns, func(c *view.Connection) view.Connection { return *c })
}

var errNotOwner = refusal.Deny("User not authorised to access object")

// Connection returns one connection.
func (a *Actor) Connection(name string) (view.Connection, error) {
	peer, local, _ := strings.Cut(name, " -> ")
	for _, c := range list(a.service, (*fsm.Machine).Connections).All() {
		if c.Client.PeerAddr != peer || c.Client.LocalAddr != local {
			continue
		}
		if !a.maySeeClient(c, "") {
			return view.Connection{}, errNotOwner
		}
		return *c, nil
	}
	return view.Connection{}, refusal.Missing("no connection '%s'", name)
}

// UserConnections lists the connections of one user.
func (a *Actor) UserConnections(user string) ([]view.Connection, error) {
	if user != a.name && !a.IsMonitor() {
		return nil, errNotOwner
	}
	connections := a.connections("").Where(func(c *view.Connection) bool { return c.Client.User == user })
	return connections.collect(connections.count), nil
}

// closesPerRequest keeps an entry short, since the machine does all of a request at once.
const closesPerRequest = 1000

// CloseConnections closes connections, on whatever node they are, with a reason that their
// clients see. Only an administrator may close another user's.
func (a *Actor) CloseConnections(ctx context.Context, reason string, connections ...view.Connection) error {
	if !a.IsAdministrator() && slices.ContainsFunc(connections, func(c view.Connection) bool { return c.Client.User != a.name }) {
		return errNotOwner
	}
	reason = strings.ToValidUTF8(cmp.Or(reason, "Closed via management plugin"), "?")
	for some := range slices.Chunk(connections, closesPerRequest) {
		closing := &adminpb.CloseConnections{Reason: reason}
		for _, c := range some {
			closing.Connections = append(closing.Connections, &adminpb.CloseConnections_Address{Epoch: uint64(c.Epoch), Handle: uint64(c.Handle)})
		}
		if _, err := a.service.admin(ctx, &adminpb.Command{Kind: &adminpb.Command_CloseConnections{CloseConnections: closing}}); err != nil {
			return err
		}
	}
	return nil
}

// Channel is a channel and its rates.
type Channel struct {
	view.Channel
	Rates rates.Rates
}

func (s *Service) withChannelRates(c *view.Channel) Channel {
	return Channel{*c, s.recorder.Rates(c.ID)}
}

// Channels lists the channels of all nodes, by name unless q sorts them.
func (a *Actor) Channels(vhost string, q paging.Query) (Selection[Channel], error) {
	if err := a.seeClients(vhost); err != nil {
		return Selection[Channel]{}, err
	}
	q.Sort = cmp.Or(q.Sort, "name")
	columns := withClient(func(c *view.Channel) *view.Connection { return &c.Connection }, paging.Columns[view.Channel]{
		"name":           func(c *view.Channel) paging.Key { return paging.Text(c.Name()) },
		"number":         func(c *view.Channel) paging.Key { return paging.Number(c.Number) },
		"consumer_count": func(c *view.Channel) paging.Key { return paging.Number(c.Consumers) },
		"prefetch_count": func(c *view.Channel) paging.Key { return paging.Number(c.Prefetch) },
	})
	columns = withMeter(a.service, func(c *view.Channel) *view.Meter { return &c.Meter }, columns)
	return pageOf(a.channels(vhost), q, columns, a.service.withChannelRates)
}

// ConnectionChannels lists the channels of one connection, by number.
func (a *Actor) ConnectionChannels(name string) ([]Channel, error) {
	connection, err := a.Connection(name)
	if err != nil {
		return nil, err
	}
	channels := []Channel{}
	for _, c := range a.channels("").All() {
		if c.Connection.Client == connection.Client {
			a.Reserve(collectedCost)
			channels = append(channels, a.service.withChannelRates(c))
		}
	}
	slices.SortFunc(channels, func(x, y Channel) int { return x.Number - y.Number })
	return channels, nil
}

// Channel returns one channel.
func (a *Actor) Channel(name string) (Channel, error) {
	connection, _, _ := strings.Cut(name, " (")
	channels, err := a.ConnectionChannels(connection)
	for _, c := range channels {
		if c.Name() == name {
			return c, nil
		}
	}
	return Channel{}, cmp.Or(err, refusal.Missing("no channel '%s'", name))
}

// Consumers lists consumers, by virtual host and queue.
func (a *Actor) Consumers(vhost string) (Rows[view.Consumer], error) {
	vhosts, err := a.scope(vhost)
	if err != nil {
		return Rows[view.Consumer]{}, err
	}
	return list(a.service, func(m *fsm.Machine) view.Listing[view.Consumer] { return m.Consumers(vhosts) }), nil
}

// QueueConsumers lists the consumers of a queue that the actor has returned, as far as memory allows.
func (a *Actor) QueueConsumers(q Queue) []view.Consumer {
	return list(a.service, func(m *fsm.Machine) view.Listing[view.Consumer] { return m.QueueConsumers(q.VHost, q.Name) }).some()
}

// ChannelConsumers lists the consumers of a channel that the actor has returned, as far as memory allows.
func (a *Actor) ChannelConsumers(c Channel) []view.Consumer {
	vhosts := []string{c.Connection.Client.Vhost}
	return list(a.service, func(m *fsm.Machine) view.Listing[view.Consumer] { return m.Consumers(vhosts) }).
		Where(func(consumer *view.Consumer) bool { return consumer.Channel.ID == c.ID }).some()
}
