package amqp_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

var singleActive = args{"x-single-active-consumer": true}

func TestConsumers(t *testing.T) {
	cases{
		"take turns": func(c *client) {
			c.queue("q")
			first, second, third := c.peer().consume("q"), c.peer().consume("q", autoAck), c.peer().consume("q")
			c.send("q", "a b c d e f g")
			first.receives("a d g")
			second.receives("b e")
			third.receives("c f")
		},
		"share their channel's delivery tags with get": func(c *client) {
			c.filled("a b")
			got := c.get("q")
			equal(c.t, "messages left", got.MessageCount, 1)
			delivered := c.consume("q", autoAck).receives("b")
			equal(c.t, "tags", []uint64{got.DeliveryTag, delivered.DeliveryTag}, []uint64{1, 2})
		},
		"keep their messages when cancelled": func(c *client) {
			c.filled("a b")
			received := c.consumeAs("tag", "q")
			last := received.receives("a b")
			received.cancel()
			c.send("q", "c")
			c.ack(last)
			c.consumeAs("tag", "q", autoAck).receives("c")
			c.must(c.Close())
			c.sibling().holds("q", "a*")
		},
		"hear that their queue is deleted, and may still ack": func(c *client) {
			c.filled("a")
			cancels := c.NotifyCancel(make(chan string, 1))
			held := c.consumeAs("tag", "q").receives("a")
			c.peer().deleteQueue("q")
			equal(c.t, "cancelled", await(c.t, "a cancel", cancels), "tag")
			c.ack(held)
			c.filled("b")
			c.consumeAs("tag", "q").receives("b")
		},
		"of higher priority are served until they are full": func(c *client) {
			c.queue("q")
			low, usual := c.peer().consume("q", args{"x-priority": -1}), c.peer()
			usual.prefetch(1)
			c.prefetch(2)
			middle, high := usual.consume("q"), c.consume("q", args{"x-priority": 10})
			c.send("q", "a b c d")
			c.ack(high.receives("a b"))
			middle.receives("c")
			low.receives("d")
			c.sync()
			c.send("q", "e")
			high.receives("e")
		},
		"wait behind a single active one": func(c *client) {
			c.queue("q", singleActive)
			first, second, third := c.peer().consume("q"), c.peer().consume("q"), c.peer().consume("q")
			c.send("q", "a b")
			first.receives("a b")
			c.must(first.Close())
			c.send("q", "c")
			second.receives("a* b* c")
			second.crash()
			third.receives("a* b* c*")
		},
		"do not replace a single active one that is full": func(c *client) {
			c.queue("q", singleActive)
			c.prefetch(1)
			active := c.consume("q")
			c.peer().consume("q")
			c.send("q", "a b")
			held := active.receives("a")
			c.depth("q", 1)
			c.ack(held)
			active.receives("b")
		},
		"of higher priority take over once the active one has settled": func(c *client) {
			c.filled("a", quorum, singleActive)
			held := c.consume("q").receives("a")
			high := c.peer().consume("q", args{"x-priority": 5})
			c.send("q", "b")
			c.depth("q", 1)
			c.ack(held)
			high.receives("b")
		},
		"may follow an exclusive one": func(c *client) {
			c.queue("q")
			c.peer().consume("q", exclusive).cancel()
			c.send("q", "a")
			c.consume("q", exclusive).receives("a")
		},
	}.run(t)
}

func TestConsumerTimeout(t *testing.T) {
	timeout := args{"x-consumer-timeout": 200}
	timesOut := func(onQueue, onConsumer args) func(c *client) {
		return func(c *client) {
			differs(c.t, "checks timeouts only once a minute")
			c.filled("a", onQueue)
			c.consume("q", onConsumer).receives("a")
			c.closedWith("channel 406 0/0 PRECONDITION_FAILED - delivery acknowledgement on channel 1 timed out...")
			c.sibling().holds("q", "a*")
		}
	}
	cases{"set on the queue": timesOut(timeout, nil), "set on the consumer": timesOut(nil, timeout)}.run(t)
}

