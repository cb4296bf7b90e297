package amqp_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
)

var rejectPublish = args{"x-overflow": "reject-publish"}

// neverMS is a delay that no test outlasts. Cut to 32 bits, it would be one millisecond.
const neverMS = int64(1<<32 + 1)

func expiring(body, ms string) amqp.Publishing {
	return amqp.Publishing{Body: []byte(body), Expiration: ms}
}

// notBefore checks that something which was to wait for ms from start did. The broker's
// clock counts whole milliseconds and may run slightly apart from ours.
func notBefore(t *testing.T, start time.Time, ms int) {
	t.Helper()
	if waited := time.Since(start); waited < time.Duration(ms)*time.Millisecond*9/10 {
		t.Fatalf("waited %v of %d ms", waited, ms)
	}
}

// pass lets ms go by on the broker's own clock.
func (c *client) pass(ms int) {
	c.t.Helper()
	c.queue("timer", args{"x-message-ttl": ms}, c.deadLettersTo("bell"))
	c.send("timer", "ring")
	c.get("bell", autoAck)
	c.deleteQueue("timer")
}

func TestMessageExpiry(t *testing.T) {
	expires := func(a args, ms string) func(c *client) {
		return func(c *client) {
			c.queue("q", a, c.deadLettersTo("dead"))
			start := time.Now()
			c.publish("", "q", expiring("a", ms))
			c.consume("dead").receives("a")
			notBefore(c.t, start, 200)
			c.holds("q", "")
		}
	}
	cases{
		"by the queue":              expires(args{"x-message-ttl": 200}, ""),
		"by the message":            expires(nil, "200"),
		"by the queue, if sooner":   expires(args{"x-message-ttl": 200}, "600000"),
		"by the message, if sooner": expires(args{"x-message-ttl": 600000}, "200"),
		"past 32 bits": func(c *client) {
			c.filled("a", args{"x-message-ttl": neverMS, "x-expires": neverMS})
			c.publish("", "q", expiring("b", "4294967297"))
			c.pass(50)
			c.holds("q", "a b")
		},
		"of zero still feeds a consumer that is ready": func(c *client) {
			c.filled("unheard", args{"x-message-ttl": 0}, c.deadLettersTo("dead"))
			c.holds("dead", "unheard")
			received := c.consume("q")
			c.send("q", "a")
			received.receives("a")
		},
		"spares a held message until it is requeued": func(c *client) {
			c.queue("q", args{"x-message-ttl": 50}, c.deadLettersTo("dead"))
			received := c.consume("q")
			c.send("q", "a")
			held := received.receives("a")
			received.cancel()
			c.pass(100)
			c.holds("dead", "")
			c.requeue(held)
			c.holds("dead", "a")
		},
		"in one queue leaves the copy in another": func(c *client) {
			c.exchange("x", "fanout")
			c.queue("brief", args{"x-message-ttl": 1})
			c.bind("x", "brief", "")
			c.boundQueue("x", "q", "")
			c.route("x", "a")
			c.depth("brief", 0)
			c.holds("q", "a")
		},
		"happens anywhere in the queue": func(c *client) {
			differs(c.t, "expires messages only at the head")
			c.filled("a", c.deadLettersTo("dead"))
			c.publish("", "q", expiring("brief", "50"))
			c.send("q", "b")
			c.holds("dead", "brief")
			c.holds("q", "a b")
		},
	}.run(t)
}

func TestQueueExpiry(t *testing.T) {
	const ms = 4000
	expiry := args{"x-expires": ms}
	renewedBy := func(use func(c *client)) func(c *client) {
		return func(c *client) {
			c.queue("q", expiry, c.deadLettersTo("dead"))
			c.pass(ms / 4)
			start := time.Now()
			use(c)
			c.awaitExpiry("q")
			notBefore(c.t, start, ms)
		}
	}
	cases{
		"is renewed by a get":       renewedBy(func(c *client) { c.poll("q") }),
		"is renewed by a redeclare": renewedBy(func(c *client) { c.queue("q", expiry, c.deadLettersTo("dead")) }),
		"waits for the last consumer": func(c *client) {
			c.queue("q", expiry)
			received := c.consume("q")
			c.pass(ms + 100)
			c.send("q", "a")
			received.receives("a")
			received.cancel()
			c.awaitExpiry("q")
		},
		"makes no dead letters": func(c *client) {
			c.filled("a", args{"x-expires": 500}, c.deadLettersTo("dead"))
			c.awaitExpiry("q")
			c.holds("dead", "")
		},
	}.run(t)
}

// awaitExpiry watches a queue by publishing to it, which must not renew it as a declare would.
func (c *client) awaitExpiry(queue string) {
	c.t.Helper()
	harness.Eventually(c.t, queue+" to expire", func() error {
		if !c.returned("", queue) {
			return errors.New("it still takes messages")
		}
		return nil
	})
}

