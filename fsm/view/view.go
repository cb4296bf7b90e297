// Package view holds copies of the machine's state, as operators see it. The tables and
// pointers in them are shared with the machine, which never changes what they refer to.
package view

import (
	"fmt"

	"warren/amqpwire"
	"warren/fsm/command"
	"warren/fsm/policy"
	"warren/proto/commandpb"
)

// Listing is the things of one kind that existed at some moment. Taking one is quick, and it
// can be read bit by bit, letting the machine go on in between.
type Listing[T any] struct {
	Len int
	// Read fills in the thing at an index, or returns false if it has gone since. Like any
	// view of the machine, it must not run while an entry is applied.
	Read func(index int, into *T) bool
}

// Traffic counts messages since its owner was created.
type Traffic struct {
	Published   uint64
	Routed      uint64 // Of exchanges: copies passed on to queues.
	Confirmed   uint64
	Unroutable  uint64
	Delivered   uint64 // To consumers and by basic.get.
	Redelivered uint64
	Acked       uint64

	Returned uint64 // The part of Unroutable that was mandatory.
	// The parts of Delivered.
	Consumed, ConsumedAutoAck, Got, GotAutoAck uint64
	GotEmpty                                   uint64
}

// Counts returns every field.
func (t *Traffic) Counts() [13]*uint64 {
	return [...]*uint64{
		&t.Published, &t.Routed, &t.Confirmed, &t.Unroutable, &t.Delivered, &t.Redelivered, &t.Acked,
		&t.Returned, &t.Consumed, &t.ConsumedAutoAck, &t.Got, &t.GotAutoAck, &t.GotEmpty,
	}
}

// AddTraffic adds other counts.
func (t *Traffic) AddTraffic(other *Traffic) {
	sums := t.Counts()
	for i, count := range other.Counts() {
		*sums[i] += *count
	}
}

// Depth counts the messages that are held now.
type Depth struct {
	Ready   int64
	Unacked int64
	Delayed int64 // Waiting for a retry or, in an exchange, for their x-delay.
	// DeadLetters have left a queue, and wait for room where they are to go.
	DeadLetters int64
}

// Messages is the sum of them all.
func (d Depth) Messages() int64 { return d.Ready + d.Unacked + d.Delayed + d.DeadLetters }

// Meter is a reading of one thing's numbers.
type Meter struct {
	// ID is comparable, and the same for as long as one machine holds the thing. It points to no
	// part of the machine, so keeping it does not keep one that has been replaced.
	ID any
	Traffic
	Depth
}

// Add adds the numbers of another meter.
func (m *Meter) Add(other *Meter) {
	m.AddTraffic(&other.Traffic)
	m.AddDepth(other.Depth)
}

// AddDepth adds to the depth alone.
func (m *Meter) AddDepth(d Depth) {
	m.Ready += d.Ready
	m.Unacked += d.Unacked
	m.Delayed += d.Delayed
	m.DeadLetters += d.DeadLetters
}

// Queue describes a queue.
type Queue struct {
	Meter
	VHost, Name string
	Type        string // "classic" or "quorum".
	Durable     bool
	AutoDelete  bool
	Parking     bool        // It is some queue's amq.parked queue.
	Owner       *Connection // Set if the queue is exclusive.
	Arguments   amqpwire.Table
	Policy      *policy.Effective
	Consumers   int

	DeliveryLimit                 int64 // Negative for none.
	ReadyBytes, UnackedBytes      int64 // Of bodies.
	DelayedBytes, DeadLetterBytes int64
}

// Bytes is the size of all the bodies that it holds.
func (q *Queue) Bytes() int64 {
	return q.ReadyBytes + q.UnackedBytes + q.DelayedBytes + q.DeadLetterBytes
}

// Exchange describes an exchange.
type Exchange struct {
	Meter
	VHost, Name string
	Type        string
	Durable     bool
	AutoDelete  bool
	Internal    bool
	Arguments   amqpwire.Table
	Policy      *policy.Effective
}

// Binding describes a binding.
type Binding struct {
	VHost, Source, Destination string
	ToExchange                 bool
	RoutingKey                 string
	Arguments                  amqpwire.Table
}

// Connection describes a client's connection.
type Connection struct {
	Client      *commandpb.Connection
	Epoch       command.Epoch
	Handle      command.Handle
	Node        string
	ConnectedAt int64 // Unix milliseconds.
	Channels    int
	// BlockedBy is why its publishes wait, if they do. BlockCause is the part of that which names nothing.
	BlockedBy, BlockCause string
}

// Name is RabbitMQ's name for a connection.
func (c *Connection) Name() string { return c.Client.PeerAddr + " -> " + c.Client.LocalAddr }

// Channel describes a client's channel.
type Channel struct {
	Meter
	Connection     Connection
	Number         int
	Confirm        bool
	Transactional  bool
	Prefetch       int
	GlobalPrefetch int
	Consumers      int
}

// Name is RabbitMQ's name for a channel.
func (c *Channel) Name() string { return fmt.Sprintf("%s (%d)", c.Connection.Name(), c.Number) }

// Consumer describes a consumer.
type Consumer struct {
	Channel      Channel
	VHost, Queue string
	Tag          string
	AutoAck      bool
	Exclusive    bool
	SingleActive bool // Its queue feeds one consumer at a time.
	Active       bool // False while it waits to be that one.
	Prefetch     int
	Unacked      int
	Arguments    amqpwire.Table
}

// Activity is RabbitMQ's word for whether a consumer is being fed.
func (c *Consumer) Activity() string {
	switch {
	case !c.SingleActive:
		return "up"
	case c.Active:
		return "single_active"
	}
	return "waiting"
}
