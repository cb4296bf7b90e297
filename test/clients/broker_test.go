//go:build clients

package clients

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"warren/test/harness"
)

const password = "test-password"

// A broker is one test's view of a cluster: a virtual host that nobody else uses.
type broker struct {
	t     *testing.T
	nodes []*node
	vhost string
}

func newBroker(t *testing.T) *broker {
	t.Helper()
	b := &broker{t: t, nodes: startCluster(t)}
	b.vhost = b.create("vhosts", `{}`)
	b.permit("guest", b.vhost)
	return b
}

// create makes a virtual host or a user that lasts as long as the test, and returns its name.
func (b *broker) create(kind, body string) string {
	b.t.Helper()
	name := "clients-" + strings.ToLower(rand.Text()[:8])
	b.put("/api/"+kind+"/"+name, body)
	if onRabbitMQ { // A Warren cluster ends with its test.
		b.t.Cleanup(func() { must(b.t, b.last().call(http.MethodDelete, "/api/"+kind+"/"+name, "", nil)) })
	}
	return name
}

func (b *broker) permit(user, vhost string) {
	b.t.Helper()
	b.put("/api/permissions/"+vhost+"/"+user, `{"configure": ".*", "write": ".*", "read": ".*"}`)
}

// declare makes a durable queue. On RabbitMQ it lives on the last node.
func (b *broker) declare(queue string) {
	b.t.Helper()
	b.put("/api/queues/"+b.vhost+"/"+queue, `{"durable": true}`)
}

func (b *broker) put(path, body string) {
	b.t.Helper()
	must(b.t, b.last().call(http.MethodPut, path, body, nil))
}

// last is a follower, so what goes through it takes the longer way.
func (b *broker) last() *node { return b.nodes[len(b.nodes)-1] }

// newUser gives a program a user of its own, by which its connections can be found.
func (b *broker) newUser() string {
	b.t.Helper()
	user := b.create("users", fmt.Sprintf(`{"password": %q, "tags": ""}`, password))
	b.permit(user, b.vhost)
	return user
}

func (b *broker) url(user, addr string) string {
	return fmt.Sprintf("amqp://%s:%s@%s/%s", user, password, addr, b.vhost)
}

// env tells a program where to connect: AMQP_URLS has every node, and AMQP_URL the last.
func (b *broker) env(user string) []string {
	var urls []string
	for _, n := range b.nodes {
		urls = append(urls, b.url(user, n.amqpAddr))
	}
	return []string{"AMQP_URLS=" + strings.Join(urls, ","), "AMQP_URL=" + b.url(user, b.last().amqpAddr)}
}

// nodeOf waits until one of the given nodes has a connection of the user, and returns it.
func (b *broker) nodeOf(user string, among []*node) (found *node) {
	b.t.Helper()
	type connection struct{ User, Node string }
	harness.Eventually(b.t, "a connection of "+user, func() error {
		for _, found = range among {
			var self struct{ Node string }
			if err := found.call(http.MethodGet, "/api/overview", "", &self); err != nil {
				return err
			}
			var connections []connection
			if err := found.call(http.MethodGet, "/api/connections", "", &connections); err != nil {
				return err
			}
			if slices.Contains(connections, connection{user, self.Node}) {
				return nil
			}
		}
		return fmt.Errorf("none of %d nodes has one", len(among))
	})
	return found
}

func (b *broker) nodesBut(excluded *node) []*node {
	return slices.DeleteFunc(slices.Clone(b.nodes), func(n *node) bool { return n == excluded })
}
