//go:build deploy

package deploy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
)

// client is an application that logs in as the first administrator.
type client struct {
	t       *testing.T
	secrets []string
	sent    []string
}

var web = &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

func (c *client) url(scheme, addr string) string {
	return fmt.Sprintf("%s://%s:%s@%s", scheme, lookup(c.secrets, "WARREN_DEFAULT_USER"), lookup(c.secrets, "WARREN_DEFAULT_PASS"), addr)
}

// connect tries again, as an application's recovery does.
func (c *client) connect(addr string) (conn *amqp.Connection, ch *amqp.Channel) {
	c.t.Helper()
	harness.Eventually(c.t, "a connection to "+addr, func() (err error) {
		conn, err = amqp.DialConfig(c.url("amqp", addr), amqp.Config{Dial: amqp.DefaultDial(5 * time.Second)})
		return err
	})
	ch, err := conn.Channel()
	must(c.t, err)
	_, err = ch.QueueDeclare("jobs", true, false, false, false, nil)
	must(c.t, err)
	return conn, ch
}

// send publishes one more message, and waits for its confirm.
func (c *client) send(addr string) {
	c.t.Helper()
	conn, ch := c.connect(addr)
	defer conn.Close()
	must(c.t, ch.Confirm(false))
	body := fmt.Sprint(len(c.sent))
	confirm, err := ch.PublishWithDeferredConfirm("", "jobs", false, false, amqp.Publishing{Body: []byte(body)})
	if must(c.t, err); !confirm.Wait() {
		c.t.Fatalf("message %s was not confirmed", body)
	}
	c.sent = append(c.sent, body)
}

func (c *client) receiveAll(addr string) {
	c.t.Helper()
	conn, ch := c.connect(addr)
	defer conn.Close()
	var received []string
	for {
		delivery, ok, err := ch.Get("jobs", true)
		if must(c.t, err); !ok {
			break
		}
		received = append(received, string(delivery.Body))
	}
	if !slices.Equal(received, c.sent) {
		c.t.Errorf("received %q, want %q", received, c.sent)
	}
}

// get decodes the answer into result, unless that is nil.
func get(url string, result any) error {
	response, err := web.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", response.Request.URL.Redacted(), response.Status)
	}
	if result == nil {
		return nil
	}
	return json.NewDecoder(response.Body).Decode(result)
}

// awaitCluster waits until exactly these containers are the members: alive, voting, and known by
// their host's name and address.
func (c *client) awaitCluster(httpAddr string, containers []*container) {
	c.t.Helper()
	type member struct {
		Name, Address, Health string
		Voter                 bool
	}
	var want []member
	for _, node := range containers {
		want = append(want, member{node.name, node.addr(25672), "alive", true})
	}
	harness.Eventually(c.t, "the cluster", func() error {
		var status struct{ Nodes []member }
		err := get(c.url("http", httpAddr)+"/api/cluster", &status)
		if err == nil && !slices.Equal(status.Nodes, want) {
			err = fmt.Errorf("its members are %v, want %v", status.Nodes, want)
		}
		return err
	})
}
