package amqp_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var atLeastOnce = args{"x-dead-letter-strategy": "at-least-once"}

// deaths sums up a delivery's x-death as "reason queue count", newest first.
func (c *client) deaths(d amqp.Delivery) string {
	var summary []string
	entries, _ := d.Headers["x-death"].([]any)
	for _, entry := range entries {
		death, _ := entry.(amqp.Table)
		summary = append(summary, fmt.Sprint(death["reason"], " ", death["queue"], " ", death["count"]))
	}
	return c.short(strings.Join(summary, ", "))
}

func TestDeathHeaders(t *testing.T) {
	diesOf := func(reason string, a args, kill func(c *client)) func(c *client) {
		return func(c *client) {
			c.exchange("x", "direct")
			c.exchange("dlx", "direct")
			c.boundQueue("dlx", "dead", "k")
			c.queue("q", a, args{"x-dead-letter-exchange": c.name("dlx")})
			c.bind("x", "q", "k")
			c.publish("x", "k", amqp.Publishing{
				Expiration: "600000", MessageId: "id", DeliveryMode: amqp.Persistent, Body: []byte("a"),
				Headers: amqp.Table{"own": "header", "CC": []any{"cc"}, "BCC": []any{"bcc"}},
			})
			kill(c)

			d := c.get("dead")
			equal(c.t, "message", []any{label(d), d.Exchange, d.RoutingKey, d.Expiration, d.MessageId, d.DeliveryMode},
				[]any{"a", c.name("dlx"), "k", "", "id", amqp.Persistent})
			equal(c.t, "deaths", c.deaths(d), reason+" q 1")
			died, _ := d.Headers["x-death"].([]any)[0].(amqp.Table)["time"].(time.Time)
			if time.Since(died).Abs() > 5*time.Minute {
				c.t.Errorf("died at %v", died)
			}
			equal(c.t, "headers", d.Headers, amqp.Table{
				"own": "header", "CC": []any{"cc"},
				"x-death": []any{amqp.Table{
					"count": int64(1), "exchange": c.name("x"), "queue": c.name("q"), "reason": reason,
					"routing-keys": []any{"k", "cc"}, "time": died, "original-expiration": "600000",
				}},
				"x-first-death-exchange": c.name("x"), "x-first-death-queue": c.name("q"), "x-first-death-reason": reason,
				"x-last-death-exchange": c.name("x"), "x-last-death-queue": c.name("q"), "x-last-death-reason": reason,
			})
		}
	}
	cases{
		"reject":         diesOf("rejected", nil, func(c *client) { c.reject(c.get("q")) }),
		"nack":           diesOf("rejected", quorum, func(c *client) { c.note(c.get("q").Nack(true, false)) }),
		"expiry":         diesOf("expired", args{"x-message-ttl": 1}, func(*client) {}),
		"length":         diesOf("maxlen", args{"x-max-length": 0}, func(*client) {}),
		"delivery limit": diesOf("delivery_limit", args{"x-queue-type": "quorum", "x-delivery-limit": 0}, func(c *client) { c.requeue(c.get("q")) }),
	}.run(t)
}

