package amqp_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestDelayedExchange(t *testing.T) {
	differs(t, "needs a retired plugin for delayed messages")
	const kind = "x-delayed-message"
	delayed := func(body string, ms any) amqp.Publishing { return withHeaders(body, amqp.Table{"x-delay": ms}) }
	declare := func(c *client) {
		c.exchange("x", kind, args{"x-delayed-type": "topic"})
		c.boundQueue("x", "q", "k.*")
	}
	refuses := func(a args) func(c *client) {
		return func(c *client) {
			c.exchange("x", kind, a)
			if got := c.closed(); !strings.HasPrefix(got, "channel 406 40/10") || !strings.Contains(got, "x-delayed-type") {
				c.t.Fatal(got)
			}
		}
	}
	cases{
		"delivers when due, without holding up the rest": func(c *client) {
			declare(c)
			received, start := c.consume("q"), time.Now()
			c.publish("x", "k.1", delayed("never", neverMS))
			c.publish("x", "k.1", text("plain"))
			c.publish("x", "k.1", delayed("negative", -5))
			c.publish("x", "unbound", delayed("unrouted", 1))
			c.publish("x", "k.1", delayed("late", int16(300)))
			d := received.receives("plain negative late")
			notBefore(c.t, start, 300)
			equal(c.t, "source", []string{c.short(d.Exchange), d.RoutingKey}, []string{"x", "k.1"})
		},
		"keeps the order of equal delays": func(c *client) {
			declare(c)
			for _, body := range []string{"a", "b", "c"} {
				c.post("x", "k.1", delayed(body, 100))
			}
			c.holds("q", "a b c")
		},
		"starts a message's expiry when it is due": func(c *client) {
			declare(c)
			received, message := c.consume("q"), delayed("a", 300)
			message.Expiration = "100"
			c.publish("x", "k.1", message)
			received.receives("a")
		},
		"negates the header, so that a copy is not delayed again": func(c *client) {
			declare(c)
			c.publish("x", "k.1", delayed("a", "20"))
			equal(c.t, "x-delay", fmt.Sprint(c.get("q").Headers["x-delay"]), "-20")
		},
		"does not return what it holds": func(c *client) {
			declare(c)
			returns := c.NotifyReturn(make(chan amqp.Return, 2))
			c.must(c.Publish(c.name("x"), "unbound", true, false, delayed("held", neverMS)))
			c.must(c.Publish(c.name("x"), "unbound", true, false, text("plain")))
			equal(c.t, "returned", string(await(c.t, "a return", returns).Body), "plain")
		},
		"needs a type":       refuses(nil),
		"needs a known type": refuses(args{"x-delayed-type": "nope"}),
		"needs another type": refuses(args{"x-delayed-type": kind}),
	}.run(t)
}

func TestRetryWithBackoff(t *testing.T) {
	differs(t, "4.2 requeues at once")
	waits := func(a args, delays ...int) func(c *client) {
		return func(c *client) {
			c.filled("a", a)
			received := c.consume("q")
			d := received.receives("a")
			for _, ms := range delays {
				start := time.Now()
				c.requeue(d)
				d = received.receives("a*")
				notBefore(c.t, start, ms)
			}
		}
	}
	// Each case hands back three messages in three ways, and lists those that do not wait.
	atOnce := func(kind, want string) func(c *client) {
		return func(c *client) {
			c.filled("rejected nacked lost next", args{"x-delayed-retry-min": neverMS, "x-delayed-retry-type": kind})
			rejected, nacked := c.get("q"), c.get("q")
			c.get("q")
			c.note(rejected.Reject(true))
			c.note(nacked.Nack(false, true))
			c.must(c.Close())
			c.sibling().holds("q", want)
		}
	}
	cases{
		"grows with each attempt": waits(args{"x-delayed-retry-min": 100}, 100, 200, 300),
		"grows by a multiplier":   waits(args{"x-delayed-retry-min": 50, "x-delayed-retry-multiplier": 3}, 50, 150, 450),
		"stops at the maximum": waits(args{"x-delayed-retry-min": 50, "x-delayed-retry-multiplier": 10000, "x-delayed-retry-max": 200},
			50, 200, 200),
		"for all":      atOnce("all", "next"),
		"for failed":   atOnce("failed", "nacked* next"),
		"for returned": atOnce("returned", "rejected* lost* next"),
		"disabled":     atOnce("disabled", "rejected* nacked* lost* next"),
		"ends at the delivery limit": func(c *client) {
			c.filled("a", args{"x-delayed-retry-min": 20, "x-delivery-limit": 1}, c.deadLettersTo("dead"))
			c.requeue(c.get("q"))
			c.requeue(c.get("q"))
			c.holds("dead", "a")
		},
		"ends at the message's expiry": func(c *client) {
			c.queue("q", args{"x-delayed-retry-min": neverMS, "x-message-ttl": 300}, c.deadLettersTo("dead"))
			received := c.consume("q")
			c.send("q", "a")
			c.requeue(received.next())
			c.holds("dead", "a")
		},
	}.run(t)
}

