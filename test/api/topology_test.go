package api_test

import (
	"net/url"
	"path"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestQueues(t *testing.T) {
	c := start(t)
	const declaration = `{"durable":true,"auto_delete":false,"arguments":{"x-max-length":5,"x-message-ttl":5000000000}}`
	c.want("PUT queues/$v/q", declaration, 201, "")
	c.want("PUT queues/$v/q/", declaration, 204, "")
	c.get("queues/$v/q", `{"name":"q","vhost":"$v","type":"classic","durable":true,"auto_delete":false,"exclusive":false,
		"arguments":{"x-max-length":5,"x-message-ttl":5000000000},"effective_policy_definition":{},
		"state":"running","node":"*","messages":0,"consumers":0,"consumer_details":[],"policy":null}`)
	c.want("PUT queues/$v/q", `{"durable":false}`, 400, `{"error":"bad_request","reason":"~inequivalent arg 'durable' for queue 'q'"}`)
	c.want("PUT queues/$v/lenient", `{"durable":"true","arguments":[]}`, 201, "")
	c.want("PUT queues/$v/bad", `{"durable":"x"}`, 400, "")
	c.want("PUT queues/$v/bad", `{x`, 400, "")
	c.want("PUT queues/$v/bad", `{"durable":true,"arguments":{"x-max-length":"many"}}`, 400, `{"reason":"~x-max-length"}`)
	c.want("PUT queues/$v/amq.mine", `{}`, 401, "")
	c.want("PUT queues/nowhere/q", `{}`, 404, "")
	c.want("GET queues/$v/bad", "", 404, `{"error":"Object Not Found"}`)
	c.want("GET queues/nowhere", "", 404, "")
	c.want("PATCH queues/$v/q", "", 405, "")
	c.want("GET nothing", "", 404, "")

	c.publish("q", "a", "bc")
	c.get("queues/$v/q", `{"messages":2,"messages_ready":2,"messages_unacknowledged":0,"message_bytes":3}`)
	c.want("DELETE queues/$v/q?if-empty=true", "", 400, `{"reason":"queue 'q' in vhost '$v' not empty"}`)
	c.want("DELETE queues/$v/q/contents", "", 204, "")
	c.want("DELETE queues/$v/q?if-empty=true", "", 204, "")
	c.want("DELETE queues/$v/q", "", 404, "")
	c.want("DELETE queues/$v/q/contents", "", 404, "")
}

func TestAwkwardNames(t *testing.T) {
	c := start(t)
	for _, name := range []string{"/", "a/b", "100%", "a b", "a+b", "队列", "<b>&", "?#"} {
		c.declare(name)
		c.get("queues/$v/"+url.PathEscape(name), `{"name":"`+name+`"}`)
	}
	c.get("exchanges/%2F/amq.direct", `{"vhost":"/"}`)

	warrenOnly(t)
	c.declare("..", "x y")
	c.get("queues/$v/..", `{"name":".."}`)
	c.get("queues/$v/x+y", `{"name":"x y"}`) // As KEDA asks.
	c.want("DELETE queues/$v/x+y", "", 404, "")
	c.want("POST exchanges/$v//publish", publishing("..", "m"), 200, `{"routed":true}`)
	long := strings.Repeat("n", 256)
	for _, request := range []string{"queues/$v/" + long, "queues/$v/a%0Ab", "exchanges/$v/" + long, "vhosts/" + long, "vhosts/%FF"} {
		c.want("PUT "+request, "", 400, `{"reason":"~name"}`)
	}
	c.want("POST bindings/$v/e/amq.direct/q/..", `{"routing_key":"`+long+`"}`, 400, `{"reason":"~routing_key"}`)
	c.want("PUT queues/$v/q", `{"arguments":{"`+long+`":1}}`, 400, `{"reason":"~longer than 255"}`)
	c.want("PUT queues/$v/q", strings.Repeat(" ", 1<<20+1), 413, `{"reason":"~limit"}`)
}

func TestDefaultQueueType(t *testing.T) {
	c := start(t)
	c.want("PUT vhosts/$v", `{"default_queue_type":"quorum","description":"later","tags":"a, b"}`, 204, "")
	c.get("vhosts/$v", `{"name":"$v","description":"later","tags":["a","b"],"default_queue_type":"quorum","metadata":{"description":"later"}}`)
	c.declare("q")
	c.get("queues/$v/q", `{"type":"quorum","delivery_limit":20}`)

	warrenOnly(t) // RabbitMQ takes any type, and without one goes back to classic.
	c.want("PUT vhosts/$v", `{"default_queue_type":"other"}`, 400, "")
	c.want("PUT vhosts/$v", `{"description":"again"}`, 204, "")
	c.get("vhosts/$v", `{"default_queue_type":"quorum"}`)
}

func TestExchanges(t *testing.T) {
	c := start(t)
	const declaration = `{"type":"topic","durable":true,"internal":false,"arguments":{"alternate-exchange":"amq.fanout"}}`
	c.want("PUT exchanges/$v/x", declaration, 201, "")
	c.want("PUT exchanges/$v/x", declaration, 204, "")
	c.get("exchanges/$v/x", declaration)
	c.get("exchanges/$v/amq.default", `{"name":"","type":"direct"}`)
	c.get("exchanges/$v?columns=name", `[{"name":"","type":null},{"name":"amq.direct"},{"name":"amq.fanout"},{"name":"amq.headers"},
		{"name":"amq.match"},{"name":"amq.rabbitmq.trace"},{"name":"amq.topic"},{"name":"x"}]`)
	c.want("PUT exchanges/$v/x", `{"type":"direct","durable":true}`, 400, `{"reason":"~inequivalent arg 'type'"}`)
	c.want("PUT exchanges/$v/y", `{"type":"odd"}`, 400, `{"reason":"~exchange type 'odd'"}`)
	c.want("DELETE exchanges/$v/amq.direct", "", 401, "")
	c.want("DELETE exchanges/$v/x", "", 204, "")
	c.want("DELETE exchanges/$v/x", "", 404, "")
}

func TestBindings(t *testing.T) {
	c := start(t)
	c.declare("q")
	const between = "bindings/$v/e/amq.headers/q/q"
	for body, key := range map[string]string{
		`{"routing_key":""}`:                         "~",
		`{"routing_key":"a.#~ b/_-*"}`:               "a.%23%7E+b%2F_-%2A",
		`{"routing_key":"k","arguments":{"kind":7}}`: "",
	} {
		// Terraform takes a binding's ID from the Location header.
		located, err := url.QueryUnescape(path.Base(c.want("POST "+between, body, 201, "").header.Get("Location")))
		c.check(err)
		if key != "" && located != key {
			t.Errorf("%s is located at %q, want %q", body, located, key)
		}
		c.get(between, `[{"properties_key":"`+located+`","source":"amq.headers","destination":"q","destination_type":"queue"}]`)
		c.get(between+"/"+url.PathEscape(located), body)
		c.want("DELETE "+between+"/"+url.PathEscape(located), "", 204, "")
		c.want("DELETE "+between+"/"+url.PathEscape(located), "", 404, "")
	}

	c.want("POST bindings/$v/e/amq.direct/e/amq.fanout", `{"routing_key":"k"}`, 201, "")
	c.want("POST bindings/$v/e/amq.fanout/q/q", `{}`, 201, "")
	c.get("exchanges/$v/amq.direct/bindings/source", `[{"destination":"amq.fanout","destination_type":"exchange"}]`)
	c.get("exchanges/$v/amq.fanout/bindings/destination", `[{"source":"amq.direct","routing_key":"k"}]`)
	c.get("queues/$v/q/bindings", `[{"source":"","routing_key":"q"},{"source":"amq.fanout"}]`)
	c.get("bindings/$v?sort=source&sort_reverse=true", `[{"source":"amq.fanout"},{"source":"amq.direct"},{"source":""}]`)
	c.want("POST exchanges/$v/amq.direct/publish", publishing("k", "m"), 200, `{"routed":true}`)
	c.want("POST bindings/$v/e/none/q/q", `{}`, 404, `{"reason":"no exchange 'none' in vhost '$v'"}`)
	c.want("POST bindings/$v/e/amq.direct/q/none", `{}`, 404, "")
	c.want("POST bindings/$v/e/amq.default/q/q", `{}`, 401, "")
}

func TestABindingMadeOverAMQPCanBeDeleted(t *testing.T) {
	c := start(t)
	c.declare("q")
	_, ch := c.dial()
	c.check(ch.QueueBind("q", "", "amq.headers", false, amqp.Table{"n": int16(7), "f": float32(1.5)}))
	var bindings []struct {
		Key string `json:"properties_key"`
	}
	c.decode(c.get("bindings/$v/e/amq.headers/q/q", `[{"arguments":{"n":7,"f":1.5}}]`), &bindings)
	c.want("DELETE bindings/$v/e/amq.headers/q/q/"+url.PathEscape(bindings[0].Key), "", 204, "")
	c.get("bindings/$v/e/amq.headers/q/q", `[]`)
}

func TestPagingFilteringSortingAndColumns(t *testing.T) {
	c := start(t)
	c.declare("Orders.eu", "mail", "orders.us", "zebra")
	_, ch := c.dial() // RabbitMQ counts reliably only what a channel that stays open publishes.
	for _, q := range []string{"mail", "mail", "zebra"} {
		c.check(ch.Publish("", q, false, false, amqp.Publishing{}))
	}
	c.await("GET queues/$v/zebra", 200, `{"messages":1}`)
	c.get("queues/$v?page=2&page_size=3", `{"items":[{"name":"zebra"}],"page":2,"page_size":3,"page_count":2,
		"item_count":1,"filtered_count":4,"total_count":4}`)
	c.get("queues/$v?page=1&name=ORDERS", `{"items":[{"name":"Orders.eu"},{"name":"orders.us"}],"filtered_count":2,"total_count":4}`)
	c.get("queues/$v?page=1&name=none", `{"items":[],"page_count":0}`)
	c.get("queues/$v?page=1&page_size=2&sort=messages&sort_reverse=true", `{"items":[{"name":"mail"},{"name":"zebra"}]}`)
	c.get("queues/$v/mail?columns=name,message_stats.publish", `{"name":"mail","vhost":null,"message_stats":{"publish":2,"publish_details":null}}`)
	// As KEDA asks.
	c.get("queues/$v?page=1&use_regex=true&pagination=false&name="+url.QueryEscape(`^(?!orders).*l$`)+"&page_size=100",
		`{"page_count":1,"items":[{"name":"mail","messages":2,"messages_ready":2,"messages_unacknowledged":0,
		"message_stats":{"publish_details":{"rate":"*"}}}]}`)
	c.want("GET queues/$v?page=3&page_size=3", "", 400, `{"error":"page_out_of_range"}`)
	for _, query := range []string{"page=0", "page=x", "page=1&page_size=501", "page=1&use_regex=true&name=("} {
		c.want("GET queues/$v?"+query, "", 400, "")
	}
	warrenOnly(t) // RabbitMQ answers 500.
	c.get("vhosts?page=1&name=$v", `{"items":[{"name":"$v","messages":3}]}`)
}