func TestDeadLetters(t *testing.T) {
	replaces := func(forged amqp.Table) func(c *client) {
		return func(c *client) {
			c.queue("q", c.deadLettersTo("dead"))
			c.publish("", "q", withHeaders("a", forged))
			alive := c.get("q")
			equal(c.t, "headers before", alive.Headers, forged)
			c.reject(alive)
			dead := c.get("dead")
			equal(c.t, "deaths", c.deaths(dead), "rejected q 1")
			equal(c.t, "first queue", dead.Headers["x-first-death-queue"], any(c.name("q")))
		}
	}
	cases{
		"count by queue and reason, newest first": func(c *client) {
			c.queue("wait", args{"x-message-ttl": 1}, c.deadLettersBackTo("q"))
			c.filled("a", c.deadLettersBackTo("wait"))
			c.reject(c.get("q"))
			c.reject(c.get("q"))
			d := c.get("q")
			equal(c.t, "deaths", c.deaths(d), "expired wait 2, rejected q 2")
			equal(c.t, "first and last", []any{d.Headers["x-first-death-reason"], d.Headers["x-last-death-reason"]},
				[]any{"rejected", "expired"})
		},
		"move a repeated death to the front": func(c *client) {
			c.queue("other", c.deadLettersBackTo("q"))
			c.filled("a", c.deadLettersBackTo("other"))
			for _, queue := range []string{"q", "other", "q"} {
				c.reject(c.get(queue))
			}
			equal(c.t, "deaths", c.deaths(c.get("other")), "rejected q 2, rejected other 1")
		},
		"start with no attempts": func(c *client) {
			differs(c.t, "4.2 carries the count from one quorum queue to the next")
			c.queue("dead", quorum)
			c.filled("a", quorum, c.deadLettersBackTo("dead"))
			c.requeue(c.get("q"))
			c.reject(c.get("q"))
			d := c.get("dead")
			equal(c.t, "dead letter", []any{label(d), d.Headers["x-delivery-count"]}, []any{"a", nil})
		},
		"keep their order": func(c *client) {
			c.filled("a b c", c.deadLettersTo("dead"))
			c.note(c.consume("q").receives("a b c").Nack(true, false))
			c.holds("dead", "a b c")
		},
		"follow all their keys, unless the queue gives one": func(c *client) {
			c.exchange("dlx", "direct")
			for _, key := range []string{"cc", "bcc", "given"} {
				c.boundQueue("dlx", key, key)
			}
			doomed := args{"x-message-ttl": 0, "x-dead-letter-exchange": c.name("dlx")}
			c.queue("keyed", doomed, args{"x-dead-letter-routing-key": "given"})
			c.queue("q", doomed)
			copies := amqp.Table{"CC": []any{"cc"}, "BCC": []any{"bcc"}}
			c.publish("", "keyed", withHeaders("a", copies))
			c.holds("given", "a")
			c.publish("", "q", withHeaders("b", copies))
			c.holds("cc", "b")
			c.holds("bcc", "b")
		},
		"stop at a cycle with no reject in it": func(c *client) {
			c.exchange("dlx", "fanout")
			c.boundQueue("dlx", "seen", "")
			c.queue("q", args{"x-message-ttl": 1, "x-dead-letter-exchange": c.name("dlx")})
			c.bind("dlx", "q", "")
			c.send("q", "a")
			c.pass(100)
			c.holds("seen", "a")
			c.holds("q", "")
		},
		"are not made by a purge or a delete": func(c *client) {
			c.filled("a", c.deadLettersTo("dead"))
			c.purge("q")
			c.send("q", "b")
			c.deleteQueue("q")
			c.holds("dead", "")
		},
		"replace a client's history": replaces(amqp.Table{
			"x-death":             []any{amqp.Table{"queue": "old", "reason": "expired", "count": int64(9)}},
			"x-first-death-queue": "old",
		}),
		"replace a history that is a string": replaces(amqp.Table{"x-death": "junk"}),
		"replace a history of junk":          replaces(amqp.Table{"x-death": []any{int32(1), amqp.Table{"count": "x"}, nil}}),
	}.run(t)
}

func TestParking(t *testing.T) {
	differs(t, "drops what Warren parks")
	const parked = "amq.parked.q"
	once := args{"x-delivery-limit": 0}
	reject := func(c *client) { c.reject(c.get("q")) }
	requeue := func(c *client) { c.requeue(c.get("q")) }
	missing := args{"x-dead-letter-exchange": "no such exchange"}
	unbound := args{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "no such queue"}
	parks := func(death string, kill func(c *client), o ...option) func(c *client) {
		return func(c *client) {
			c.filled("a", o...)
			kill(c)
			c.eventually("queue", parked, true)
			d := c.get(parked)
			equal(c.t, "parked", []string{label(d), c.deaths(d)}, []string{"a", death + " q 1"})
			c.holds("q", "")
		}
	}
	drops := func(kill func(c *client), o ...option) func(c *client) {
		return func(c *client) {
			c.filled("a", o...)
			kill(c)
			c.holds("q", "")
			equal(c.t, "a parking queue exists", c.exists("queue", parked), false)
		}
	}
	nothing := func(*client) {}
	cases{
		"past the delivery limit":              parks("delivery_limit", requeue, once),
		"when the exchange is missing":         parks("rejected", reject, missing),
		"when it expires into a missing one":   parks("expired", nothing, missing, args{"x-message-ttl": 1}),
		"with no binding, if at least once":    parks("rejected", reject, unbound, atLeastOnce),
		"on overflow, if at least once":        parks("maxlen", nothing, missing, atLeastOnce, args{"x-max-length": 0}),
		"not with no binding otherwise":        drops(reject, unbound),
		"not on overflow otherwise":            drops(nothing, missing, args{"x-max-length": 0}),
		"not on a reject with no exchange set": drops(reject),
		"not from an exclusive queue":          drops(requeue, once, exclusive),
		"not from an auto-delete queue":        drops(requeue, once, autoDelete),
		"when the target is full": func(c *client) {
			c.queue("full", args{"x-max-length": 0}, rejectPublish)
			parks("rejected", reject, c.deadLettersBackTo("full"))(c)
		},
		"never twice, and the queue is an ordinary one": func(c *client) {
			c.filled("a", quorum, once)
			requeue(c)
			for range 25 {
				c.requeue(c.get(parked))
			}
			c.depth(parked, 1)
			equal(c.t, "deleted", c.deleteQueue(parked), 1)
			c.send("q", "b")
			requeue(c)
			c.holds(parked, "b")
		},
	}.run(t)
}