func TestPrefetch(t *testing.T) {
	cases{
		"limits each consumer": func(c *client) {
			c.filled("a b c d e f")
			c.prefetch(2)
			first := c.consume("q")
			held := first.receives("a b")
			c.consume("q").receives("c d")
			c.depth("q", 2)
			c.ack(held)
			first.receives("e")
			c.depth("q", 1)
		},
		"is fixed when a consumer starts": func(c *client) {
			c.filled("a b c d e")
			c.prefetch(1)
			c.consume("q").receives("a")
			c.prefetch(3)
			c.depth("q", 4)
			c.consume("q").receives("b c d")
			c.depth("q", 1)
		},
		"if global is shared and can change": func(c *client) {
			c.filled("a b c d")
			c.queue("other")
			c.send("other", "x")
			c.must(c.Qos(2, 0, true))
			held := c.consume("other").receives("x")
			received := c.consume("q")
			received.receives("a")
			c.depth("q", 3)
			c.ack(held)
			received.receives("b")
			c.must(c.Qos(3, 0, true))
			received.receives("c")
			c.depth("q", 1)
			c.must(c.Qos(0, 0, true))
			received.receives("d")
		},
		"does not limit get or auto-ack": func(c *client) {
			c.filled("a b c d")
			c.prefetch(1)
			c.get("q")
			c.get("q")
			c.consume("q", autoAck).receives("c d")
		},
	}.run(t)
}

func TestSettling(t *testing.T) {
	// Each case holds a, b and c of the queue "a b c d", acts, and closes its channel.
	after := func(settle func(c *client), want string) func(c *client) {
		return func(c *client) {
			c.filled("a b c d")
			for range 3 {
				c.get("q")
			}
			settle(c)
			c.sync()
			c.must(c.Close())
			c.peer().holds("q", want)
		}
	}
	cases{
		"nothing":       after(func(*client) {}, "a* b* c* d"),
		"ack one":       after(func(c *client) { c.note(c.Ack(2, false)) }, "a* c* d"),
		"ack multiple":  after(func(c *client) { c.note(c.Ack(2, true)) }, "c* d"),
		"ack over gaps": after(func(c *client) { c.note(c.Ack(2, false)); c.note(c.Ack(3, true)) }, "d"),
		"ack all":       after(func(c *client) { c.note(c.Ack(0, true)); c.note(c.Ack(0, true)) }, "d"),
		"reject":        after(func(c *client) { c.note(c.Reject(1, false)) }, "b* c* d"),
		"nack multiple": after(func(c *client) { c.note(c.Nack(2, true, false)) }, "c* d"),
		"nack and requeue": after(func(c *client) {
			c.note(c.Nack(2, true, true))
			c.holds("q", "a* b* d")
		}, "c*"),
		"requeue out of order": after(func(c *client) {
			for _, tag := range []uint64{2, 3, 1} {
				c.note(c.Reject(tag, true))
			}
			c.holds("q", "a* b* c* d")
		}, ""),
		"recover": after(func(c *client) {
			c.recoverAll(true)
			c.holds("q", "a* b* c* d")
		}, ""),
		"a requeued message comes back with a new tag": func(c *client) {
			c.filled("a b")
			c.prefetch(1)
			received := c.consume("q")
			received.receives("a")
			c.recoverAll(true)
			again := received.receives("a*")
			equal(c.t, "tag", again.DeliveryTag, 2)
			c.ack(again)
			received.receives("b")
		},
		"a channel error requeues": func(c *client) {
			c.filled("a")
			c.get("q")
			c.exchange("x", "direct", passive)
			c.closedWith("channel 404 40/10" + noExchange)
			c.sibling().holds("q", "a*")
		},
		"auto-ack is final": func(c *client) {
			c.filled("a b")
			c.get("q", autoAck)
			c.consume("q", autoAck).receives("b")
			c.must(c.Close())
			c.sibling().holds("q", "")
		},
	}.run(t)
}

