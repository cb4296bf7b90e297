// Package bench is the load generator behind warren bench. It works on any AMQP 0-9-1 broker,
// in queues of its own, and checks that every message arrives once and in order.
package bench

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"warren/amqpwire"
)

const (
	maxSize    = 512 << 20 // The most that RabbitMQ can be set to take.
	maxClients = math.MaxUint16
	maxWindow  = 1 << 20
	maxHeaders = 4000 // They must fit in one frame.
)

// Workload describes a load. Publisher i sends to queue i, counting round and round, or to all
// through a fanout exchange; consumer i reads from queue i.
type Workload struct {
	Queues         int
	QueueType      string // The x-queue-type, or empty for the broker's default.
	QueueArguments amqpwire.Table
	Exchange       string // The type of exchange to publish through, or empty for the default one.
	Bindings       int    // Further bindings, which match nothing.
	DeadLetter     bool   // Messages expire in a first queue, and reach the consumers as dead letters.

	Size       int
	Headers    int
	Transient  bool
	Priorities int // Messages take turns at this many priorities.
	Expiration time.Duration
	Delay      time.Duration // Needs the x-delayed-message exchange.
	MessageIDs bool

	Publishers  int
	Window      int     // Unconfirmed messages per publisher; 0 turns confirms off.
	Transaction int     // Messages per commit, in place of confirms.
	Rate        float64 // Messages a second per publisher; 0 is flat out.

	Consumers     int
	Prefetch      int
	AckEvery      int // 0 means a tenth of the prefetch.
	AutoAck       bool
	Get           bool // Poll with basic.get.
	LateConsumers bool // Consumers start only after the warm-up.

	Channels int // Publishers or consumers that share a connection.

	Backlog  int // If set, publish this many and only then consume, whatever the time.
	Warmup   time.Duration
	Duration time.Duration // 0 runs until stopped.
	Patience time.Duration // How long nothing may move before what is missing counts as lost.
}

// DefaultWorkload is one publisher and one consumer of safe 1,000-byte messages, flat out.
func DefaultWorkload() Workload {
	return Workload{
		Queues: 1, QueueType: "quorum", Size: 1000,
		Publishers: 1, Window: 1000, Consumers: 1, Prefetch: 1000, Channels: 1,
		Warmup: 2 * time.Second, Duration: 8 * time.Second, Patience: 30 * time.Second,
	}
}

func (w *Workload) validate() error {
	for _, limit := range []struct {
		flag             string
		value, low, high int
	}{
		{"queues", w.Queues, 1, maxClients},
		{"bindings", w.Bindings, 0, math.MaxInt32},
		{"size", w.Size, 0, maxSize},
		{"headers", w.Headers, 0, maxHeaders},
		{"priorities", w.Priorities, 0, math.MaxUint8},
		{"publishers", w.Publishers, 1, maxClients},
		{"window", w.Window, 0, maxWindow},
		{"transaction", w.Transaction, 0, maxWindow},
		{"consumers", w.Consumers, 0, maxClients},
		{"prefetch", w.Prefetch, 0, math.MaxUint16},
		{"ack-every", w.AckEvery, 0, math.MaxUint16},
		{"channels", w.Channels, 1, maxClients},
		{"backlog", w.Backlog, 0, math.MaxInt32},
	} {
		if limit.value < limit.low || limit.value > limit.high {
			return fmt.Errorf("--%s must be from %d to %d, not %d", limit.flag, limit.low, limit.high, limit.value)
		}
	}
	switch {
	case !slices.Contains([]string{"", "direct", "fanout", "topic", "headers"}, w.Exchange):
		return fmt.Errorf("--exchange must be direct, fanout, topic or headers, not %q", w.Exchange)
	case w.Bindings > 0 && (w.Exchange == "" || w.Exchange == "fanout"):
		return errors.New("--bindings needs a direct, topic or headers --exchange")
	case w.Consumers > 0 && w.Consumers < w.Queues:
		return fmt.Errorf("%d queues need at least as many --consumers, or none", w.Queues)
	case w.Prefetch > 0 && w.AckEvery > w.Prefetch:
		return errors.New("--ack-every above --prefetch would stall the consumers")
	case !(w.Rate >= 0) || math.IsInf(w.Rate, 0):
		return errors.New("--rate must be a number from 0 up")
	case min(w.Warmup, w.Duration, w.Expiration, w.Delay) < 0 || w.Patience <= 0:
		return errors.New("times cannot be negative, and --patience cannot be 0")
	}
	return nil
}

func (w *Workload) confirms() bool { return w.Window > 0 && w.Transaction == 0 }

func (w *Workload) ordered() bool { return w.Priorities <= 1 && w.Delay == 0 }

func (w *Workload) ackBatch() int {
	switch {
	case w.AckEvery > 0:
		return w.AckEvery
	case w.Get:
		return 1
	case w.Prefetch == 0:
		return 100
	}
	return max(w.Prefetch/10, 1)
}

// copies is the number of queues that each message reaches.
func (w *Workload) copies() int64 {
	if w.Exchange == "fanout" {
		return int64(w.Queues)
	}
	return 1
}
