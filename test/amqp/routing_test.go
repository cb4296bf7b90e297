package amqp_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

const consistentHash = "x-consistent-hash"

func TestTopicPatterns(t *testing.T) {
	c := connect(t)
	long := strings.Repeat("0.", 28) + "a"
	keys := []string{"", "a", "a.b", "a.x.b", "a..b", "a.x.y.b", "b", ".", "a.*", "#", long}
	// Each pattern lists the indices of the keys that it matches.
	patterns := map[string]string{
		"":                               "0",
		"#":                              "0 1 2 3 4 5 6 7 8 9 10",
		"*":                              "1 6 9",
		"*.*":                            "2 7 8",
		"a":                              "1",
		"a.b":                            "2",
		"a.*":                            "2 8",
		"a.#":                            "1 2 3 4 5 8",
		"a.*.b":                          "3 4",
		"a.#.b":                          "2 3 4 5",
		"a..b":                           "4",
		"#.b":                            "2 3 4 5 6",
		"#.#":                            "0 1 2 3 4 5 6 7 8 9 10",
		"#.x.#":                          "3 5",
		"*.#":                            "1 2 3 4 5 6 7 8 9 10",
		"a*":                             "",
		strings.Repeat("*.", 27) + "0.#": "10",
	}
	c.exchange("x", "topic")
	for pattern := range patterns {
		c.boundQueue("x", "q "+pattern, pattern)
	}
	for i, key := range keys {
		c.publish("x", key, text(strconv.Itoa(i)))
	}
	for pattern, want := range patterns {
		c.holds("q "+pattern, want)
	}
}

func TestHeadersPatterns(t *testing.T) {
	c := connect(t)
	messages := []amqp.Table{
		nil,
		{"a": 1},
		{"a": int64(1), "b": "two"},
		{"a": "1", "b": "two"},
		{"a": 1, "x-c": true},
		{"x-c": true},
	}
	bindings := []struct {
		args args
		want string
	}{
		{args{}, "0 1 2 3 4 5"},
		{args{"x-match": "any"}, ""},
		{args{"a": 1, "b": "two"}, "2"},
		{args{"x-match": "all", "a": 1}, "1 2 4"},
		{args{"x-match": "any", "a": 1, "b": "two"}, "1 2 3 4"},
		{args{"x-match": "all", "b": nil}, "2 3"}, // No value asks only for presence.
		{args{"x-match": "all", "a": 1, "x-c": true}, "1 2 4"},
		{args{"x-match": "any", "b": "two", "x-c": true}, "2 3"},
		{args{"x-match": "all-with-x", "a": 1, "x-c": true}, "4"},
		{args{"x-match": "any-with-x", "b": "two", "x-c": true}, "2 3 4 5"},
	}
	c.exchange("x", "headers")
	for _, b := range bindings {
		c.boundQueue("x", fmt.Sprint(b.args), "ignored", b.args)
	}
	for i, headers := range messages {
		c.publish("x", "", withHeaders(strconv.Itoa(i), headers))
	}
	for _, b := range bindings {
		c.holds(fmt.Sprint(b.args), b.want)
	}
}

func TestBindings(t *testing.T) {
	cases{
		"a queue gets one copy however many bindings match": func(c *client) {
			c.exchange("x", "topic")
			c.exchange("y", "fanout")
			c.bindExchange("x", "y", "#")
			c.boundQueue("y", "q", "")
			c.bind("x", "q", "a.*")
			c.bind("x", "q", "*.b")
			c.route("x", "a.b")
			c.holds("q", "a.b")
		},
		"binding twice makes one binding": func(c *client) {
			c.exchange("x", "direct")
			c.boundQueue("x", "q", "k")
			c.bind("x", "q", "k")
			c.unbind("x", "q", "k")
			c.route("x", "k")
			c.holds("q", "")
		},
		"arguments tell bindings apart": func(c *client) {
			c.exchange("x", "direct")
			c.boundQueue("x", "q", "k", args{"n": 1})
			c.bind("x", "q", "k", args{"n": 2})
			c.unbind("x", "q", "k", args{"n": 1})
			c.route("x", "k")
			c.unbind("x", "q", "k", args{"n": 2})
			c.route("x", "k")
			c.holds("q", "k")
		},
		"a built-in exchange routes": func(c *client) {
			c.boundQueue("amq.topic", "q", c.name("k")+".*")
			c.publish("amq.topic", c.name("k")+".1", text("a"))
			c.holds("q", "a")
		},
		"exchanges chain, through cycles and internal ones": func(c *client) {
			c.exchange("x", "direct")
			c.exchange("y", "fanout", internal)
			c.bindExchange("x", "y", "k")
			c.bindExchange("y", "x", "")
			c.bindExchange("y", "y", "")
			c.boundQueue("y", "q", "")
			c.route("x", "k", "other")
			d := c.get("q", autoAck)
			equal(c.t, "source", []string{c.short(d.Exchange), d.RoutingKey}, []string{"x", "k"})
			c.unbindExchange("x", "y", "k")
			c.route("x", "k")
			c.holds("q", "")
		},
		"a chain may be as long as Celery's delay ladder": func(c *client) {
			c.exchange("0", "topic")
			for i := range 28 {
				c.exchange(strconv.Itoa(i+1), "topic")
				c.bindExchange(strconv.Itoa(i), strconv.Itoa(i+1), strings.Repeat("*.", i)+"0.#")
			}
			c.boundQueue("28", "q", "#.celery")
			c.publish("0", strings.Repeat("0.", 28)+"celery", text("a"))
			c.holds("q", "a")
		},
		"CC and BCC add keys, and BCC is hidden": func(c *client) {
			c.exchange("x", "direct")
			keys := []string{"to", "cc", "bcc"}
			for _, key := range keys {
				c.boundQueue("x", key, key)
			}
			c.publish("x", "to", withHeaders("a", amqp.Table{"CC": []any{"cc", "to", 7}, "BCC": []any{"bcc"}, "n": "1"}))
			for _, queue := range keys {
				d := c.get(queue)
				equal(c.t, "key", d.RoutingKey, "to")
				equal(c.t, "headers", d.Headers, amqp.Table{"CC": []any{"cc", "to", int32(7)}, "n": "1"})
				c.holds(queue, "")
			}
		},
		"CC names queues on the default exchange": func(c *client) {
			c.queue("q")
			c.publish("", "nowhere", withHeaders("a", amqp.Table{"CC": []any{c.name("q")}}))
			c.holds("q", "a")
		},
	}.run(t)
}

