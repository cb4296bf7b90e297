package bench

import (
	"time"

	"warren/amqpwire"
	"warren/cmd/internal/amqpclient"
)

// pollInterval is the rest after a basic.get that found nothing.
const pollInterval = time.Millisecond

type consumer struct {
	*run
	queue   int
	channel *amqpclient.Channel

	// The rest belongs to the connection's reading goroutine.
	arrived       time.Duration // When this burst of deliveries came, or 0 between bursts.
	deliveryTimes tally
	nextSequence  []int64 // By publisher: anything lower is out of order.
	ack           amqpwire.BasicAck
	unacked       int
	flushDue      bool
}

func newConsumer(r *run, id int) *consumer {
	return &consumer{
		run: r, queue: id % r.Queues, deliveryTimes: tally{into: &r.consumed},
		nextSequence: make([]int64, r.Publishers), ack: amqpwire.BasicAck{Multiple: r.ackBatch() > 1},
	}
}

func (c *consumer) open(conn *amqpclient.Conn) (err error) {
	if c.channel, err = conn.Open(amqpclient.Handler{Deliver: c.deliver, Idle: c.endBurst}); err != nil {
		return err
	}
	return c.channel.Do(&amqpwire.BasicQos{PrefetchCount: uint16(c.Prefetch)})
}

func (c *consumer) start() error {
	queue := c.topology.Queue(c.queue)
	if !c.Get {
		return c.channel.Do(&amqpwire.BasicConsume{Queue: queue, NoAck: c.AutoAck})
	}
	c.workers.Go(func() { c.poll(&amqpwire.BasicGet{Queue: queue, NoAck: c.AutoAck}) })
	return nil
}

// poll ends with the connection.
func (c *consumer) poll(get *amqpwire.BasicGet) {
	for {
		reply, err := c.channel.Call(get)
		if err != nil {
			return
		}
		if reply.ID() == amqpwire.BasicGetEmptyID {
			time.Sleep(pollInterval)
		}
	}
}

func (c *consumer) deliver(d *amqpclient.Delivery) {
	if c.arrived == 0 {
		c.arrived = c.noteArrival()
	}
	c.check(d)
	if c.unacked++; !c.AutoAck && c.unacked >= c.ackBatch() {
		c.ack.DeliveryTag = d.DeliveryTag
		c.channel.Send(&c.ack)
		c.unacked, c.flushDue = 0, true
	}
}

func (c *consumer) check(d *amqpclient.Delivery) {
	s, ok := readStamp(d.Properties, d.Body)
	if !ok || len(d.Body) != c.Size || !c.wasSent(s, c.queue) {
		c.corrupted.Add(1)
		return
	}
	if !c.ledgers[c.queue].record(s) {
		c.duplicated.Add(1)
		return
	}
	c.deliveryTimes.add(c.arrived - s.sent)
	if next := &c.nextSequence[s.publisher]; s.sequence >= *next {
		*next = s.sequence + 1
	} else if c.ordered() && !d.Redelivered {
		c.reordered.Add(1)
	}
}

func (c *consumer) endBurst() {
	c.arrived = 0
	c.deliveryTimes.flush()
	if c.flushDue {
		c.flushDue = false
		_ = c.channel.Flush() // The run watches the connection.
	}
}
