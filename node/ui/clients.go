package ui

import (
	"cmp"
	"fmt"
	"slices"

	"warren/fsm/view"
	"warren/node/apijson"
	"warren/node/manage"
	"warren/node/paging"
	"warren/node/ui/chart"
	"warren/node/ui/form"
)

var (
	allConnections = link{Label: "Connections", URL: "/connections"}
	clientTabs     = []link{allConnections, {Label: "Channels", URL: "/channels"}, {Label: "Consumers", URL: "/consumers"}}
)

func clientsPage(template, title string, data any) *page {
	return &page{template: template, Section: "Connections", Title: title, Tabs: clientTabs, Data: data}
}

func connectionsPage(r *request) (*page, error) {
	connections, err := listOf(r, "connection", searching(r.actor.Connections, clientText))
	return clientsPage("connections", "Connections", connections), err
}

func channelsPage(r *request) (*page, error) {
	channels, err := listOf(r, "channel", searching(r.actor.Channels, func(ch *manage.Channel) string { return clientText(&ch.Connection) }))
	return clientsPage("channels", "Channels", channels), err
}

var consumerColumns = paging.Columns[view.Consumer]{
	"name":     func(c *view.Consumer) paging.Key { return paging.Text(c.Queue + " " + c.Tag) },
	"unacked":  func(c *view.Consumer) paging.Key { return paging.Number(c.Unacked) },
	"prefetch": func(c *view.Consumer) paging.Key { return paging.Number(c.Prefetch) },
}

func consumersPage(r *request) (*page, error) {
	consumers, err := listOf(r, "consumer", func(vhost string, q paging.Query) (manage.Selection[view.Consumer], error) {
		all, err := r.actor.Consumers(vhost)
		if err != nil {
			return manage.Selection[view.Consumer]{}, err
		}
		return all.Select(q, consumerColumns)
	})
	return clientsPage("consumers", "Consumers", consumers), err
}

// busiest returns the consumers that hold the most messages. If all fit, they keep their order,
// so that rows do not jump about.
func busiest(consumers []view.Consumer) []view.Consumer {
	if len(consumers) <= maxConsumerRows {
		return consumers
	}
	slices.SortStableFunc(consumers, func(a, b view.Consumer) int { return b.Unacked - a.Unacked })
	return consumers[:maxConsumerRows]
}

// clientName returns what a client calls itself, or else its library.
func clientName(c view.Connection) string {
	properties := apijson.TableOf(c.Client.ClientProperties)
	name, _ := properties["connection_name"].(string)
	product, _ := properties["product"].(string)
	return clip(cmp.Or(name, product), 80)
}

func clientText(c *view.Connection) string {
	return c.Client.PeerAddr + " " + c.Client.User + " " + clientName(*c)
}

func connectionLink(c view.Connection) link {
	return link{Label: c.Client.PeerAddr, URL: named("/connection", c.Name())}
}

type connectionView struct {
	view.Connection
	Blockage    string
	ChannelRows list[manage.Channel]
	Properties  []entry
}

// connection returns the connection that the address names, its channels, and their total.
func (r *request) connection() (c view.Connection, channels []manage.Channel, total view.Meter, err error) {
	if c, err = r.actor.Connection(r.query.Get("name")); err == nil {
		channels, err = r.actor.ConnectionChannels(c.Name())
	}
	for _, ch := range channels {
		total.Add(&ch.Meter)
	}
	return c, channels, total, err
}

func connectionPage(r *request) (*page, error) {
	c, channels, total, err := r.connection()
	if err != nil {
		return nil, err
	}
	v := connectionView{Connection: c, Blockage: r.actor.BlockedBy(&c), Properties: entries(apijson.TableOf(c.Client.ClientProperties))}
	v.ChannelRows, err = listOfAll(r, "channel", channels, func(ch *manage.Channel) string { return ch.Name() })
	p := &page{
		template: "connection", Section: "Connections", Title: c.Client.PeerAddr, Parent: allConnections, Data: v,
		Badges: badges(clientName(c), "vhost "+c.Client.Vhost, "user "+c.Client.User, when(c.Client.Tls, "TLS")),
		Stats: []stat{
			{Label: "Channels", Value: count(c.Channels)},
			{Label: "Unacked", Value: count(total.Unacked)},
			{Label: "Connected for", Value: since(c.ConnectedAt)},
		},
	}
	p.offer(r.actor.IsAdministrator() || c.Client.User == r.actor.Name(), link{"Close", named("/connection/close", c.Name()), "danger"})
	return p, err
}

func closeConnection(r *request) (*dialog, error) {
	c, _, total, err := r.connection()
	if err != nil {
		return nil, err
	}
	reason := &form.Field{Name: "reason", Label: "Reason", Help: "The client is told this."}
	d := confirmation("Connections", connectionLink(c), "Close this connection?", "Close connection", fmt.Sprintf(
		"It holds %s, which will be requeued. Its exclusive queues are deleted. Most clients reconnect by themselves.",
		plural(total.Unacked, "unacknowledged message"))).ask(reason)
	d.act = func() (notice, string, error) {
		return done("Closed the connection from %s.", c.Client.PeerAddr), allConnections.URL, r.actor.CloseConnections(r.Context(), reason.Value, c)
	}
	return d, nil
}

type channelView struct {
	Chart     chart.Chart
	Consumers []view.Consumer
}

func channelPage(r *request) (*page, error) {
	ch, err := r.actor.Channel(r.query.Get("name"))
	if err != nil {
		return nil, err
	}
	return &page{
		template: "channel", Section: "Connections", Title: fmt.Sprint("Channel ", ch.Number), Parent: connectionLink(ch.Connection),
		Badges: badges(clientName(ch.Connection), "node "+ch.Connection.Node, when(ch.Confirm, "confirms"), when(ch.Transactional, "transactions")),
		Stats: []stat{
			{Label: "Unacked", Value: count(ch.Unacked)},
			{Label: "Prefetch", Value: cmp.Or(when(ch.Prefetch == 0, "No limit"), count(ch.Prefetch))},
			{Label: "Consumers", Value: count(ch.Consumers)},
		},
		Data: channelView{
			rateChart(r.service.History(ch.Meter), ch.Rates, published, delivered, acked),
			busiest(r.actor.ChannelConsumers(ch)),
		},
	}, nil
}
