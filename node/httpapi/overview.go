package httpapi

import (
	"slices"

	"warren/fsm"
	"warren/fsm/refusal"
	"warren/node/definitions"
	"warren/node/manage"
	"warren/node/version"
)

type listener struct {
	Node     string `json:"node"`
	Protocol string `json:"protocol"`
	IP       string `json:"ip_address"`
	Port     int    `json:"port"`
	TLS      bool   `json:"tls"`
}

func listenersOf(nodes []manage.Node) []listener {
	listeners := []listener{}
	for _, n := range nodes {
		if n.Report == nil {
			continue
		}
		for _, l := range n.Report.Listeners {
			listeners = append(listeners, listener{n.Name, l.Protocol, l.IP, l.Port, l.Protocol == "amqp/ssl" || l.Protocol == "https"})
		}
	}
	return listeners
}

func exchangeTypes() []map[string]any {
	return definitions.Each(definitions.ExchangeTypes, func(name string) map[string]any {
		return map[string]any{"name": name, "description": name + " exchange", "enabled": true}
	})
}

type blockage struct {
	Cause       string `json:"cause"`
	Reason      string `json:"reason"`
	Connections int    `json:"connections"`
	VHost       string `json:"vhost,omitempty"`
	Kind        string `json:"kind,omitempty"`
	Name        string `json:"name,omitempty"`
}

func describeBlockage(b fsm.Blocked) blockage {
	return blockage{b.Cause, b.Error(), b.Connections, b.Holder.VHost, b.Holder.Kind, b.Holder.Name}
}

func getOverview(r *request) (any, error) {
	o, format := r.Overview(), r.service.Format()
	nodes, _ := r.Nodes(r.ctx()) // Only a monitor is told of listeners.
	stats := r.messageStats(&o.Meter, o.Rates, channelCounters)
	if stats == nil {
		stats = map[string]any{}
	}
	return r.one(map[string]any{
		"product_name":       "Warren",
		"product_version":    version.Version,
		"rabbitmq_version":   version.RabbitMQ,
		"management_version": version.RabbitMQ,
		// Strict clients need these to be strings.
		"erlang_version":      "",
		"erlang_full_version": "",

		"cluster_name":                  o.ClusterName,
		"cluster_tags":                  map[string]any{},
		"node":                          r.service.NodeName(),
		"node_tags":                     map[string]any{},
		"rates_mode":                    "basic",
		"disable_stats":                 false,
		"enable_queue_totals":           false,
		"is_op_policy_updating_enabled": true,
		"statistics_db_event_queue":     0,
		"default_queue_type":            "classic",
		"exchange_types":                exchangeTypes(),
		"listeners":                     listenersOf(nodes),
		"contexts":                      []any{},

		"format_version":      format.Version,
		"format_held_back_by": format.HeldBackBy,

		"all_publishers_blocked_by": r.service.AllBlocked(),
		"blockages":                 definitions.Each(r.Blockages(), describeBlockage),

		"message_stats": stats,
		"queue_totals":  r.lengths(&o.Meter, o.Rates),
		"object_totals": map[string]int{
			"queues": o.Queues, "exchanges": o.Exchanges,
			"connections": o.Connections, "channels": o.Channels, "consumers": o.Consumers,
		},
	}, nil)
}

func getClusterName(r *request) (any, error) { return map[string]string{"name": r.ClusterName()}, nil }

func putClusterName(r *request) (any, error) {
	var body struct {
		Name string `json:"name"`
	}
	if err := r.decode(&body, "name"); err != nil {
		return nil, err
	}
	return done(r.SetClusterName(r.ctx(), body.Name))
}

type featureFlag struct{ name, description string }

// featureFlags are those of RabbitMQ that tools look for. None can be turned off.
var featureFlags = []featureFlag{
	{"detailed_queues_endpoint", "GET /api/queues/detailed"},
	{"implicit_default_bindings", "Every queue is bound to the default exchange"},
	{"quorum_queue", "Queues of type quorum"},
	{"stream_queue", "Warren has no streams; NServiceBus reads this flag as a mark of RabbitMQ 3.9 or later"},
	{"user_limits", "Limits on a user's connections and channels"},
	{"virtual_host_metadata", "Descriptions and tags of virtual hosts"},
}

func listFeatureFlags(r *request) (any, error) {
	return listed(r, definitions.Each(featureFlags, func(f featureFlag) map[string]string {
		return map[string]string{
			"name": f.name, "desc": f.description, "doc_url": "", "state": "enabled", "stability": "required", "provided_by": "warren",
		}
	}), nil)
}

func enableFeatureFlag(r *request) (any, error) {
	if !slices.ContainsFunc(featureFlags, func(f featureFlag) bool { return f.name == r.path("name") }) {
		return nil, refusal.Field("name", "Warren has no feature flag '%s'", r.path("name"))
	}
	return done(nil)
}

func listNothing(*request) (any, error) { return []any{}, nil }