func TestLengthLimits(t *testing.T) {
	// Each case offers four messages, and lists those nacked, kept and dead-lettered.
	overflows := func(limit args, overflow, nacked, kept, dead string) func(c *client) {
		return func(c *client) {
			c.queue("q", limit, args{"x-overflow": overflow}, c.deadLettersTo("dead"))
			var refused []string
			for _, body := range []string{"aa", "bb", "cc", "dd"} {
				if !c.offer("", "q", text(body)) {
					refused = append(refused, body)
				}
			}
			equal(c.t, "nacked", strings.Join(refused, " "), nacked)
			c.holds("q", kept)
			c.holds("dead", dead)
		}
	}
	two, fiveBytes := args{"x-max-length": 2}, args{"x-max-length-bytes": 5}
	cases{
		"drop the head":            overflows(two, "drop-head", "", "cc dd", "aa bb"),
		"drop the head, by bytes":  overflows(fiveBytes, "drop-head", "", "cc dd", "aa bb"),
		"reject":                   overflows(two, "reject-publish", "cc dd", "aa bb", ""),
		"reject, by bytes":         overflows(fiveBytes, "reject-publish", "cc dd", "aa bb", ""),
		"reject to dead letters":   overflows(two, "reject-publish-dlx", "cc dd", "aa bb", "cc dd"),
		"of zero drop all":         overflows(args{"x-max-length": 0}, "drop-head", "", "", "aa bb cc dd"),
		"the tighter of two holds": overflows(args{"x-max-length": 3, "x-max-length-bytes": 2}, "drop-head", "", "dd", "aa bb cc"),
		"of zero still feed a consumer that is ready": func(c *client) {
			c.queue("q", args{"x-max-length": 0})
			received := c.consume("q")
			c.send("q", "a")
			received.receives("a")
		},
		"of zero feed a ready consumer even if they reject": func(c *client) {
			differs(c.t, "rejects the message")
			c.queue("q", args{"x-max-length": 0}, rejectPublish)
			received := c.consume("q")
			c.send("q", "a")
			received.receives("a")
		},
		"spare a requeued message that a consumer is ready for": func(c *client) {
			differs(c.t, "drops it first")
			c.queue("q", args{"x-max-length": 0})
			received := c.consume("q")
			c.send("q", "a")
			c.requeue(received.next())
			received.receives("a*")
		},
		"do not count held messages": func(c *client) {
			c.filled("a", args{"x-max-length": 1}, rejectPublish)
			held := c.get("q")
			c.send("q", "b")
			c.requeue(held)
			c.holds("q", "a* b")
		},
		"apply to a requeue": func(c *client) {
			c.filled("a", args{"x-max-length": 1}, c.deadLettersTo("dead"))
			held := c.get("q")
			c.send("q", "b")
			c.requeue(held)
			c.holds("dead", "a")
			c.holds("q", "b")
		},
		"of one queue nack a publish that the others keep": func(c *client) {
			c.exchange("x", "fanout")
			c.queue("full", args{"x-max-length": 0}, rejectPublish)
			c.bind("x", "full", "")
			c.boundQueue("x", "q", "")
			equal(c.t, "acked", c.offer("x", "", text("a")), false)
			c.holds("q", "a")
		},
	}.run(t)
}

func TestDeliveryLimit(t *testing.T) {
	// requeues hands the message back after each of n deliveries, which must count themselves.
	requeues := func(c *client, n int64) {
		for attempt := range n {
			d := c.get("q")
			var want any
			if attempt > 0 {
				want = attempt
			}
			equal(c.t, "x-delivery-count", d.Headers["x-delivery-count"], want)
			c.requeue(d)
		}
	}
	allows := func(deliveries int64, o ...option) func(c *client) {
		return func(c *client) {
			c.filled("a", append(o, c.deadLettersTo("dead"))...)
			requeues(c, deliveries)
			equal(c.t, "deaths", c.deaths(c.get("dead")), "delivery_limit q 1")
			c.holds("q", "")
		}
	}
	cases{
		"N allows N+1 deliveries":  allows(3, quorum, args{"x-delivery-limit": 2}),
		"zero allows one":          allows(1, quorum, args{"x-delivery-limit": 0}),
		"is 20 for a quorum queue": allows(21, quorum),
		"works on a classic queue": func(c *client) {
			differs(c.t, "has no delivery limit on classic queues")
			allows(2, classic, args{"x-delivery-limit": 1})(c)
		},
		"is lifted by -1": func(c *client) {
			c.filled("a", quorum, args{"x-delivery-limit": -1})
			requeues(c, 25)
			c.holds("q", "a*")
		},
		"is absent from a classic queue": func(c *client) {
			c.filled("a")
			for range 25 {
				c.requeue(c.get("q"))
			}
			c.holds("q", "a*")
		},
		"counts a consumer's crash": func(c *client) {
			c.filled("poison", quorum, args{"x-delivery-limit": 1}, c.deadLettersTo("dead"))
			for _, want := range []string{"poison", "poison*"} {
				victim := c.peer().consume("q")
				victim.receives(want)
				victim.crash()
			}
			c.holds("dead", "poison")
		},
	}.run(t)
}
