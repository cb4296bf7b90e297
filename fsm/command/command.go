// Package command defines what nodes write to the replicated log, and its encoding.
//
// A proposal is either a batch of commands from one epoch or a single control message.
// Decoding allocates nothing and returns slices of its input.
package command

import (
	"encoding/binary"
	"errors"

	"google.golang.org/protobuf/proto"

	"warren/amqpwire"
)

// ErrMalformed reports bytes that no node could have encoded.
var ErrMalformed = errors.New("malformed command")

// Epoch is a random token for one stretch of a node's service.
type Epoch uint64

// Handle names a connection, channel or request. An epoch never uses one twice, so a late
// effect cannot reach a reopened channel.
type Handle uint64

// Op says what a command does and what its payload holds. The values are stored data.
type Op byte

// The operations. Handle names a channel unless said otherwise.
const (
	// Barrier has no payload and is answered at once: Handle is a request.
	Barrier Op = iota + 1
	// OpenConnection carries a commandpb.Connection: Handle is the new connection.
	OpenConnection
	// CloseConnection has no payload: Handle is the connection.
	CloseConnection
	// OpenChannel carries a commandpb.Channel.
	OpenChannel
	// CloseChannel carries the last delivery tag written, as a number. Auto-acked deliveries
	// up to it are settled; later ones never left the node and go back unflagged.
	CloseChannel
	// FailChannel carries a commandpb.Failure. It passes through the log so that the error
	// follows the answers to earlier commands.
	FailChannel
	// Method carries an AMQP method other than those that open, close, publish or commit.
	Method
	// Publish carries a Message.
	Publish
	// Written carries the last delivery tag written, as a number. It settles auto-acked
	// deliveries and makes room in the channel's DeliveryWindow.
	Written
	// Transaction carries the channel's Publish commands, and commits them with the acks, nacks
	// and rejects that came before it as Method commands.
	Transaction
	// Alarm carries the reason why the node needs publishers blocked, or nothing to clear it.
	Alarm
	// Admin carries an adminpb.Command: Handle is a request.
	Admin
	// Resources carries a commandpb.Resources. From format 2.
	Resources
	// Abandon has no payload: Handle is a connection whose client is gone. If its commands wait for
	// room, all but the closes are dropped. From format 2.
	Abandon
	// Publishes carries early Publish commands of the channel's next Transaction, so that no entry
	// has to hold a large one whole. From format 2.
	Publishes
	// Definitions does the same with an adminpb.Definitions for the Admin command, an empty put, that
	// follows under its Handle. From format 2.
	Definitions

	firstUnknownOp
)

// DeliveryWindow is how many deliveries a channel may be given past the last one reported
// Written. It paces consumers that have no prefetch limit by how fast their socket drains.
const DeliveryWindow = 8192

// Flags qualify a command.
type Flags byte

const (
	// Mandatory marks a Publish that is returned if no queue takes it.
	Mandatory Flags = 1 << iota
	// NamedByNode marks a queue.declare, or a basic.consume of direct replies, whose reserved
	// queue name the node drew at random.
	NamedByNode

	firstUnknownFlag
)

// Command is one request of a node to the state machine.
type Command struct {
	Op      Op
	Flags   Flags
	Handle  Handle
	Payload []byte
}

const headerSize = 1 + 1 + 4 // Op, flags and payload length; the handle follows as a varint.

// MaxSize returns the most that Append will add.
func (c Command) MaxSize() int { return MaxHeaderSize + len(c.Payload) }

// Append encodes c.
func (c Command) Append(dst []byte) []byte {
	return append(appendHeader(dst, c, len(c.Payload)), c.Payload...)
}

func appendHeader(dst []byte, c Command, payloadSize int) []byte {
	dst = append(dst, byte(c.Op), byte(c.Flags))
	dst = binary.LittleEndian.AppendUint32(dst, uint32(payloadSize))
	return binary.AppendUvarint(dst, uint64(c.Handle))
}

// AppendPublish encodes a Publish command up to its body, of which the caller appends
// bodySize bytes as they arrive. It ignores m.Body.
func AppendPublish(dst []byte, channel Handle, flags Flags, m *Message, bodySize int) []byte {
	dst = appendHeader(dst, Command{Op: Publish, Flags: flags, Handle: channel}, m.headSize()+bodySize)
	return m.appendHead(dst)
}

// AppendMethod encodes a Method command.
func AppendMethod(dst []byte, channel Handle, flags Flags, m amqpwire.Method) []byte {
	start := len(dst)
	dst = appendHeader(dst, Command{Op: Method, Flags: flags, Handle: channel}, 0)
	payload := len(dst)
	dst = amqpwire.AppendMethod(dst, m)
	binary.LittleEndian.PutUint32(dst[start+2:], uint32(len(dst)-payload))
	return dst
}

// AppendNumber encodes a command whose payload is a number.
func AppendNumber(dst []byte, op Op, h Handle, n uint64) []byte {
	return binary.LittleEndian.AppendUint64(appendHeader(dst, Command{Op: op, Handle: h}, 8), n)
}

// AppendProto encodes a command whose payload is a protocol buffer. It fails on a string that
// is not UTF-8.
func AppendProto(dst []byte, op Op, h Handle, m proto.Message) ([]byte, error) {
	payload, err := proto.Marshal(m)
	if err != nil {
		return dst, err
	}
	return Command{Op: op, Handle: h, Payload: payload}.Append(dst), nil
}

// Number decodes a payload that is a number.
func (c Command) Number() (uint64, error) {
	if len(c.Payload) != 8 {
		return 0, ErrMalformed
	}
	return binary.LittleEndian.Uint64(c.Payload), nil
}

// Next sets c to the first command in src. Its payload ends where rest begins.
func (c *Command) Next(src []byte) (rest []byte, err error) {
	size, err := c.Head(src)
	if err != nil || size > uint64(len(src)) {
		return nil, ErrMalformed
	}
	return src[size:], nil
}

// MaxHeaderSize is the most that a command takes before its payload.
const MaxHeaderSize = headerSize + binary.MaxVarintLen64

// Head is Next for a command of which src may lack the end. It takes as much of the payload as is
// there, and returns the size of the whole command.
func (c *Command) Head(src []byte) (size uint64, err error) {
	if len(src) <= headerSize {
		return 0, ErrMalformed
	}
	handle, n := binary.Uvarint(src[headerSize:])
	if n <= 0 {
		return 0, ErrMalformed
	}
	size = uint64(headerSize+n) + uint64(binary.LittleEndian.Uint32(src[2:]))
	end := min(size, uint64(len(src)))
	c.Op, c.Flags, c.Handle, c.Payload = Op(src[0]), Flags(src[1]), Handle(handle), src[headerSize+n:end:end]
	return size, nil
}

// Prefix returns the whole commands at the start of src, up to the first that reaches size bytes.
func Prefix(src []byte, size int) []byte {
	if len(src) <= size {
		return src
	}
	var c Command
	rest := src
	for len(rest) > 0 && len(src)-len(rest) < size {
		rest, _ = c.Next(rest) // Malformed bytes leave no rest.
	}
	return src[:len(src)-len(rest)]
}
