package main

import (
	"fmt"
	"time"

	"warren/amqpwire"
)

// A corner is a less common load, which runs at two sizes.
type corner struct {
	row
	spoils bool // It leaves too much behind for its nodes to serve another row.
	sizes  [2]int
	change func(w *workload, size int)
	custom func(size int) measurement // In place of change.
}

func setSize(w *workload, n int) { w.Size = n }

// setLargeSize keeps about 32 MiB in flight.
func setLargeSize(w *workload, n int) {
	window := min(max((32<<20)/n, 2), w.Window)
	w.Size, w.Window, w.Prefetch = n, window, window
}

func bindings(exchange string) func(*workload, int) {
	return func(w *workload, n int) { w.Exchange, w.Bindings = exchange, n }
}

var (
	backlogSizes   = [2]int{20_000, 200_000}
	backlogFigures = want(fill, drain)
)

var corners = []corner{
	{row: row{name: "body"}, sizes: [2]int{0, 10}, change: setSize},
	{row: row{name: "body"}, sizes: [2]int{16 << 20 / 10, 16 << 20}, change: setLargeSize},
	{row: row{name: "window"}, sizes: [2]int{2000, 20_000}, change: func(w *workload, n int) { w.Window, w.Prefetch = n, n }},
	{row: row{name: "headers"}, sizes: [2]int{10, 100}, change: func(w *workload, n int) { w.Headers = n }},
	{row: row{name: "waiting-publishers"}, sizes: [2]int{10, 100}, change: func(w *workload, n int) { w.Publishers, w.Window = n, 1 }},
	{row: row{name: "consumers"}, sizes: [2]int{100, 1000}, change: func(w *workload, n int) { w.Consumers, w.Prefetch = n, 10 }},
	{row: row{name: "channels"}, sizes: [2]int{100, 1000}, change: func(w *workload, n int) { w.Publishers, w.Channels, w.Window = n, n, 10 }},
	{row: row{name: "no-confirms"}, sizes: [2]int{1, 10}, change: func(w *workload, n int) { w.Publishers, w.Window = n, 0 }},
	{row: row{name: "auto-ack"}, sizes: [2]int{1, 10}, change: func(w *workload, n int) { w.Consumers, w.AutoAck, w.Prefetch = n, true, 0 }},
	{row: row{name: "topic-bindings"}, spoils: true, sizes: [2]int{10_000, 100_000}, change: bindings("topic")},
	{row: row{name: "headers-bindings"}, spoils: true, sizes: [2]int{10_000, 100_000}, change: bindings("headers")},
	{row: row{name: "fanout"}, spoils: true, sizes: [2]int{100, 1000}, change: func(w *workload, n int) {
		w.Exchange, w.Queues, w.Consumers, w.Channels, w.Window, w.Prefetch = "fanout", n, n, 100, 10_000/n, 100
	}},
	{row: row{name: "priorities", figures: backlogFigures}, sizes: backlogSizes, change: func(w *workload, n int) { w.Backlog, w.Priorities = n, 10 }},
	{row: row{name: "ttl", figures: backlogFigures}, sizes: backlogSizes, change: func(w *workload, n int) { w.Backlog, w.Expiration = n, time.Hour }},
	{row: row{name: "delay", figures: backlogFigures, warrenOnly: true}, sizes: backlogSizes, change: func(w *workload, n int) {
		w.Backlog, w.Delay = n, 100*time.Millisecond
	}},
	{row: row{name: "deduplication", figures: backlogFigures, warrenOnly: true}, sizes: backlogSizes, change: func(w *workload, n int) {
		w.Backlog, w.MessageIDs, w.QueueArguments = n, true, amqpwire.Table{"x-message-deduplication": true}
	}},
	{row: row{name: "dead-letters"}, sizes: [2]int{1, 10}, change: func(w *workload, n int) { w.Publishers, w.Window, w.DeadLetter = n, 100, true }},
	{row: row{name: "transactions"}, sizes: [2]int{10, 100}, change: func(w *workload, n int) { w.Transaction = n }},
	{row: row{name: "get", figures: want(drain)}, sizes: [2]int{1000, 10_000}, change: func(w *workload, n int) { w.Backlog, w.Get = n, true }},
	{row: row{name: "rpc"}, sizes: [2]int{1, 10}, custom: roundTrips},
	{row: row{name: "tls"}, sizes: [2]int{1000, 10_000}, custom: func(n int) measurement {
		return load(overTLS, func(w *workload) { setSize(w, n) })
	}},
	{row: row{name: "late-consumer", figures: want(rate, pause)}, sizes: [2]int{1, 10}, change: func(w *workload, n int) {
		w.Publishers, w.LateConsumers = n, true
	}},
	{row: row{name: "beside-flood", figures: want(median, p99)}, sizes: [2]int{1, 10}, custom: besideFlood},
	{row: row{name: "cold-backlog", figures: want(drain)}, sizes: [2]int{100_000, 1_000_000}, custom: func(n int) measurement {
		return loadWith(evictPageCache, onLeader, func(w *workload) { w.Backlog = n })
	}},
	{row: row{name: "amqp091-go"}, sizes: [2]int{100, 1000}, custom: throughLibrary},
	{row: row{name: "perftest", perfTest: true}, sizes: [2]int{100, 1000}, custom: throughPerfTest},
	{row: row{name: "snapshot-messages", figures: want(pause), warrenOnly: true}, sizes: [2]int{1_000_000, 10_000_000}, custom: snapshotsOfMessages},
	{row: row{name: "snapshot-queues", figures: want(pause), warrenOnly: true}, sizes: [2]int{10_000, 100_000}, custom: snapshotsOfQueues},
	bulkCorner("nack", nackAll),
	bulkCorner("close", closeHolder),
	bulkCorner("import", importQueues),
	bulkCorner("policy", applyPolicy),
	bulkCorner("delete-vhost", deleteVHost),
	bulkCorner("fanout", fanOut),
	bulkCorner("transaction", commitMany),
}

// cornerRows gives each corner a row per size, whose target is to match a quorum queue.
func cornerRows() []row {
	var rows []row
	for _, c := range corners {
		for _, size := range c.sizes {
			rows = append(rows, c.rowAt(size))
		}
	}
	return rows
}

func (c corner) rowAt(size int) row {
	r, figures := c.row, c.figures
	if figures == nil {
		figures = want(rate)
	}
	r.shares = !c.spoils
	r.name, r.classicToo, r.figures = fmt.Sprintf("%s-%d", c.name, size), true, nil
	for _, f := range figures {
		r.figures = append(r.figures, f.times(1))
	}
	if c.custom != nil {
		r.measure = c.custom(size)
	} else {
		r.measure = load(onLeader, func(w *workload) { c.change(w, size) })
	}
	return r
}
