package ui

import (
	"net"
	"net/url"
	"strconv"

	"warren/cluster"
	"warren/fsm"
	"warren/node/manage"
	"warren/node/ui/chart"
)

// overviewRows is the length of each list of troubles.
const overviewRows = 6

type overview struct {
	manage.Overview
	Charts         []chart.Chart
	Nodes          []nodeRow
	Attention      []attentionRow
	AttentionTotal int
	Lost           []fsm.Unroutable
	ConnectURL     string // Set while there are no queues.
}

type nodeRow struct {
	manage.Node
	Trouble string
}

type attentionRow struct {
	manage.Attention
	Reason string
}

var concerns = map[manage.Concern]string{
	manage.Parked: "Parked", manage.Stuck: "Dead letters wait", manage.Growing: "Growing", manage.NoConsumer: "No consumer",
}

func overviewPage(r *request) (*page, error) {
	o := overview{Overview: r.actor.Overview(), Lost: r.actor.Unroutable(overviewRows)}
	o.Charts = r.trafficCharts(o.Meter, o.Rates)
	queues, total := r.actor.Attention(overviewRows)
	for _, q := range queues {
		o.Attention = append(o.Attention, attentionRow{q, concerns[q.Concern]})
	}
	o.AttentionTotal = total
	if r.actor.IsMonitor() {
		nodes, err := r.actor.Nodes(r.Context())
		if err != nil {
			return nil, err
		}
		for _, n := range nodes {
			o.Nodes = append(o.Nodes, nodeRow{n, troubleOf(n)})
		}
	}
	if o.Queues == 0 {
		o.ConnectURL = r.connectURL()
	}
	return &page{template: "overview", Section: "Overview", Title: "Overview", Data: o, Stats: []stat{
		{Label: "Messages", Value: count(o.Messages()), URL: "/queues?sort=messages_ready&order=descending"},
		{Label: "Queues", Value: count(o.Queues), URL: "/queues"},
		{Label: "Exchanges", Value: count(o.Exchanges), URL: "/exchanges"},
		{Label: "Connections", Value: count(o.Connections), URL: "/connections"},
		{Label: "Channels", Value: count(o.Channels), URL: "/channels"},
		{Label: "Consumers", Value: count(o.Consumers), URL: "/consumers"},
	}}, nil
}

// NodesInTrouble counts the nodes that are not simply running.
func (o overview) NodesInTrouble() (n int) {
	for _, node := range o.Nodes {
		if node.Trouble != "" {
			n++
		}
	}
	return n
}

func troubleOf(n manage.Node) string {
	switch {
	case n.Report == nil && n.Health == cluster.Dead:
		return "Down"
	case n.Report == nil:
		return "Not answering"
	case n.Report.Stopping:
		return "Stopping"
	case !n.Report.Ready:
		return "Not ready"
	case n.Report.MemoryAlarm:
		return "Memory alarm"
	case n.Report.DiskAlarm:
		return "Disk alarm"
	}
	return ""
}

// connectURL returns an AMQP URL of this node, by the host name that the browser used.
func (r *request) connectURL() string {
	u := url.URL{Scheme: "amqp", User: url.UserPassword(r.actor.Name(), "PASSWORD"), Host: r.Host}
	host, port := u.Hostname(), 0
	for _, l := range r.service.Report().Listeners {
		if l.Protocol == "amqp" {
			u.Scheme, port = "amqp", l.Port
		} else if l.Protocol == "amqp/ssl" && port == 0 {
			u.Scheme, port = "amqps", l.Port
		}
	}
	u.Host = net.JoinHostPort(host, strconv.Itoa(port))
	if vhosts := r.actor.VHostNames(); len(vhosts) > 0 {
		return u.String() + "/" + url.PathEscape(vhosts[0])
	}
	return u.String()
}
