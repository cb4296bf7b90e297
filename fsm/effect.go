package fsm

import (
	"warren/amqpwire"
	"warren/fsm/command"
)

// Address names a connection, channel or request on some node.
type Address struct {
	Epoch  command.Epoch
	Handle command.Handle
}

// Kind says what an effect asks for, and which of its fields are set.
type Kind byte

// The kinds of effect.
const (
	// Deliver sends Delivery: as basic.deliver, or as basic.get-ok with Count messages left if
	// it names no consumer.
	Deliver Kind = iota + 1
	// Confirm acknowledges the next Count publishes of a channel in confirm mode.
	Confirm
	// Nack refuses the next Count publishes of a channel in confirm mode.
	Nack
	// Return gives back the mandatory message at Delivery.Ref.
	Return
	// Reply sends the amqpwire.Method in Detail: an answer, or the broker's basic.cancel.
	Reply
	// Fail closes a channel or connection with the *Failure in Detail. The machine ignores its
	// commands from then on, all but the close that the node must still send.
	Fail
	// Closed answers CloseChannel and CloseConnection. Nothing follows it.
	Closed
	// Result answers a request. Detail is nil, a value or an error.
	Result
	// Notice has no address. Detail is a *Parked, *Blockage, *Lifted or *Forgetful for the log, or a
	// *commandpb.Compare that asks every node for an Excerpt.
	Notice
	// Pause asks that a connection is not read, since its commands wait. If they wait for room, a
	// further Pause has the *Blockage in Detail.
	Pause
	// Resume ends all Pauses.
	Resume
)

// Effect is something that the node at To must do. Every replica computes every effect.
type Effect struct {
	To       Address
	Kind     Kind
	Count    uint32
	Delivery Delivery
	Detail   any // Never changed after Apply returns it.
}

// Failure is an error and the method that caused it, if one did.
type Failure struct {
	Err   *amqpwire.Error
	Cause amqpwire.MethodID
}

// Parked reports the first message that a queue, or a delayed exchange, has parked.
type Parked struct {
	VHost, Queue, ParkingQueue, Reason string
}

// Lifted reports that a blockage holds up no connection any more.
type Lifted struct{ Reason string }

// Forgetful reports the first time that a queue has had to forget a deduplication ID early.
type Forgetful struct {
	VHost, Queue string
}
