//go:build upgrade

package upgrade

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
)

//go:embed testdata/definitions.json
var definitions string

// shown has the paths of the API that show a stock, and something that each must say.
var shown = map[string]string{
	"definitions/$v":                       "dead letters",
	"users/$v":                             "monitoring",
	"permissions/$v/$v":                    "ärger",
	"topic-permissions/$v/$v":              "{username}",
	"vhost-limits/$v":                      "max-queues",
	"operator-policies/$v":                 "max-length",
	"queues/$v/jobs/messages":              "x-delivery-count",
	"queues/$v/dead/messages":              "x-first-death-reason",
	"queues/$v/amq.parked.poison/messages": "delivery_limit",
	"queues/$v/urgent/messages":            "priority 5",
	"queues/$v/unique/messages":            "once",
	"queues/$v/left/messages":              "shard",
	"queues/$v/right/messages":             "shard",
}

// stock is a virtual host with one of everything, and a user of the same name.
type stock struct {
	t       *testing.T
	name    string
	answers map[string]any // By path, as they were at first.
}

func newStock(t *testing.T, node *harness.Node, name string) *stock {
	s := &stock{t, name, map[string]any{}}
	node.Call("POST", "/api/definitions", s.expand(definitions))
	s.fill(node)
	for path, mark := range shown {
		if s.answers[path] = s.ask(node, path); !strings.Contains(fmt.Sprint(s.answers[path]), mark) {
			t.Fatalf("%s does not show %q: %v", s.expand(path), mark, s.answers[path])
		}
	}
	return s
}

func (s *stock) expand(text string) string { return strings.ReplaceAll(text, "$v", s.name) }

func (s *stock) ask(node *harness.Node, path string) (answer any) {
	s.t.Helper()
	must(s.t, json.Unmarshal([]byte(node.Call("GET", "/api/"+s.expand(path), "")), &answer))
	if export, ok := answer.(map[string]any); ok {
		delete(export, "product_version") // It is that of the build which is asked.
	}
	return answer
}

func (s *stock) fill(node *harness.Node) {
	t := s.t
	conn, err := amqp.Dial(node.URL() + s.name)
	must(t, err)
	ch, err := conn.Channel()
	must(t, err)
	publish := func(exchange, key, body string, m amqp.Publishing) {
		m.Body = []byte(body)
		must(t, ch.Publish(exchange, key, false, false, m))
	}
	take := func(queue string) amqp.Delivery {
		d, _, err := ch.Get(queue, false)
		must(t, err)
		return d
	}

	for _, body := range []string{"acked", "rejected", "requeued", "ready"} {
		publish("orders", "new.order", body, amqp.Publishing{ContentType: "text/plain", Headers: amqp.Table{"n": int32(7)}})
	}
	must(t, take("jobs").Ack(false))
	must(t, take("jobs").Reject(false))
	must(t, take("jobs").Reject(true))
	for _, queue := range []string{"poison", "retried"} {
		publish("", queue, "failed", amqp.Publishing{})
		must(t, take(queue).Reject(true))
	}
	for _, priority := range []uint8{1, 9, 5} {
		publish("", "urgent", fmt.Sprint("priority ", priority), amqp.Publishing{Priority: priority})
	}
	for i := range 30 {
		publish("orders", fmt.Sprint("shard.", i), "sharded", amqp.Publishing{})
	}
	publish("", "unique", "once", amqp.Publishing{MessageId: "id"})
	publish("later", "", "soon", amqp.Publishing{Headers: amqp.Table{"x-delay": 5000}})
	publish("later", "", "in an hour", amqp.Publishing{Headers: amqp.Table{"x-delay": 3_600_000}})
	must(t, conn.Close())
}

// whole checks that a node has all of the stocks, and that they are all that it has.
func whole(t *testing.T, node *harness.Node, stocks ...*stock) {
	t.Helper()
	// Of each, one message waits for its retry and one for its hour.
	node.WaitMetric("warren_messages_delayed", float64(2*len(stocks)))
	for _, s := range stocks {
		s.check(node)
	}
}

func (s *stock) check(node *harness.Node) {
	t := s.t
	t.Helper()
	node.Call("POST", s.expand("/api/exchanges/$v/amq.default/publish"),
		`{"routing_key": "unique", "properties": {"message_id": "id"}, "payload": "a duplicate", "payload_encoding": "string"}`)
	for path, want := range s.answers {
		if got := s.ask(node, path); !includes(got, want) {
			t.Fatalf("%s on %s has changed:\n got %v\nwant %v", s.expand(path), node.Name, got, want)
		}
	}
	if due := s.ask(node, "queues/$v/due/messages"); !includes(due, []any{map[string]any{"payload": "soon"}}) {
		t.Fatalf("on %s, what fell due in %s is %v", node.Name, s.name, due)
	}
	conn, err := amqp.Dial(s.expand("amqp://$v:stored%20password@" + node.AMQPAddr + "/$v"))
	must(t, err)
	must(t, conn.Close())
}

// includes compares JSON values, and lets objects have gained fields.
func includes(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		object, ok := got.(map[string]any)
		for name, value := range want {
			ok = ok && includes(object[name], value)
		}
		return ok
	case []any:
		list, ok := got.([]any)
		ok = ok && len(list) == len(want)
		for i, value := range want {
			ok = ok && includes(list[i], value)
		}
		return ok
	}
	return got == want
}