func identified(body, id string) amqp.Publishing {
	return amqp.Publishing{Body: []byte(body), MessageId: id}
}

func TestDeduplication(t *testing.T) {
	differs(t, "needs a plugin for deduplication")
	deduplicating := args{"x-message-deduplication": true}
	// Each message is named for its ID, and all must be confirmed.
	send := func(c *client, ids string) {
		for id := range strings.FieldsSeq(ids) {
			c.publish("", "q", identified(id, id))
		}
	}
	cases{
		"outlasts the message and the connection": func(c *client) {
			c.queue("q", deduplicating)
			send(c, "a b a")
			c.holds("q", "a b")
			c.post("", "q", identified("again", "a"))
			c.holds("q", "")
		},
		"prefers the header to the message ID": func(c *client) {
			c.queue("q", deduplicating)
			for _, m := range [][3]string{{"a", "1", "same"}, {"b", "2", "same"}, {"c", "1", "other"}} {
				message := identified(m[0], m[2])
				message.Headers = amqp.Table{"x-deduplication-header": m[1]}
				c.publish("", "q", message)
			}
			c.holds("q", "a b")
		},
		"passes messages with no ID": func(c *client) {
			c.filled("a a", deduplicating)
			c.holds("q", "a a")
		},
		"is per queue": func(c *client) {
			c.exchange("x", "fanout")
			c.queue("q", deduplicating)
			c.bind("x", "q", "")
			c.boundQueue("x", "plain", "")
			c.publish("x", "", identified("a", "1"))
			c.publish("x", "", identified("b", "1"))
			c.holds("q", "a")
			c.holds("plain", "a b")
		},
		"does not return a duplicate, or drop a requeue": func(c *client) {
			c.queue("q", deduplicating)
			returns := c.NotifyReturn(make(chan amqp.Return, 2))
			send(c, "a")
			c.must(c.Publish("", c.name("q"), true, false, identified("again", "a")))
			c.requeue(c.get("q"))
			c.holds("q", "a*")
			equal(c.t, "returns", len(returns), 0)
		},
		"forgets in time": func(c *client) {
			c.queue("q", deduplicating, args{"x-cache-ttl": 100})
			send(c, "a")
			c.pass(150)
			send(c, "a")
			c.holds("q", "a a")
		},
		"forgets the oldest when full": func(c *client) {
			c.queue("q", deduplicating, args{"x-cache-size": 2})
			send(c, "a b c c b a")
			c.holds("q", "a b c a")
		},
		"does not remember what it nacked": func(c *client) {
			c.queue("q", deduplicating, args{"x-max-length": 1}, rejectPublish)
			send(c, "a a") // A duplicate needs no room.
			equal(c.t, "acked", c.offer("", "q", identified("b", "b")), false)
			c.holds("q", "a")
			send(c, "b")
			c.holds("q", "b")
		},
	}.run(t)
}
