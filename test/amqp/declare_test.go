package amqp_test

import (
	"fmt"
	"regexp"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

var serverGivenName = regexp.MustCompile(`^amq\.(gen|ctag)-[A-Za-z0-9_-]{22}$`)

func TestDeclaring(t *testing.T) {
	cases{
		"a declare reports messages and consumers": func(c *client) {
			c.filled("a b c")
			c.prefetch(1)
			c.consume("q").receives("a")
			want := amqp.Queue{Name: c.name("q"), Messages: 2, Consumers: 1}
			equal(c.t, "redeclared", c.peer().queue("q"), want)
			equal(c.t, "passive, with other flags", c.peer().queue("q", passive, transient, autoDelete), want)
		},
		"the server gives names": func(c *client) {
			first, second := c.queue("", exclusive).Name, c.queue("", exclusive).Name
			if kind := serverGivenName.FindStringSubmatch(first); kind == nil || kind[1] != "gen" || first == second {
				c.t.Fatalf("named %q and %q", first, second)
			}
			c.send(first, "a")
			c.holds(first, "a")
		},
		"an empty name means the last declared queue": func(c *client) {
			c.queue("older")
			c.filled("a b")
			c.exchange("x", "direct")
			c.bind("x", "", "") // With no key either, the key is the queue's name.
			c.publish("x", c.name("q"), text("c"))
			equal(c.t, "get", label(c.get("", autoAck)), "a")
			equal(c.t, "purged", c.purge(""), 2)
			c.consume("").cancel()
			c.deleteQueue("")
			equal(c.t, "which exist", []bool{c.exists("queue", "older"), c.exists("queue", "q")}, []bool{true, false})
		},
		"line breaks are stripped from names": func(c *client) {
			equal(c.t, "name", c.queue("q\r\n1").Name, c.name("q1"))
			c.exchange("x\n1", "fanout")
			c.bind("x1\r", "\nq1", "")
			c.route("x1", "a")
			c.holds("q1", "a")
		},
		"names may hold any other text": func(c *client) {
			const name = "Shop.Events:Order placed/é☃%2F"
			c.exchange(name, "fanout")
			c.boundQueue(name, name, "")
			c.route(name, "a")
			c.holds(name, "a")
		},
		"removing what is missing succeeds": func(c *client) {
			equal(c.t, "messages deleted", c.deleteQueue("q"), 0)
			c.deleteExchange("x")
			c.unbind("x", "q", "k")
			c.unbindExchange("x", "y", "k")
			c.note(c.Cancel("nobody", false))
		},
		"built-in exchanges can be redeclared": func(c *client) {
			for _, kind := range []string{"direct", "fanout", "topic", "headers"} {
				c.exchange("amq."+kind, kind)
			}
			c.exchange("amq.match", "headers")
		},
		"a redeclare ignores unknown arguments and integer width": func(c *client) {
			c.queue("q", args{"x-max-length": int8(5), "colour": "red"})
			c.queue("q", args{"x-max-length": int64(5), "x-unknown": 1}, classic)
			c.exchange("x", "direct", args{"colour": "red"})
			c.exchange("x", "direct")
		},
		"an exclusive queue has no durability to compare": func(c *client) {
			c.queue("q", exclusive)
			c.queue("q", exclusive, transient)
		},
		"storage tuning is accepted": func(c *client) {
			c.queue("lazy", args{"x-queue-mode": "lazy", "x-queue-version": 2, "x-queue-master-locator": "min-masters"})
			c.queue("q", quorum, args{"x-quorum-initial-group-size": 3, "x-queue-leader-locator": "balanced"})
		},
		"streams are refused": func(c *client) {
			differs(c.t, "has streams")
			c.queue("q", args{"x-queue-type": "stream"})
			c.closedWith("channel 406 50/10 PRECONDITION_FAILED - invalid arg 'x-queue-type' for queue 'q' in vhost '/'...")
		},
		"other exchange types are refused": func(c *client) {
			differs(c.t, "has x-local-random")
			c.exchange("x", "x-local-random")
			c.closedWith("channel 406 40/10 PRECONDITION_FAILED - unknown exchange type 'x-local-random'")
		},
		"a quorum queue has every feature": func(c *client) {
			differs(c.t, "refuses these on a quorum queue")
			name := c.queue("", quorum, transient, exclusive, autoDelete, args{"x-max-priority": 5}).Name
			c.note(c.Qos(1, 0, true))
			c.send(name, "a b")
			c.consume(name, exclusive).receives("a")
			c.depth(name, 1)
		},
		"a classic queue has every feature": func(c *client) {
			differs(c.t, "refuses these on a classic queue")
			c.queue("q", classic, args{"x-delivery-limit": 3, "x-quorum-initial-group-size": 3}, atLeastOnce, c.deadLettersTo("dead"))
		},
	}.run(t)
}

func TestRemoving(t *testing.T) {
	cases{
		"a purge spares unacknowledged messages": func(c *client) {
			c.filled("a b c")
			held := c.get("q")
			equal(c.t, "purged", c.purge("q"), 2)
			c.requeue(held)
			c.holds("q", "a*")
		},
		"a delete takes the messages and bindings": func(c *client) {
			c.exchange("x", "fanout")
			c.boundQueue("x", "q", "")
			c.route("x", "a", "b")
			equal(c.t, "deleted", c.deleteQueue("q", ifUnused), 2)
			c.queue("q")
			c.route("x", "c")
			c.holds("q", "")
		},
		"if-empty ignores unacknowledged messages": func(c *client) {
			c.filled("a")
			c.get("q")
			equal(c.t, "deleted", c.deleteQueue("q", ifEmpty), 0)
		},
		"deleting an exchange takes its bindings": func(c *client) {
			c.exchange("source", "fanout")
			c.exchange("x", "fanout")
			c.bindExchange("source", "x", "")
			c.boundQueue("x", "old", "")
			c.deleteExchange("x")
			c.exchange("x", "fanout")
			c.boundQueue("x", "new", "")
			c.route("source", "a")
			c.route("x", "b")
			c.holds("old", "")
			c.holds("new", "b")
		},
		"an exclusive queue lasts as long as its connection": func(c *client) {
			owner := c.peer()
			owner.queue("q", exclusive)
			c.must(owner.Close())
			c.send("q", "a")
			owner.sibling().holds("q", "a")
			c.must(owner.conn.Close())
			c.eventually("queue", "q", false)
		},
		"an exclusive queue goes when its socket breaks": func(c *client) {
			owner := c.peer()
			owner.queue("q", exclusive)
			owner.crash()
			c.eventually("queue", "q", false)
		},
		"an auto-delete queue goes with its last consumer": func(c *client) {
			c.filled("a", autoDelete)
			c.holds("q", "a") // A get is no consumer.
			first, second := c.peer().consume("q"), c.peer().consume("q")
			first.cancel()
			equal(c.t, "consumers", c.queue("q", passive).Consumers, 1)
			c.must(second.Close())
			c.eventually("queue", "q", false)
		},
		"an auto-delete exchange goes with its last binding": func(c *client) {
			c.exchange("upstream", "fanout", autoDelete)
			c.exchange("x", "direct", autoDelete)
			c.bindExchange("upstream", "x", "")
			c.boundQueue("x", "q", "a")
			c.bind("x", "q", "b")
			c.unbind("x", "q", "a")
			equal(c.t, "exists", c.exists("exchange", "x"), true)
			c.deleteQueue("q")
			c.eventually("exchange", "x", false)
			c.eventually("exchange", "upstream", false)
		},
	}.run(t)
}

func TestInequivalentRedeclare(t *testing.T) {
	t.Parallel()
	ttl := func(ms any) args { return args{"x-message-ttl": ms} }
	none := args{}
	for _, test := range []struct {
		kind, arg     string
		first, second option
		want          string
	}{
		{"queue", "durable", none, transient, "'false' but current is 'true'"},
		{"queue", "auto_delete", none, autoDelete, "'true' but current is 'false'"},
		{"queue", "x-message-ttl", ttl(1), ttl(2), "'2' but current is '1'"},
		{"queue", "x-message-ttl", ttl(1), none, "none but current is the value '1' of type 'signedint'"},
		{"queue", "x-message-ttl", none, ttl(int64(2)), "the value '2' of type 'long' but current is none"},
		{"queue", "x-overflow", args{"x-overflow": "drop-head"}, rejectPublish, "'reject-publish' but current is 'drop-head'"},
		{"queue", "x-single-active-consumer", none, singleActive, "the value 'true' of type 'bool' but current is none"},
		{"queue", "x-queue-type", none, quorum, "'quorum' but current is 'classic'"},
		{"queue", "x-queue-type", quorum, none, "'classic' but current is 'quorum'"},
		{"exchange", "durable", none, transient, "'false' but current is 'true'"},
		{"exchange", "auto_delete", none, autoDelete, "'true' but current is 'false'"},
		{"exchange", "internal", none, internal, "'true' but current is 'false'"},
		{"exchange", "alternate-exchange", none, args{"alternate-exchange": "a"}, "the value 'a' of type 'longstr' but current is none"},
	} {
		t.Run(test.kind+" "+test.arg, func(t *testing.T) {
			c, method := connect(t), "50/10"
			for _, o := range []option{test.first, test.second} {
				if test.kind == "queue" {
					c.queue("it", o)
				} else {
					c.exchange("it", "direct", o)
					method = "40/10"
				}
			}
			c.closedWith(fmt.Sprintf("channel 406 %s PRECONDITION_FAILED - inequivalent arg '%s' for %s 'it' in vhost '/': received %s",
				method, test.arg, test.kind, test.want))
		})
	}
}

func TestInvalidQueueArguments(t *testing.T) {
	t.Parallel()
	const overTenYears = int64(315_360_000_001)
	for _, test := range []struct {
		arg     string
		values  []any
		ownRule bool // RabbitMQ 4.2 does not know or does not check the argument.
	}{
		{arg: "x-message-ttl", values: []any{-1, "1", 1.5, nil, overTenYears}},
		{arg: "x-expires", values: []any{0, -1, "1"}},
		{arg: "x-max-length", values: []any{-1, "1"}},
		{arg: "x-max-length-bytes", values: []any{-1, "1"}},
		{arg: "x-overflow", values: []any{"nope", 1}},
		{arg: "x-dead-letter-exchange", values: []any{1}},
		{arg: "x-dead-letter-routing-key", values: []any{1, "has no exchange"}},
		{arg: "x-dead-letter-strategy", values: []any{"nope"}},
		{arg: "x-max-priority", values: []any{-1, 256, "1"}},
		{arg: "x-single-active-consumer", values: []any{"true", 1}},
		{arg: "x-queue-type", values: []any{"nope", 1}},
		{arg: "x-delivery-limit", values: []any{"1"}},
		{arg: "x-delayed-retry-min", values: []any{-1, "1"}, ownRule: true},
		{arg: "x-delayed-retry-max", values: []any{-1, "1"}, ownRule: true},
		{arg: "x-delayed-retry-multiplier", values: []any{-1, "2"}, ownRule: true},
		{arg: "x-delayed-retry-type", values: []any{"nope", 1}, ownRule: true},
		{arg: "x-message-deduplication", values: []any{1}, ownRule: true},
		{arg: "x-cache-ttl", values: []any{-1, "1"}, ownRule: true},
		{arg: "x-cache-size", values: []any{-1, "1"}, ownRule: true},
	} {
		t.Run(test.arg, func(t *testing.T) {
			if test.ownRule {
				differs(t, "ignores "+test.arg)
			}
			c := connect(t)
			want := regexp.MustCompile(`^channel 406 50/10 PRECONDITION_FAILED - invalid .*arg '` + test.arg + `' (for|in) queue 'q' in vhost '/'`)
			for _, value := range test.values {
				ch := c.sibling()
				if ch.queue("q", args{test.arg: value}); ch.err == nil {
					t.Fatalf("%#v was accepted", value)
				}
				if got := ch.closed(); !want.MatchString(got) {
					t.Errorf("%#v: %s", value, got)
				}
				equal(t, "the queue exists", c.exists("queue", "q"), false)
			}
		})
	}
}
