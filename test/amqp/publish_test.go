package amqp_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"math"
	"reflect"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
)

// returned publishes a mandatory message, and reports whether it came back before its ack.
func (c *client) returned(exchange, key string) bool {
	c.t.Helper()
	ch := c.sibling()
	c.must(ch.Confirm(false))
	returns := ch.NotifyReturn(make(chan amqp.Return, 1))
	confirms := ch.NotifyPublish(make(chan amqp.Confirmation, 1))
	c.must(ch.Publish(c.name(exchange), c.routingKey(exchange, key), true, false, text("")))
	equal(c.t, "acked", await(c.t, "a confirm", confirms).Ack, true)
	return len(returns) == 1
}

func TestMessagesArriveUnchanged(t *testing.T) {
	cases{
		"every property": func(c *client) {
			sent := amqp.Publishing{
				Headers: amqp.Table{"a": "b"}, ContentType: "text/plain", ContentEncoding: "identity",
				DeliveryMode: amqp.Persistent, Priority: 7, CorrelationId: "correlation", ReplyTo: "reply",
				Expiration: "600000", MessageId: "id", Timestamp: time.Unix(1_700_000_000, 0), Type: "type",
				UserId: "guest", AppId: "app", Body: []byte("body"),
			}
			c.queue("q")
			c.publish("", "q", sent)
			got := reflect.ValueOf(c.get("q"))
			for field, want := range reflect.ValueOf(sent).Fields() {
				equal(c.t, field.Name, got.FieldByName(field.Name).Interface(), want.Interface())
			}
		},
		"every field type": func(c *client) {
			headers := amqp.Table{
				"bool": true, "int8": int8(-8), "uint8": uint8(200), "int16": int16(-16), "uint16": uint16(60000),
				"int32": int32(math.MinInt32), "uint32": uint32(math.MaxUint32), "int64": int64(math.MinInt64),
				"float32": float32(1.5), "float64": math.Pi, "decimal": amqp.Decimal{Scale: 2, Value: 1999},
				"string": "é☃", "empty": "", "bytes": []byte{0, 0xff}, "time": time.Unix(1_700_000_000, 0), "void": nil,
				"array": []any{int32(1), "two", []any{true}}, "table": amqp.Table{"inner": amqp.Table{}},
			}
			c.queue("q")
			c.publish("", "q", withHeaders("", headers))
			equal(c.t, "headers", c.get("q").Headers, headers)
		},
		"bodies of no, one and many frames": func(c *client) {
			const frameBody = frameMax - 8
			c.carriesBodies(0, 1, frameBody, frameBody+1, 1<<20+1)
		},
	}.run(t)
}

// It has a node of its own. With the race detector, so large a body can hold a process up for
// seconds, and a cluster would rightly give up that node and the other tests' clients with it.
func TestTheLargestMessageArrivesUnchanged(t *testing.T) {
	s := newScene(t)
	url := s.nextURL()
	if !onRabbitMQ {
		url = harness.Start(t, harness.Config{}).Nodes[0].URL()
	}
	s.publisher = s.dial(url)
	s.must(s.publisher.Confirm(false))
	s.dial(url).carriesBodies(16 << 20)
}

func (c *client) carriesBodies(sizes ...int) {
	c.t.Helper()
	c.queue("q")
	received := c.consume("q", autoAck)
	for _, size := range sizes {
		body := make([]byte, size)
		_, _ = rand.Read(body) // Never fails.
		c.publish("", "q", amqp.Publishing{Body: body})
		if got := received.next().Body; !bytes.Equal(got, body) {
			c.t.Fatalf("a body of %d bytes arrived as %d other bytes", size, len(got))
		}
	}
}

