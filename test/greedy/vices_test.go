//go:build linux

package greedy_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"

	wire "warren/amqpwire"
)

type vice struct {
	name string
	act  func(*client)
}

func (v vice) String() string { return v.name }

var vices = []vice{
	{"tiny", func(c *client) { c.flood("amq.direct", c.sharedQueue(), 0) }},
	{"large", func(c *client) { c.flood("amq.direct", c.sharedQueue(), pick(c.dice, 10_000, 1<<20, 15<<20)) }},
	{"wide", func(c *client) { c.flood("amq.fanout", "", pick(c.dice, 0, 1000)) }},
	{"delayed", func(c *client) { c.flood(delayer, pick(c.dice, "wide", "lost", c.sharedQueue()), 10) }},
	{"dying", func(c *client) { c.flood("amq.direct", pick(c.dice, "expiring", "short", "resting", "retrying"), 10) }},
	{"unique", func(c *client) { c.flood("amq.direct", "unique", 0) }},
	{"declares", (*client).declare},
	{"crowds", (*client).crowd},
	{"consumers", (*client).consume},
	{"gets", (*client).get},
	{"listings", (*client).browse},
	{"imports", (*client).importQueues},
}

func (c *client) sharedQueue() string { return pick(c.dice, sharedQueues...) }

// name is new, and sometimes as long as can be.
func (c *client) name() string {
	return strconv.FormatUint(c.Uint64(), 36) + strings.Repeat(".x", pick(c.dice, 0, 0, 120))
}

// arguments are none, one large, or as many small ones as fit.
func (c *client) arguments() wire.Table {
	table := wire.Table{}
	switch c.IntN(4) {
	case 0:
		table["padding"] = strings.Repeat(".", 15_000)
	case 1:
		for i := range 1200 {
			table[strconv.Itoa(i)] = wire.Table{}
		}
	}
	return table
}

// properties returns a source of them, all of one random style.
func (c *client) properties() func() []byte {
	headers := wire.Table{"x-delay": int32(pick(c.dice, 100, 2000, 3_600_000))}
	if c.oneIn(8) {
		headers["padding"] = strings.Repeat(".", frameMax-500)
	}
	p := wire.Properties{Flags: wire.HasHeaders | wire.HasMessageID | wire.HasPriority, Headers: wire.AppendTable(nil, headers)}
	if c.oneIn(3) {
		p.Flags |= wire.HasExpiration
	}
	longestLife := pick(c.dice, 1000, 1_000_000)
	return func() []byte {
		p.Priority, p.MessageID = uint8(c.Uint32()), strconv.AppendUint(p.MessageID[:0], c.Uint64(), 36)
		p.Expiration = strconv.AppendInt(p.Expiration[:0], int64(c.IntN(longestLife)), 10)
		return p.Append(nil)
	}
}

func (c *client) flood(exchange, key string, size int) {
	s, commitEvery := c.connect(), 0
	switch c.IntN(4) {
	case 0:
		s.send(1, &wire.ConfirmSelect{})
	case 1:
		s.send(1, &wire.TxSelect{})
		commitEvery = pick(c.dice, 10, 400, 50_000)
	}
	if !c.oneIn(4) {
		s.listen(nil)
	}
	publish := &wire.BasicPublish{Exchange: exchange, RoutingKey: key, Mandatory: c.oneIn(2)}
	properties, body := c.properties(), make([]byte, size)
	for i := 1; c.goesOn(); i++ {
		s.send(1, publish)
		s.pending = wire.AppendContent(s.pending, 1, frameMax, properties(), body)
		if commitEvery > 0 && i%commitEvery == 0 {
			s.send(1, &wire.TxCommit{})
		}
	}
}

func (c *client) declare() {
	s, args, exclusive := c.connect(), c.arguments(), c.oneIn(3)
	kind := pick(c.dice, "direct", "topic", "headers", "fanout")
	next := pick(c.dice,
		func() wire.Method {
			return &wire.QueueDeclare{Queue: c.name(), Durable: !exclusive, Exclusive: exclusive, Arguments: args}
		},
		func() wire.Method {
			return &wire.ExchangeDeclare{Exchange: c.name(), Type: kind, Durable: true, Arguments: args}
		},
		func() wire.Method {
			args["own"] = c.name()
			return &wire.QueueBind{Queue: c.sharedQueue(), Exchange: "amq." + kind, RoutingKey: c.name(), Arguments: args}
		},
		func() wire.Method {
			return &wire.BasicConsume{Queue: c.sharedQueue(), ConsumerTag: c.name(), Arguments: args}
		})
	for s.listen(nil); c.goesOn(); {
		s.send(1, next())
	}
}

func (c *client) crowd() {
	channels := pick(c.dice, 1, 50, 2047)
	for i := 0; i < 1000 && c.goesOn(); i++ {
		s := c.connect()
		for channel := range uint16(channels - 1) {
			s.send(channel+2, &wire.ChannelOpen{})
		}
		s.send(1, &wire.BasicConsume{Queue: fmt.Sprint("copy", i%width)})
		s.flush()
	}
}

func (c *client) consume() {
	s := c.connect()
	s.send(1, &wire.BasicQos{PrefetchCount: pick[uint16](c.dice, 0, 0, 1000)})
	for range pick(c.dice, 1, 10) {
		s.send(1, &wire.BasicConsume{Queue: c.sharedQueue(), NoAck: c.oneIn(10)})
	}
	s.flush()
	switch requeue := c.oneIn(2); c.IntN(5) {
	case 0: // It never reads.
	case 1:
		s.listen(nil)
	case 2:
		s.listen(func(tag uint64) wire.Method { return &wire.BasicAck{DeliveryTag: tag} })
	default:
		s.listen(func(tag uint64) wire.Method { return &wire.BasicNack{DeliveryTag: tag, Requeue: requeue} })
	}
}

func (c *client) get() {
	s, get := c.connect(), &wire.BasicGet{Queue: c.sharedQueue()}
	if c.oneIn(2) {
		s.listen(nil)
	}
	for c.goesOn() {
		s.send(1, get)
	}
}

func (c *client) browse() {
	var tabs sync.WaitGroup
	for range pick(c.dice, 1, 8) {
		tab := *c
		tab.dice = c.fork()
		tabs.Go(func() {
			for tab.goesOn() {
				tab.look()
			}
		})
	}
	tabs.Wait()
}

func (c *client) look() {
	queue := "/api/queues/" + c.vhost + "/" + c.sharedQueue()
	if c.oneIn(6) {
		c.request("POST", queue+"/get", `{"count":10000,"ackmode":"ack_requeue_true","encoding":"base64"}`)
		return
	}
	c.request("GET", pick(c.dice, queue, queue+"/messages?count=10000", queue+"/bindings", "/api/queues?sort=name", "/api/exchanges",
		"/api/bindings", "/api/connections", "/api/channels", "/api/consumers", "/api/definitions", "/metrics/per-object"), "")
}

func (c *client) importQueues() {
	queues := make([]object, pick(c.dice, 1000, 20_000, 100_000))
	for c.goesOn() {
		for i := range queues {
			queues[i] = queue(c.name(), object{})
		}
		c.request("POST", "/api/definitions/"+c.vhost, encode(object{"queues": queues}))
	}
}
