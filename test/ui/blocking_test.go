package ui_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
	"warren/test/traffic"
)

// await loads a page until it shows some text.
func (v *visitor) await(address, text string) (a answer) {
	v.t.Helper()
	harness.Eventually(v.t, address, func() error {
		if a = v.get(address); !strings.Contains(a.body, text) {
			return fmt.Errorf("no %q in:\n%s", text, a.body)
		}
		return nil
	})
	return a
}

func TestABlockedConnectionIsShownToItsOwnTenant(t *testing.T) {
	t.Parallel()
	w, other := newTenant(t, "management"), newTenant(t, "management")
	c, v := w.connect(w.node), w.visit()
	c.declare("full", nil)
	w.put(object{"value": 1}, "vhost-limits", w.name, "max-messages")
	defer api(t, w.node, http.MethodDelete, nil, "vhost-limits", w.name, "max-messages")
	c.send("full", "fits")
	must(t, c.Publish("", "full", false, false, amqp.Publishing{}))

	reason := "vhost '" + w.name + "' has reached its limit max-messages"
	v.await("/", "1 connection blocked").want(http.StatusOK, reason, "Some publishers are blocked").wantNo("All publishers are blocked:")
	var pages int
	for _, link := range v.get("/connections").want(http.StatusOK, ">blocked<").links() {
		if strings.HasPrefix(link, "/connection?") {
			v.get(link).want(http.StatusOK, "Its publishes wait")
			pages++
		}
	}
	if pages != 1 {
		t.Errorf("the list leads to %d connections", pages)
	}
	other.visit().get("/").wantNo("blocked")
}

func TestWaitingDeadLettersAreShownAndCountedInConfirmations(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, harness.Config{Binary: harness.LeanBinary(t), Args: []string{"--memory-limit=48MiB"}}).Nodes[0]
	w := newTenantOn(t, node, "crowded", "management")
	c, v := w.connect(w.node), w.visit()
	c.declare("jobs", amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "amq.fanout"})
	traffic.Crowd(t, (&url.URL{Scheme: "amqp", User: url.UserPassword(w.name, password), Host: node.AMQPAddr, Path: w.name}).String(), "work")
	c.send("jobs", "a", "b")

	v.await(w.at("/queue", "jobs"), "2 dead letters waiting for room").want(http.StatusOK, "Bodies take 2 B")
	v.get("/queues").want(http.StatusOK, "2 dead letters waiting")
	v.get("/").want(http.StatusOK, "Dead letters wait")
	for _, action := range []string{"/queue/purge", "/queue/delete"} {
		v.get(w.at(action, "jobs")).want(http.StatusOK, "2 messages", "includes 2 dead letters")
	}
}