func TestReturnsAndConfirms(t *testing.T) {
	cases{
		"a return carries the message": func(c *client) {
			c.exchange("x", "direct")
			returns := c.NotifyReturn(make(chan amqp.Return, 2))
			c.post("x", "k", text("not mandatory"))
			c.must(c.Publish(c.name("x"), "k", true, false, amqp.Publishing{MessageId: "id", Body: []byte("a")}))
			equal(c.t, "return", await(c.t, "a return", returns), amqp.Return{
				ReplyCode: 312, ReplyText: "NO_ROUTE", Exchange: c.name("x"), RoutingKey: "k", MessageId: "id", Body: []byte("a"),
			})
		},
		"a return comes before its ack": func(c *client) {
			c.queue("q")
			equal(c.t, "returned", []bool{c.returned("", "q"), c.returned("", "nowhere")}, []bool{false, true})
		},
		"confirms count from the select": func(c *client) {
			c.queue("q")
			c.post("", "q", text("before"))
			c.must(c.Confirm(false))
			c.must(c.Confirm(false))
			confirms := c.NotifyPublish(make(chan amqp.Confirmation, 2))
			c.post("", "nowhere", text("unroutable"))
			equal(c.t, "confirm", await(c.t, "a confirm", confirms), amqp.Confirmation{DeliveryTag: 1, Ack: true})
		},
		"acks and nacks interleave": func(c *client) {
			c.queue("q")
			c.queue("full", args{"x-max-length": 0}, rejectPublish)
			c.must(c.Confirm(false))
			queues := []string{"q", "full", "full", "q", "q", "full", "q"}
			var confirms []*amqp.DeferredConfirmation
			for _, queue := range queues {
				confirm, err := c.PublishWithDeferredConfirm("", c.name(queue), false, false, text("a"))
				c.must(err)
				confirms = append(confirms, confirm)
			}
			for i, queue := range queues {
				equal(c.t, "acked by "+queue, c.acked(confirms[i]), queue == "q")
			}
		},
		"a publish is not lost to the close behind it": func(c *client) {
			c.queue("q")
			sender := c.peer()
			sender.post("", "q", text("a"))
			c.must(sender.Close())
			c.holds("q", "a")
		},
		"nothing is published behind an error": func(c *client) {
			c.queue("q")
			c.post("", "q", text("before"))
			c.post("x", "", text("refused"))
			c.post("", "q", text("after"))
			c.closedWith("channel 404 60/40" + noExchange)
			c.sibling().holds("q", "before")
		},
	}.run(t)
}

func TestTransactions(t *testing.T) {
	begin := func(c *client) (observer *client) {
		c.must(c.Tx())
		return c.peer()
	}
	cases{
		"publishes wait for the commit": func(c *client) {
			c.queue("q")
			observer := begin(c)
			c.post("", "q", text("dropped"))
			c.must(c.TxRollback())
			c.post("", "q", text("a"))
			c.post("", "q", text("b"))
			c.sync()
			observer.holds("q", "")
			c.must(c.TxCommit())
			c.must(c.TxCommit())
			observer.holds("q", "a b")
		},
		"one of megabytes arrives whole and in order": func(c *client) {
			const messages = 6000
			c.queue("q")
			observer := begin(c)
			body := func(i int) string { return fmt.Sprintf("%0*d", 500+i%1000/999*300_000, i) }
			for i := range messages {
				c.post("", "q", text(body(i)))
			}
			c.must(c.TxCommit())
			consumer := observer.consume("q")
			for i := range messages {
				if string(consumer.next().Body) != body(i) {
					c.t.Fatalf("message %d is not in its place", i)
				}
			}
		},
		"a close rolls back": func(c *client) {
			c.filled("a")
			observer := begin(c)
			c.ack(c.get("q"))
			c.post("", "q", text("dropped"))
			c.must(c.Close())
			observer.holds("q", "a*")
		},
		"a rolled-back ack leaves the message unacknowledged": func(c *client) {
			c.filled("a b")
			observer := begin(c)
			first := c.get("q")
			c.ack(first)
			c.must(c.TxRollback())
			observer.depth("q", 1)
			c.ack(first)
			c.must(c.TxCommit())
			c.must(c.Close())
			observer.holds("q", "b")
		},
		"a requeue waits for the commit": func(c *client) {
			c.filled("a")
			observer := begin(c)
			c.requeue(c.get("q"))
			c.sync()
			observer.holds("q", "")
			c.must(c.TxCommit())
			observer.holds("q", "a*")
		},
		"an ack frees prefetch at the commit": func(c *client) {
			c.filled("a b")
			begin(c)
			c.prefetch(1)
			received := c.consume("q")
			c.ack(received.receives("a"))
			c.depth("q", 1)
			c.must(c.TxCommit())
			received.receives("b")
		},
		"a return waits for the commit": func(c *client) {
			begin(c)
			returns := c.NotifyReturn(make(chan amqp.Return, 1))
			c.must(c.Publish("", c.name("nowhere"), true, false, text("a")))
			c.sync()
			equal(c.t, "early returns", len(returns), 0)
			c.must(c.TxCommit())
			equal(c.t, "returned", string(await(c.t, "a return", returns).Body), "a")
		},
		"a full queue fails the commit": func(c *client) {
			c.filled("a", args{"x-max-length": 1}, rejectPublish)
			begin(c)
			c.post("", "q", text("b"))
			c.note(c.TxCommit())
			c.closedWith("channel 406 90/20 PRECONDITION_FAILED - ...")
		},
		"a failed commit changes nothing": func(c *client) {
			differs(c.t, "keeps the part of a transaction that worked")
			c.filled("a")
			c.queue("full", args{"x-max-length": 1}, rejectPublish)
			observer := begin(c)
			c.ack(c.get("q"))
			c.post("", "q", text("b"))
			c.post("", "full", text("fits"))
			c.post("", "full", text("overflows"))
			c.note(c.TxCommit())
			c.closedWith("channel 406 90/20 PRECONDITION_FAILED - ...")
			observer.holds("q", "a*")
			observer.holds("full", "")
		},
	}.run(t)
}
