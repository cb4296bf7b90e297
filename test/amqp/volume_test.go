package amqp_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/fsm/command"
)

// backlog messages of 1 kB are more than one batch holds.
const backlog = 1200

func numbered(n int) amqp.Publishing {
	return amqp.Publishing{MessageId: strconv.Itoa(n), Body: []byte(strings.Repeat(fmt.Sprintf("%8d", n), 128))}
}

func (c *client) postBacklog(queue string) {
	for n := range backlog {
		c.post("", queue, numbered(n))
	}
}

func (c *client) isNumber(d amqp.Delivery, n int) {
	c.t.Helper()
	if want := numbered(n); d.MessageId != want.MessageId || string(d.Body) != string(want.Body) {
		c.t.Fatalf("got message %s with the body %.16q, want %d", d.MessageId, d.Body, n)
	}
}

// receivesFrom expects the rest of the backlog.
func (c consumer) receivesFrom(first int) {
	c.t.Helper()
	for n := first; n < backlog; n++ {
		c.isNumber(c.next(), n)
	}
}

func TestBacklogs(t *testing.T) {
	filled := func(test func(c *client)) func(c *client) {
		return func(c *client) {
			c.queue("q")
			c.peer().postBacklog("q")
			c.depth("q", backlog)
			test(c)
		}
	}
	cases{
		"reach a consumer that never acks": func(c *client) {
			c.queue("q")
			for range command.DeliveryWindow + 1 {
				c.post("", "q", text(""))
			}
			received := c.consume("q")
			for range command.DeliveryWindow + 1 {
				received.next()
			}
		},
		"survive an auto-ack consumer's cancel": filled(func(c *client) {
			first := c.consume("q", autoAck)
			c.isNumber(first.next(), 0)
			first.cancel()
			n := 1
			for d := range first.deliveries {
				c.isNumber(d, n)
				n++
			}
			c.peer().consume("q", autoAck).receivesFrom(n)
			c.holds("q", "")
		}),
		"return in order after a crash": filled(func(c *client) {
			victim := c.peer().consume("q")
			victim.ack(victim.next())
			victim.sync()
			victim.crash()
			c.depth("q", backlog-1)
			c.consume("q").receivesFrom(1)
		}),
		"move from queue to queue in one transaction": filled(func(c *client) {
			c.queue("copy")
			c.must(c.Tx())
			c.consume("q").receivesFrom(0)
			c.postBacklog("copy")
			c.note(c.Ack(0, true))
			c.must(c.TxCommit())
			c.must(c.Close())
			observer := c.peer()
			observer.consume("copy", autoAck).receivesFrom(0)
			observer.holds("q", "")
		}),
		"are dead-lettered in order": func(c *client) {
			c.queue("q", c.deadLettersTo("dead"))
			c.postBacklog("q")
			c.consume("q").receivesFrom(0)
			c.note(c.Nack(0, true, false))
			c.peer().consume("dead", autoAck).receivesFrom(0)
		},
		"expire in order": func(c *client) {
			c.queue("q", args{"x-message-ttl": 100}, c.deadLettersTo("dead"))
			c.postBacklog("q")
			c.peer().consume("dead", autoAck).receivesFrom(0)
		},
		"are shared out once among many channels": filled(func(c *client) {
			ids := make(chan string, 2*backlog)
			for range 3 {
				conn := c.peer()
				for range 10 {
					worker := conn.sibling()
					worker.prefetch(5)
					deliveries := worker.consume("q").deliveries
					go func() {
						for d := range deliveries {
							ids <- d.MessageId
							_ = d.Ack(false) // A refusal closes the channel, which fails the test.
						}
					}()
				}
			}
			seen := map[string]bool{}
			for range backlog {
				seen[await(c.t, "a delivery", ids)] = true
			}
			equal(c.t, "different messages", len(seen), backlog)
			c.holds("q", "")
		}),
	}.run(t)
}
