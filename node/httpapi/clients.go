package httpapi

import (
	"net/netip"

	"warren/fsm/view"
	"warren/node/apijson"
	"warren/node/definitions"
	"warren/node/manage"
)

type connectionName struct {
	Name     string `json:"name"`
	PeerHost string `json:"peer_host"`
	PeerPort uint16 `json:"peer_port"`
}

func splitAddress(address string) (host string, port uint16) {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil {
		return address, 0
	}
	return parsed.Addr().String(), parsed.Port()
}

func nameConnection(c *view.Connection) connectionName {
	host, port := splitAddress(c.Client.PeerAddr)
	return connectionName{c.Name(), host, port}
}

// client is what connections and channels both say about whose they are.
type client struct {
	Node  string `json:"node"`
	VHost string `json:"vhost"`
	User  string `json:"user"`
	State string `json:"state"`
}

func clientOf(c *view.Connection) client {
	return client{c.Node, c.Client.Vhost, c.Client.User, "running"}
}

type connection struct {
	connectionName
	client
	BlockedBy        string        `json:"blocked_by,omitempty"`
	Type             string        `json:"type"`
	Protocol         string        `json:"protocol"`
	Host             string        `json:"host"`
	Port             uint16        `json:"port"`
	TLS              bool          `json:"ssl"`
	Mechanism        string        `json:"auth_mechanism"`
	Heartbeat        uint32        `json:"timeout"`
	FrameMax         uint32        `json:"frame_max"`
	ChannelMax       uint32        `json:"channel_max"`
	Channels         int           `json:"channels"`
	ConnectedAt      int64         `json:"connected_at"`
	ClientProperties apijson.Table `json:"client_properties"`
	ProvidedName     string        `json:"user_provided_name,omitempty"`
}

func (r *request) describeConnection(c view.Connection) connection {
	d := connection{
		connectionName:   nameConnection(&c),
		client:           clientOf(&c),
		Type:             "network",
		Protocol:         "AMQP 0-9-1",
		TLS:              c.Client.Tls,
		Mechanism:        c.Client.Mechanism,
		Heartbeat:        c.Client.HeartbeatSeconds,
		FrameMax:         c.Client.FrameMax,
		ChannelMax:       c.Client.ChannelMax,
		Channels:         c.Channels,
		ConnectedAt:      c.ConnectedAt,
		ClientProperties: apijson.TableOf(c.Client.ClientProperties),
	}
	d.Host, d.Port = splitAddress(c.Client.LocalAddr)
	d.ProvidedName, _ = d.ClientProperties["connection_name"].(string)
	if d.BlockedBy = r.BlockedBy(&c); d.BlockedBy != "" {
		d.State = "blocked"
	} else if d.BlockedBy = r.service.AllBlocked(); d.BlockedBy != "" {
		d.State = "blocking"
	}
	return d
}

func listConnections(r *request) (any, error) { return paged(r, r.Connections, r.describeConnection) }

func getConnection(r *request) (any, error) {
	c, err := r.Connection(r.path("name"))
	if err != nil {
		return nil, err
	}
	return r.one(r.describeConnection(c), nil)
}

func closeConnection(r *request) (any, error) {
	c, err := r.Connection(r.path("name"))
	if err != nil {
		return nil, err
	}
	return done(r.CloseConnections(r.ctx(), r.http.Header.Get("X-Reason"), c))
}

func listUserConnections(r *request) (any, error) {
	connections, err := r.UserConnections(r.path("user"))
	return listed(r, definitions.Each(connections, r.describeConnection), err)
}

func closeUserConnections(r *request) (any, error) {
	connections, err := r.UserConnections(r.path("user"))
	if err != nil {
		return nil, err
	}
	return done(r.CloseConnections(r.ctx(), r.http.Header.Get("X-Reason"), connections...))
}

type channel struct {
	Name   string `json:"name"`
	Number int    `json:"number"`
	client
	Connection      connectionName `json:"connection_details"`
	Confirm         bool           `json:"confirm"`
	Transactional   bool           `json:"transactional"`
	Prefetch        int            `json:"prefetch_count"`
	GlobalPrefetch  int            `json:"global_prefetch_count"`
	Unacked         int64          `json:"messages_unacknowledged"`
	Stats           map[string]any `json:"message_stats,omitempty"`
	Consumers       int            `json:"consumer_count"`
	ConsumerDetails []consumer     `json:"consumer_details,omitzero"`
}

func (r *request) describeChannel(c manage.Channel) channel {
	return channel{
		Name:           c.Name(),
		Number:         c.Number,
		client:         clientOf(&c.Connection),
		Connection:     nameConnection(&c.Connection),
		Confirm:        c.Confirm,
		Transactional:  c.Transactional,
		Prefetch:       c.Prefetch,
		GlobalPrefetch: c.GlobalPrefetch,
		Unacked:        c.Unacked,
		Stats:          r.messageStats(&c.Meter, c.Rates, channelCounters),
		Consumers:      c.Consumers,
	}
}

func listChannels(r *request) (any, error) { return paged(r, r.Channels, r.describeChannel) }

func listConnectionChannels(r *request) (any, error) {
	channels, err := r.ConnectionChannels(r.path("name"))
	return listed(r, definitions.Each(channels, r.describeChannel), err)
}

func getChannel(r *request) (any, error) {
	c, err := r.Channel(r.path("name"))
	if err != nil {
		return nil, err
	}
	d := r.describeChannel(c)
	d.ConsumerDetails = definitions.Each(r.ChannelConsumers(c), describeConsumer)
	return r.one(d, nil)
}

type consumer struct {
	Tag   string `json:"consumer_tag"`
	Queue struct {
		Name  string `json:"name"`
		VHost string `json:"vhost"`
	} `json:"queue"`
	Channel     consumerChannel `json:"channel_details"`
	AckRequired bool            `json:"ack_required"`
	Exclusive   bool            `json:"exclusive"`
	Active      bool            `json:"active"`
	Activity    string          `json:"activity_status"`
	Prefetch    int             `json:"prefetch_count"`
	Unacked     int             `json:"messages_unacknowledged"`
	Arguments   apijson.Table   `json:"arguments"`
}

type consumerChannel struct {
	Name       string `json:"name"`
	Number     int    `json:"number"`
	Connection string `json:"connection_name"`
	Node       string `json:"node"`
	User       string `json:"user"`
	PeerHost   string `json:"peer_host"`
	PeerPort   uint16 `json:"peer_port"`
}

func describeConsumer(c view.Consumer) consumer {
	owner := &c.Channel.Connection
	peer := nameConnection(owner)
	d := consumer{
		Tag:         c.Tag,
		Channel:     consumerChannel{c.Channel.Name(), c.Channel.Number, peer.Name, owner.Node, owner.Client.User, peer.PeerHost, peer.PeerPort},
		AckRequired: !c.AutoAck,
		Exclusive:   c.Exclusive,
		Active:      c.Active,
		Activity:    c.Activity(),
		Prefetch:    c.Prefetch,
		Unacked:     c.Unacked,
		Arguments:   apijson.Table(c.Arguments),
	}
	d.Queue.Name, d.Queue.VHost = c.Queue, c.VHost
	return d
}

func listConsumers(r *request) (any, error) {
	consumers, err := r.Consumers(r.vhost())
	return listedRows(r, manage.Convert(consumers, func(c *view.Consumer) consumer { return describeConsumer(*c) }), err)
}
