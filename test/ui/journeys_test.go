//go:build ui

package ui_test

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"

	"warren/test/harness"
)

func TestBrowserAddsPublishesAndDeletes(t *testing.T) {
	w := newTenant(t, "management")
	b := w.browse()
	b.see("#welcome", "Send your first message", "@"+w.node.AMQPAddr)
	b.click("Add a queue")
	b.fill("Name", awkward, "Maximum length", "-5")
	b.click("Add queue")
	b.see("#error-x-max-length", "x-max-length")
	b.fill("Maximum length", "500") // The name is still there.
	b.click("Add queue")
	b.see("h1", awkward)
	b.see("#settings", "x-max-length 500 messages")

	const body = "\n{\"订单\": \"<b>1</b>\"}\n"
	b.click("Publish")
	b.fill("Body", body, "Headers", "attempt = 3\nnote = <i>x</i>", "Message ID", "m-1")
	b.click("Publish message")
	b.see("#stats", "Ready 1 ")
	b.click("Publish message")
	b.see("#stats", "Ready 2 ")

	b.click("Messages")
	b.see(".message", "Body as JSON", `{ "订单": "<b>1</b>" }`, "message_id m-1", "note <i>x</i>")
	b.click("Hex")
	b.see(".message", "00000000 0a 7b 22 e8")
	if got := w.connect(w.otherNode()).take(awkward); string(got.Body) != body || got.Headers["attempt"] != int64(3) || got.Redelivered {
		t.Errorf("the queue held %+v", got)
	}
	b.see("#stats", "Ready 1 Unacked 1 ")

	b.click("Purge")
	b.see("#intro", "destroys 1 message", "keep the 1")
	b.click("Purge queue")
	b.see("#notice", "Purged 1 message.")
	b.click("Delete")
	b.see("#intro", awkward, "1 message")
	b.click("Delete queue")
	b.see("#list", "No queues yet")

	b.click("Log out")
	b.open("/queues")
	b.see("h1", "Log in")
}

func TestBrowserSolvesAnIncident(t *testing.T) {
	w := newTenant(t, "management")
	b, c := w.browse(), w.connect(w.otherNode())
	c.park("orders", "one", "two", "three")
	c.send("odrers", "mistyped")
	b.see("#attention", "amq.parked.orders", "Parked 3")
	b.see("#unroutable", "amq.default", "odrers")
	b.seeNo("#welcome")

	b.click("amq.parked.orders")
	b.click("See why")
	b.see(".deaths", "orders delivery_limit 1")
	b.click("Choose which…")
	b.fill("How many", "1")
	b.click("Redrive")
	b.see("#notice", "Moved 1 message.")
	b.open(w.at("/queue", "orders"))
	b.see("#parked", "2 messages parked")
	b.click("Redrive all")
	b.see("#notice", "Moved 2 messages.")
	c.wantReady("orders", 3)
	b.click("Overview")
	b.see("#attention", "No consumer 3")
}

func TestBrowserRoutesThroughAnExchange(t *testing.T) {
	w := newTenant(t, "management")
	b, c := w.browse(), w.connect(w.node)
	c.declare(awkward, nil)
	c.declare("rest", nil)
	must(t, c.QueueBind("rest", "", "amq.fanout", false, nil))

	b.open("/exchanges")
	b.click("Add exchange")
	b.fill("Name", "..", "Type", "topic", "Alternate exchange", "amq.fanout")
	b.click("Add exchange")
	b.click("Add binding")
	b.fill("Named", awkward, "Routing key", "order.*")
	b.click("Bind")
	b.see("#routes", "order.* "+awkward, "otherwise amq.fanout fanout rest")

	for key, queue := range map[string]string{"order.paid": awkward, "invoice.paid": "rest"} {
		b.fill("Routing key", key)
		b.click("Test")
		b.see("#reached", "1 queue: "+queue)
		b.see(".stop.reached", queue)
		c.wantReady(queue, 0)
	}
	b.click("Publish")
	b.fill("Routing key", "order.paid")
	b.click("Publish message")
	c.wantReady(awkward, 1)

	b.click("Routing")
	b.click("Unbind")
	b.click("Unbind")
	b.see("#notice", "Removed the binding.")
	b.seeNo("#bindings")
	b.click("Delete")
	b.click("Delete exchange")
	b.open(w.at("/exchange", ".."))
	b.see("h1", "Not found")
}

