//go:build linux

package greedy_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"warren/test/harness"
)

type object = map[string]any

const (
	delayer = "later" // It routes to amq.direct, and the key "wide" to amq.fanout too.
	width   = 500     // Of amq.fanout.
)

// kinds are the queues that clients share. Each is bound to amq.direct by its name.
var kinds = map[string]object{
	"plain":     {},
	"quorum":    {"x-queue-type": "quorum", "x-delivery-limit": 2},
	"priority":  {"x-max-priority": 255},
	"unique":    {"x-message-deduplication": true, "x-cache-ttl": 3_600_000, "x-max-length": 1000},
	"retrying":  {"x-delayed-retry-min": 500, "x-delivery-limit": 5, "x-dead-letter-exchange": "amq.fanout"},
	"expiring":  {"x-message-ttl": 1500, "x-dead-letter-exchange": "amq.fanout"},
	"short":     {"x-max-length": 10, "x-dead-letter-exchange": "amq.fanout"},
	"rejecting": {"x-dead-letter-exchange": "amq.direct", "x-dead-letter-routing-key": "resting"},
	"resting":   {"x-message-ttl": 200, "x-dead-letter-exchange": "amq.direct", "x-dead-letter-routing-key": "rejecting"},
	"refusing":  {"x-max-length": 100, "x-overflow": "reject-publish"},
}

var sharedQueues = append(slices.Sorted(maps.Keys(kinds)), "copy0", "copy1")

func queue(name string, arguments object) object {
	return object{"name": name, "durable": true, "auto_delete": false, "arguments": arguments}
}

func binding(source, kind, destination, key string) object {
	return object{"source": source, "destination_type": kind, "destination": destination, "routing_key": key, "arguments": object{}}
}

func encode(v any) string {
	text, _ := json.Marshal(v) // It holds only maps, lists, strings and numbers.
	return string(text)
}

// furnish makes a virtual host with what the clients share.
func furnish(node *harness.Node, vhost string) error {
	var queues []object
	bindings := []object{binding(delayer, "exchange", "amq.direct", "#"), binding(delayer, "exchange", "amq.fanout", "wide")}
	for name, arguments := range kinds {
		queues, bindings = append(queues, queue(name, arguments)), append(bindings, binding("amq.direct", "queue", name, name))
	}
	for i := range width {
		name := fmt.Sprint("copy", i)
		queues, bindings = append(queues, queue(name, object{})), append(bindings, binding("amq.fanout", "queue", name, ""))
	}
	exchanges := []object{{"name": delayer, "type": "x-delayed-message", "durable": true, "arguments": object{"x-delayed-type": "topic"}}}
	for _, r := range [][3]string{
		{"PUT", "/api/vhosts/" + vhost, "{}"},
		{"PUT", "/api/permissions/" + vhost + "/guest", `{"configure":".*","write":".*","read":".*"}`},
		{"POST", "/api/definitions/" + vhost, encode(object{"queues": queues, "exchanges": exchanges, "bindings": bindings})},
	} {
		if status, reply, err := node.Request(r[0], r[1], r[2]); err != nil || status >= http.StatusBadRequest {
			return fmt.Errorf("%s: %d %s %w", r[1], status, reply, err)
		}
	}
	return nil
}