func TestMessagePriorities(t *testing.T) {
	// Each body is a letter for its order of publishing, after a digit for its priority.
	ordered := func(a args, want string) func(c *client) {
		return func(c *client) {
			c.queue("q", a)
			for _, body := range []string{"0a", "5b", "1c", "9d", "5e", "3f"} {
				c.publish("", "q", amqp.Publishing{Priority: body[0] - '0', Body: []byte(body)})
			}
			c.holds("q", want)
		}
	}
	cases{
		"are strict":                ordered(args{"x-max-priority": 10}, "9d 5b 5e 3f 1c 0a"),
		"are capped":                ordered(args{"x-max-priority": 3}, "5b 9d 5e 3f 1c 0a"),
		"are off on classic queues": ordered(classic, "0a 5b 1c 9d 5e 3f"),
		"are on for quorum queues": func(c *client) {
			differs(c.t, "4.2 has only two priorities on quorum queues")
			// As in RabbitMQ 4.3, a message with no priority has 4. amqp091-go sends none for 0.
			ordered(quorum, "9d 5b 5e 0a 3f 1c")(c)
		},
		"outlast a requeue": func(c *client) {
			c.filled("low", args{"x-max-priority": 5})
			held := c.get("q")
			c.publish("", "q", amqp.Publishing{Priority: 5, Body: []byte("high")})
			c.requeue(held)
			c.holds("q", "high low*")
		},
	}.run(t)
}

func TestDirectReplyTo(t *testing.T) {
	const replyTo = "amq.rabbitmq.reply-to"
	request := amqp.Publishing{ReplyTo: replyTo, Body: []byte("ping")}
	refused := func(do func(c *client), want string) func(c *client) {
		return func(c *client) { do(c); c.closedWith(want) }
	}
	cases{
		"reaches the one requester, from every node": func(c *client) {
			c.queue("q")
			replies, bystander := c.consume(replyTo, autoAck), c.sibling().consume(replyTo, autoAck)
			for range 3 {
				c.post("", "q", request)
				server := c.peer()
				address := server.get("q", autoAck).ReplyTo
				matches(c.t, address, replyTo+"....")
				server.post("", address, text("pong"))
				equal(c.t, "key", replies.receives("pong").RoutingKey, address)
			}
			bystander.post("", "q", request)
			c.send(c.get("q").ReplyTo, "own")
			bystander.receives("own")
		},
		"shows whether the requester is there": func(c *client) {
			c.queue("q")
			replies := c.consume(replyTo, autoAck)
			c.post("", "q", request)
			server := c.peer()
			address := server.get("q").ReplyTo
			equal(c.t, "probe", server.queue(address, passive), amqp.Queue{Name: address, Consumers: 1})
			equal(c.t, "returned", server.returned("", address), false)
			replies.cancel()
			server.eventually("queue", address, false)
			c.send(address, "dropped")
		},
		"can be used again after a cancel": func(c *client) {
			c.queue("q")
			c.consume(replyTo, autoAck).cancel()
			replies := c.consume(replyTo, autoAck)
			c.post("", "q", request)
			c.send(c.get("q").ReplyTo, "pong")
			replies.receives("pong")
		},
		"answers Spring's probe": func(c *client) {
			equal(c.t, "probe", c.queue(replyTo, passive), amqp.Queue{Name: replyTo, Consumers: 1})
		},
		"needs a consumer": refused(func(c *client) { c.post("", "q", request) },
			"channel 406 60/40 PRECONDITION_FAILED - fast reply consumer does not exist"),
		"needs auto-ack": refused(func(c *client) { c.consume(replyTo) },
			"channel 406 60/20 PRECONDITION_FAILED - reply consumer cannot acknowledge"),
		"takes one consumer a channel": refused(func(c *client) { c.consume(replyTo, autoAck); c.consume(replyTo, autoAck) },
			"channel 406 60/20 PRECONDITION_FAILED - reply consumer already set"),
	}.run(t)
}