func TestBrowserFindsAndClosesAClient(t *testing.T) {
	w := newTenant(t, "management")
	b, c := w.browse(), w.connect(w.otherNode())
	c.declare("jobs", nil)
	c.send("jobs", "a", "b", "c")
	must(t, c.Qos(2, 0, false))
	_, err := c.Consume("jobs", "stuck worker", false, false, false, false, nil)
	must(t, err)

	b.open("/consumers")
	b.see("#list tbody", "jobs stuck worker", "client "+awkward, " 2 2")
	b.click("stuck worker")
	b.see("#stats", "Unacked 2 ")
	b.open("/connections?q=onerror")
	b.click(c.connection.LocalAddr().String())
	b.click("Close")
	b.see("#intro", "2 unacknowledged messages")
	b.click("Close connection")
	b.see("#list", "No connections")
	harness.Eventually(t, "the client to be closed", func() error {
		if !c.connection.IsClosed() {
			return errors.New("it is open")
		}
		return nil
	})
}

func TestBrowserAdministersAccess(t *testing.T) {
	w := newTenant(t, "administrator")
	b, name := w.browse(), w.name+" new"
	b.open("/vhosts/new")
	b.fill("Name", name, "Description", "<b>staging</b>", "Default queue type", "quorum")
	b.click("Add virtual host")
	b.click("Set limits")
	b.fill("Queues", "1200")
	b.click("Save")
	b.see("main", name+" No limit 1,200")

	b.click("Users")
	b.click("Add user")
	b.fill("Name", name, "Password", "first", "monitoring", "on", "Other tags", "team")
	b.click("Add user")
	b.click("Set permissions")
	b.fill("Virtual host", name, "Configure", "")
	b.click("Set permissions")
	b.see("#permissions", name+" Nothing .* .*")
	b.click("Set topic permissions")
	b.fill("Virtual host", name, "Topic exchange", "amq.topic", "Write", "^logs")
	b.click("Set topic permissions")
	b.see("#topics", "amq.topic ^logs .*")
	wantIn(t, w.get("users", name), `"tags":["monitoring","team"]`)
	wantIn(t, w.get("vhosts", name), `"default_queue_type":"quorum"`)

	b.click("Remove")
	b.click("Remove topic permissions")
	b.click("Remove")
	b.click("Remove permissions")
	b.see("#permissions", "cannot connect")
	b.click("Delete")
	b.click("Delete user")
	b.see("#notice", "Deleted the user")
	b.open(w.at("/vhost/delete", name))
	b.see("#intro", "0 queues and 0 messages")
	b.click("Delete virtual host")
	b.see("#notice", "Deleted the virtual host")
}

func TestBrowserAdministersPoliciesAndDefinitions(t *testing.T) {
	w := newTenant(t, "administrator")
	b, file := w.browse(), filepath.Join(t.TempDir(), "definitions.json")
	importFile := func(content string) {
		must(t, os.WriteFile(file, []byte(content), 0o600))
		b.open("/definitions")
		b.do(chromedp.SetUploadFiles(chromedp.CSS("#field-file"), []string{file}))
		b.fill("Import into", w.name)
		b.click("Import")
	}
	importFile(`{"queues": [{"name": "jobs", "arguments": {"x-expires": "soon"}}]}`)
	b.see("#error-file", "Nothing was imported", "jobs")
	importFile("\uFEFF" + `{"queues": [{"name": "jobs", "durable": true}], "parameters": [{"component": "shovel", "name": "east", "value": {}}]}`)
	b.see("#notice", "exceptions", "east")
	w.visit().get(w.at("/definitions/export", "")).want(http.StatusOK, `"name":"jobs"`)

	b.click("Policies")
	b.click("Add policy")
	b.fill("Name", "short", "Virtual host", w.name, "Pattern", "^jobs$",
		"Message time to live", "60000", "Dead-letter exchange", "amq.default", "Other settings", "ha-mode = all")
	b.click("Add policy")
	b.click("Edit")
	b.fill("Drop duplicates", "true")
	b.click("Save")
	wantIn(t, w.get("policies", w.name, "short"), `{"dead-letter-exchange":"","ha-mode":"all","message-deduplication":true,"message-ttl":60000}`)
	b.open(w.at("/queue", "jobs"))
	b.see("#settings", "The policy short applies", "x-message-ttl 60000 ms policy")
	b.click("short")
	b.click("Delete")
	b.click("Delete policy")
	b.open(w.at("/queue", "jobs"))
	b.see("#settings", "No arguments")
}

// otherNode returns a node that the tenant's browser does not talk to.
func (w *tenant) otherNode() *harness.Node {
	return shared.Nodes[(slices.Index(shared.Nodes, w.node)+1)%len(shared.Nodes)]
}

// get returns the API's JSON about something.
func (w *tenant) get(segments ...string) string {
	w.t.Helper()
	return string(api(w.t, w.node, http.MethodGet, nil, segments...))
}
