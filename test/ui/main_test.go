// Package ui_test checks the management UI on a cluster of three nodes.
//
// The tests with the build tag "ui" drive Chromium: run them with make test-ui. The others need
// only HTTP.
package ui_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
)

// awkward is a name that breaks whatever treats it as markup, as a path or as ASCII.
const awkward = `<img src=x onerror="alert(1)">/../订单 &amp; 100%?#'`

const password = "correct horse"

var shared *harness.Cluster

func TestMain(m *testing.M) {
	harness.Main(m, func(t harness.T) { shared = harness.Start(t, harness.Config{Size: 3}) })
}

type object = map[string]any

// api calls the HTTP API as guest, and fails the test if it refuses.
func api(t *testing.T, node *harness.Node, method string, body any, segments ...string) []byte {
	t.Helper()
	path := "/api"
	for _, segment := range segments {
		path += "/" + url.PathEscape(segment)
	}
	encoded, err := json.Marshal(body)
	must(t, err)
	status, reply, err := node.Request(method, path, string(encoded))
	if err != nil || status >= http.StatusMultipleChoices {
		t.Fatalf("%s %s: %d %s %v", method, path, status, reply, err)
	}
	return reply
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var serial atomic.Int64

// tenant is a virtual host of the shared cluster that one test has to itself, and a user of the
// same name who may do anything in it.
type tenant struct {
	t    *testing.T
	name string
	node *harness.Node
}

func newTenant(t *testing.T, tags string) *tenant {
	t.Helper()
	n := serial.Add(1)
	return newTenantOn(t, shared.Nodes[int(n)%len(shared.Nodes)], fmt.Sprintf("%s tenant %d.", awkward, n), tags)
}

func newTenantOn(t *testing.T, node *harness.Node, name, tags string) *tenant {
	t.Helper()
	w := &tenant{t, name, node}
	w.put(object{}, "vhosts", w.name)
	w.put(object{"password": password, "tags": tags}, "users", w.name)
	w.permit(".*", ".*", ".*")
	t.Cleanup(func() {
		api(t, w.node, http.MethodDelete, nil, "users", w.name)
		api(t, w.node, http.MethodDelete, nil, "vhosts", w.name)
	})
	return w
}

func (w *tenant) put(body object, segments ...string) {
	w.t.Helper()
	api(w.t, w.node, http.MethodPut, body, segments...)
}

func (w *tenant) permit(configure, write, read string) {
	w.t.Helper()
	w.put(object{"configure": configure, "write": write, "read": read}, "permissions", w.name, w.name)
}

// at returns the address of a page about something in the virtual host.
func (w *tenant) at(path, name string) string {
	return path + "?" + url.Values{"vhost": {w.name}, "name": {name}}.Encode()
}

// client is an AMQP connection with one channel.
type client struct {
	*amqp.Channel
	t          *testing.T
	connection *amqp.Connection
}

func (w *tenant) connect(node *harness.Node) client {
	w.t.Helper()
	connection, err := amqp.DialConfig(node.URL(), amqp.Config{
		Vhost: w.name, SASL: []amqp.Authentication{&amqp.PlainAuth{Username: w.name, Password: password}},
		Properties: amqp.Table{"connection_name": "client " + awkward},
	})
	must(w.t, err)
	w.t.Cleanup(func() { _ = connection.Close() })
	channel, err := connection.Channel()
	must(w.t, err)
	must(w.t, channel.Confirm(false))
	return client{channel, w.t, connection}
}

func (c client) declare(queue string, arguments amqp.Table) {
	c.t.Helper()
	_, err := c.QueueDeclare(queue, true, false, false, false, arguments)
	must(c.t, err)
}

func (c client) send(queue string, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		confirm, err := c.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{
			Body: []byte(body), MessageId: awkward, Headers: amqp.Table{awkward: awkward},
		})
		if err != nil || !confirm.Wait() {
			c.t.Fatalf("publishing to %q was not confirmed: %v", queue, err)
		}
	}
}

// park leaves messages in the parking queue of a new queue.
func (c client) park(queue string, bodies ...string) {
	c.t.Helper()
	c.declare(queue, amqp.Table{"x-delivery-limit": 0})
	c.send(queue, bodies...)
	for range bodies {
		must(c.t, c.take(queue).Reject(true))
	}
	c.wantReady("amq.parked."+queue, len(bodies))
}

func (c client) take(queue string) amqp.Delivery {
	c.t.Helper()
	delivery, ok, err := c.Get(queue, false)
	if err != nil || !ok {
		c.t.Fatalf("%q gave no message: %v", queue, err)
	}
	return delivery
}

func (c client) wantReady(queue string, want int) {
	c.t.Helper()
	if q, err := c.QueueDeclarePassive(queue, false, false, false, false, nil); err != nil || q.Messages != want {
		c.t.Fatalf("%q has %d ready messages, want %d: %v", queue, q.Messages, want, err)
	}
}

// furnish gives the tenant one of everything that has a page, all with awkward names.
func (w *tenant) furnish() {
	w.t.Helper()
	c := w.connect(w.node)
	c.park(awkward, awkward, `{"<b>":"订单"}`, "\x00\xff")
	c.declare("..", nil)
	c.send("..", awkward)
	c.send("nowhere "+awkward, "lost")
	must(w.t, c.ExchangeDeclare(awkward, "topic", true, false, false, false, amqp.Table{"alternate-exchange": "amq.fanout"}))
	must(w.t, c.QueueBind(awkward, awkward, awkward, false, amqp.Table{awkward: awkward}))
	must(w.t, c.ExchangeBind(awkward, "#", awkward, false, nil))
	_, err := c.Consume(awkward, awkward, false, false, false, false, nil)
	must(w.t, err)
	policy := object{"pattern": "<img", "definition": object{"max-length": 1000}}
	w.put(policy, "policies", w.name, awkward)
	w.put(policy, "operator-policies", w.name, awkward)
	w.put(object{"exchange": awkward, "write": ".*", "read": ".*"}, "topic-permissions", w.name, w.name)
}

func wantIn(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Fatalf("found no %q in:\n%s", want, text)
		}
	}
}
