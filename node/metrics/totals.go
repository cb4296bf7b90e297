package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"warren/fsm"
	"warren/fsm/access"
	"warren/node/manage"
)

// A census is reused for reuseFactor times as long as it took. A small one is then always
// current, and no rate of scrapes makes a large one take more than a twentieth of a core.
const reuseFactor = 20

// totals collects the numbers of the whole cluster.
type totals struct {
	take func() manage.Census

	mu      sync.Mutex
	last    manage.Census
	expires time.Time
}

func (t *totals) census() manage.Census {
	t.mu.Lock()
	defer t.mu.Unlock()
	if began := time.Now(); !began.Before(t.expires) {
		t.last = t.take()
		t.expires = began.Add(reuseFactor * time.Since(began))
	}
	return t.last
}

func (t *totals) Collect(out chan<- prometheus.Metric) {
	c, s := t.census(), sink(out)
	s.gauge("rabbitmq_connections", "Open connections, on all nodes.", float64(c.Connections))
	for cause, label := range causeLabels {
		s.gauge("warren_connections_blocked", "Connections whose publishes wait, on all nodes.", float64(c.Blocked[cause]), "cause", label)
	}
	s.gauge("rabbitmq_channels", "Open channels, on all nodes.", float64(c.Channels))
	s.gauge("rabbitmq_consumers", "Consumers, on all nodes.", float64(c.AllQueues.Consumers))
	s.gauge("rabbitmq_queues", "Queues.", float64(c.Queues))
	s.gauge("warren_messages_parked", "Messages in parking queues.", float64(c.Parked))
	s.gauge("warren_messages_delayed", "Messages that wait for a retry, or in an exchange for their delay.", float64(c.Delayed))
	for _, g := range queueGauges {
		s.gauge(g.name, g.help, float64(g.read(&c.AllQueues)))
	}
	for _, counter := range clusterCounters {
		var sum uint64
		for _, part := range counter.parts {
			sum += c.Counters[part]
		}
		s.counter(counter.name, counter.help, sum)
	}
}

var causeLabels = map[string]string{
	fsm.LowOnMemory: "memory", fsm.LowOnDisk: "disk", access.MaxMessages: access.MaxMessages, access.MaxMessageBytes: access.MaxMessageBytes,
}

type clusterCounter struct {
	name, help string
	parts      []fsm.Counter
}

func rabbitCounter(event, help string, parts ...fsm.Counter) clusterCounter {
	return clusterCounter{"rabbitmq_global_messages_" + event + "_total", help, parts}
}

func ownCounter(event, help string, parts ...fsm.Counter) clusterCounter {
	return clusterCounter{"warren_messages_" + event + "_total", help, parts}
}

var clusterCounters = []clusterCounter{
	rabbitCounter("received", "Messages published.", fsm.Published),
	rabbitCounter("confirmed", "Publishes confirmed.", fsm.Confirmed),
	rabbitCounter("routed", "Copies that exchanges passed to queues.", fsm.Routed),
	rabbitCounter("unroutable_dropped", "Messages that matched no queue and were dropped.", fsm.DroppedUnroutable),
	rabbitCounter("unroutable_returned", "Mandatory messages that matched no queue and were returned.", fsm.ReturnedUnroutable),
	rabbitCounter("delivered", "Deliveries of all kinds.", fsm.Delivered, fsm.DeliveredAutoAck, fsm.Got, fsm.GotAutoAck),
	rabbitCounter("delivered_consume_manual_ack", "Deliveries to consumers that acknowledge.", fsm.Delivered),
	rabbitCounter("delivered_consume_auto_ack", "Deliveries to consumers that do not acknowledge.", fsm.DeliveredAutoAck),
	rabbitCounter("delivered_get_manual_ack", "Messages fetched by basic.get, to be acknowledged.", fsm.Got),
	rabbitCounter("delivered_get_auto_ack", "Messages fetched by basic.get, not to be acknowledged.", fsm.GotAutoAck),
	rabbitCounter("get_empty", "Calls of basic.get that found nothing.", fsm.GotEmpty),
	rabbitCounter("redelivered", "Deliveries of a message that had been delivered before.", fsm.Redelivered),
	rabbitCounter("acknowledged", "Deliveries acknowledged.", fsm.Acked),
	ownCounter("refused", "Publishes that a full queue turned away.", fsm.Refused),
	ownCounter("dead_lettered", "Messages sent to a dead-letter exchange.", fsm.DeadLettered),
	ownCounter("discarded", "Messages rejected, expired or pushed out of a queue with no dead-letter exchange.", fsm.Discarded),
	ownCounter("moved_to_parking", "Messages moved to a parking queue.", fsm.ParkedMessages),
	ownCounter("deduplicated", "Messages dropped as duplicates.", fsm.Deduplicated),
}