func TestAlternateExchange(t *testing.T) {
	withAlternate := func(c *client) {
		c.exchange("spare", "fanout")
		c.boundQueue("spare", "unrouted", "")
		c.exchange("x", "direct", args{"alternate-exchange": c.name("spare")})
	}
	cases{
		"takes what matches nothing": func(c *client) {
			withAlternate(c)
			c.boundQueue("x", "q", "a")
			c.route("x", "a", "b")
			c.holds("q", "a")
			equal(c.t, "exchange", c.short(c.get("unrouted").Exchange), "x")
			c.holds("unrouted", "")
		},
		"is suppressed by a binding to a dead end": func(c *client) {
			withAlternate(c)
			c.exchange("dead end", "fanout")
			c.bindExchange("x", "dead end", "a")
			c.route("x", "a", "b")
			c.holds("unrouted", "b")
		},
		"may have one of its own": func(c *client) {
			withAlternate(c)
			c.exchange("first", "topic", args{"alternate-exchange": c.name("x")})
			c.route("first", "a")
			c.holds("unrouted", "a")
		},
		"may be missing, or the exchange itself": func(c *client) {
			c.exchange("x", "direct", args{"alternate-exchange": c.name("missing")})
			c.exchange("y", "direct", args{"alternate-exchange": c.name("y")})
			equal(c.t, "returned", []bool{c.returned("x", "k"), c.returned("y", "k")}, []bool{true, true})
		},
		"prevents a return": func(c *client) {
			withAlternate(c)
			equal(c.t, "returned", c.returned("x", "k"), false)
		},
	}.run(t)
}

func TestConsistentHash(t *testing.T) {
	const ids = 120
	// spread publishes a message for each ID, and returns the queue that each went to.
	spread := func(c *client, message func(id string) (string, amqp.Publishing), queues ...string) map[string]string {
		for i := range ids {
			key, m := message(strconv.Itoa(i))
			c.post("x", key, m)
		}
		home := map[string]string{}
		for _, queue := range queues {
			for d, found := c.poll(queue, autoAck); found; d, found = c.poll(queue, autoAck) {
				equal(c.t, "earlier copy of "+label(d), home[label(d)], "")
				home[label(d)] = queue
			}
		}
		equal(c.t, "messages routed", len(home), ids)
		return home
	}
	count := func(home map[string]string, queue string) (n int) {
		for _, q := range home {
			if q == queue {
				n++
			}
		}
		return n
	}
	byKey := func(id string) (string, amqp.Publishing) { return id, text(id) }
	stableAndWeighted := func(a args, message func(id string) (string, amqp.Publishing)) func(c *client) {
		return func(c *client) {
			c.exchange("x", consistentHash, a)
			c.boundQueue("x", "light", "10")
			c.boundQueue("x", "heavy", "40")
			home := spread(c, message, "light", "heavy")
			if light := count(home, "light"); light == 0 || light >= ids/2 {
				c.t.Fatalf("a fifth of the weight got %d of %d", light, ids)
			}
			equal(c.t, "second round", spread(c, message, "light", "heavy"), home)
		}
	}
	cases{
		"by routing key": stableAndWeighted(nil, byKey),
		"by header": stableAndWeighted(args{"hash-header": "user"}, func(id string) (string, amqp.Publishing) {
			return "same", withHeaders(id, amqp.Table{"user": id})
		}),
		"by property": stableAndWeighted(args{"hash-property": "message_id"}, func(id string) (string, amqp.Publishing) {
			return "same", identified(id, id)
		}),
		"a new queue only takes keys, and gives them back": func(c *client) {
			c.exchange("x", consistentHash)
			c.boundQueue("x", "a", "10")
			c.boundQueue("x", "b", "10")
			before := spread(c, byKey, "a", "b")
			c.boundQueue("x", "new", "10")
			after := spread(c, byKey, "a", "b", "new")
			equal(c.t, "the new queue got some", count(after, "new") > 0, true)
			for id, queue := range after {
				if queue != "new" {
					equal(c.t, "home of "+id, queue, before[id])
				}
			}
			c.deleteQueue("new")
			equal(c.t, "after the delete", spread(c, byKey, "a", "b"), before)
		},
	}.run(t)
}
