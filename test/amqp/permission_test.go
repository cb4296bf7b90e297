package amqp_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// put creates something through the HTTP API, and deletes it when the test ends.
func (s *scene) put(path, body string) {
	s.t.Helper()
	if apiURL == "" {
		s.t.Skip("WARREN_TEST_HTTP_URL is not set")
	}
	send := func(method, body string) int {
		request, err := http.NewRequest(method, apiURL+"/api/"+path, strings.NewReader(body))
		s.must(err)
		request.Header.Set("Content-Type", "application/json")
		response, err := http.DefaultClient.Do(request)
		s.must(err)
		s.must(response.Body.Close())
		return response.StatusCode
	}
	equal(s.t, "PUT "+path, send(http.MethodPut, body), http.StatusCreated)
	s.t.Cleanup(func() { send(http.MethodDelete, "") })
}

// asUser connects as a new user "u", whose patterns grant configure, write and read.
func (s *scene) asUser(tags, configure, write, read string) *client {
	s.t.Helper()
	s.put("users/"+s.name("u"), fmt.Sprintf(`{"password": "secret", "tags": %q}`, tags))
	s.put("permissions/%2F/"+s.name("u"), fmt.Sprintf(`{"configure": %q, "write": %q, "read": %q}`, configure, write, read))
	address, err := url.Parse(s.nextURL())
	s.must(err)
	address.User = url.UserPassword(s.name("u"), "secret")
	return s.dial(address.String())
}

func TestPermissions(t *testing.T) {
	// Each case is refused one right, on the queue "q" or the exchange "x", which both exist.
	needs := func(right, resource, method string, do func(c *client)) func(c *client) {
		return func(c *client) {
			c.queue("q")
			c.exchange("x", "direct")
			patterns := map[string]string{"configure": ".*", "write": ".*", "read": ".*"}
			patterns[right] = "-mine$"
			user := c.asUser("", patterns["configure"], patterns["write"], patterns["read"])
			do(user)
			user.closedWith(fmt.Sprintf("channel 403 %s ACCESS_REFUSED - %s access to %s in vhost '/' refused for user 'u'", method, right, resource))
		}
	}
	const q, x = "queue 'q'", "exchange 'x'"
	cases{
		"declare a queue":        needs("configure", q, "50/10", func(c *client) { c.queue("q") }),
		"delete a queue":         needs("configure", q, "50/40", func(c *client) { c.deleteQueue("q") }),
		"declare an exchange":    needs("configure", x, "40/10", func(c *client) { c.exchange("x", "direct") }),
		"delete an exchange":     needs("configure", x, "40/20", func(c *client) { c.deleteExchange("x") }),
		"publish":                needs("write", x, "60/40", func(c *client) { c.post("x", "", text("")) }),
		"publish to the default": needs("write", "exchange 'amq.default'", "60/40", func(c *client) { c.post("", "q", text("")) }),
		"bind a queue":           needs("write", q, "50/20", func(c *client) { c.bind("x", "q", "") }),
		"bind to an exchange":    needs("read", x, "50/20", func(c *client) { c.bind("x", "q", "") }),
		"bind a destination":     needs("write", x, "40/30", func(c *client) { c.bindExchange("amq.direct", "x", "") }),
		"get":                    needs("read", q, "60/70", func(c *client) { c.poll("q") }),
		"consume":                needs("read", q, "60/20", func(c *client) { c.consume("q") }),
		"purge":                  needs("read", q, "50/30", func(c *client) { c.purge("q") }),
		"name a dead-letter exchange": needs("write", x, "50/10", func(c *client) {
			c.queue("mine", args{"x-dead-letter-exchange": c.name("x")})
		}),
		"name an alternate exchange": needs("write", x, "40/10", func(c *client) {
			c.exchange("mine", "direct", args{"alternate-exchange": c.name("x")})
		}),
		"patterns are unanchored, and may look ahead": func(c *client) {
			user := c.asUser("", "orders(?!-secret)", `^amq\.default$`, "orders")
			user.queue("eu-orders-new")
			user.post("", "eu-orders-new", text("a"))
			user.holds("eu-orders-new", "a")
			user.queue("orders-secret")
			user.closedWith("channel 403 50/10...")
		},
		"an empty pattern grants nothing": func(c *client) {
			user := c.asUser("", "", "", "")
			user.queue("q")
			user.closedWith("channel 403 50/10...")
		},
		"an impersonator may give another user's ID": func(c *client) {
			c.queue("q")
			c.asUser("impersonator", "", ".*", "").post("", "q", amqp.Publishing{UserId: "bob"})
			equal(c.t, "user", c.get("q").UserId, "bob")
		},
		"a virtual host needs a permission": func(c *client) {
			c.put("users/"+c.name("u"), `{"password": "secret", "tags": ""}`)
			s := c.scene.socket()
			s.startOk.Response = "\x00" + c.name("u") + "\x00secret"
			s.tune()
			s.closedWith("connection 530 10/40 NOT_ALLOWED - access to vhost '/' refused for user 'u'")
		},
		"virtual hosts share nothing": func(c *client) {
			c.put("vhosts/"+c.name("v"), "{}")
			c.filled("a")
			address, err := url.Parse(c.nextURL())
			c.must(err)
			address.Path = c.name("v")
			other := c.dial(address.String())
			other.poll("q")
			other.closedWith("channel 404 60/70 NOT_FOUND - no queue 'q' in vhost 'v'")
		},
	}.run(t)
}
