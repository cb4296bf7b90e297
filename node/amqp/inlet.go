package amqp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"warren/amqpwire"
	"warren/node/buffers"
)

const (
	idleBufferSize = 384
	// A connection can always have minReadBuffer, and has more while it is busy and there is room.
	minReadBuffer, maxReadBuffer = 2 << 10, 256 << 10

	framePrefixSize = amqpwire.FrameOverhead - 1
	frameEnd        = 0xCE
)

// inlet splits what a client sends into frames. Unlike an amqpwire.Reader it makes do with the
// buffer that it is given, and passes on a body frame that does not fit as several shorter ones.
type inlet struct {
	frameMax int

	buffer     []byte // Its bytes from start to end are read and not yet returned.
	start, end int
	suits      int // The size of buffer that recent reads call for.
	idle       [idleBufferSize]byte

	// Of the body frame that is being passed on in pieces.
	bodyLeft    int
	bodyChannel uint16
}

// next returns a frame if one is at hand. Its payload is valid until the next read.
func (in *inlet) next() (frame amqpwire.Frame, ok bool, err error) {
	b := in.buffer[in.start:in.end]
	if in.bodyLeft > 0 {
		return in.nextPiece(b)
	}
	if len(b) < framePrefixSize {
		return frame, false, nil
	}
	frame.Type, frame.Channel = amqpwire.FrameType(b[0]), binary.BigEndian.Uint16(b[1:])
	size := binary.BigEndian.Uint32(b[3:])
	known := frame.Type >= amqpwire.FrameMethod && frame.Type <= amqpwire.FrameBody || frame.Type == amqpwire.FrameHeartbeat
	if !known || int64(size) > int64(in.frameMax) {
		return frame, false, in.fault(b)
	}
	switch last := framePrefixSize + int(size); {
	case last >= len(b) && frame.Type == amqpwire.FrameBody && len(b) == len(in.buffer) && len(b) >= minReadBuffer:
		in.start, in.bodyLeft, in.bodyChannel = in.start+framePrefixSize, int(size), frame.Channel
		return in.nextPiece(b[framePrefixSize:])
	case last >= len(b):
		return frame, false, nil
	case b[last] != frameEnd:
		return frame, false, in.fault(b)
	default:
		in.start += last + 1
		frame.Payload = b[framePrefixSize:last:last]
		return frame, true, nil
	}
}

// nextPiece keeps the last byte back until the frame's end is seen, so that a malformed frame
// completes no message.
func (in *inlet) nextPiece(b []byte) (frame amqpwire.Frame, ok bool, err error) {
	size := min(len(b), in.bodyLeft-1)
	if len(b) > in.bodyLeft {
		if marker := b[in.bodyLeft]; marker != frameEnd {
			return frame, false, in.fault([]byte{byte(amqpwire.FrameBody), 0, 0, 0, 0, 0, 0, marker})
		}
		size, in.start = in.bodyLeft, in.start+1
	}
	in.start, in.bodyLeft = in.start+size, in.bodyLeft-size
	return amqpwire.Frame{Type: amqpwire.FrameBody, Channel: in.bodyChannel, Payload: b[:size:size]}, size > 0, nil
}

// fault says what is wrong with a malformed frame.
func (in *inlet) fault(frame []byte) error {
	_, err := amqpwire.NewReader(bytes.NewReader(frame), in.frameMax).Next()
	return err
}

// needs returns the sizes of buffer that the next read cannot do without, and would like.
func (in *inlet) needs() (least, wanted int) {
	b := in.buffer[in.start:in.end]
	switch {
	case in.bodyLeft > 0:
		return minReadBuffer, maxReadBuffer
	case len(b) == 0: // The wait may be long, so it holds no buffer.
		return 0, 0
	case len(b) < framePrefixSize:
		return amqpwire.FrameOverhead, in.suits
	}
	size := amqpwire.FrameOverhead + int(binary.BigEndian.Uint32(b[3:]))
	if amqpwire.FrameType(b[0]) == amqpwire.FrameBody {
		return max(min(size, minReadBuffer), len(b)), max(size, in.suits)
	}
	return size, max(size, in.suits)
}

// lent returns the size of the buffer, unless it is the inlet's own.
func (in *inlet) lent() int {
	if len(in.buffer) <= idleBufferSize {
		return 0
	}
	return len(in.buffer)
}

// resize moves the unread bytes to the front of a buffer of size bytes, which buffers.Size has
// given, or with zero, of the inlet's own.
func (in *inlet) resize(size int) {
	old, lent := in.buffer, in.lent()
	if size == 0 {
		in.buffer = in.idle[:]
	} else if size != lent {
		in.buffer = buffers.Grow(nil, size)[:size]
	}
	in.start, in.end = 0, copy(in.buffer, old[in.start:in.end])
	if lent != 0 && size != lent {
		buffers.Release(old)
	}
}

// read reads once, after a resize.
func (in *inlet) read(source io.Reader) (int, error) {
	if in.end == 0 && in.lent() == 0 && in.suits > idleBufferSize {
		// Taking less than a frame leaves the burst that ends the wait whole for the next read.
		return in.readUpTo(source, framePrefixSize)
	}
	n, err := in.readUpTo(source, len(in.buffer))
	switch {
	case in.end == len(in.buffer):
		in.suits = min(max(minReadBuffer, 8*in.end), maxReadBuffer)
	case in.end < idleBufferSize/2 && in.suits <= minReadBuffer:
		in.suits = 0
	case in.end < in.suits/8 && in.suits > minReadBuffer:
		in.suits = max(minReadBuffer, in.suits/4)
	}
	return n, err
}

func (in *inlet) readUpTo(source io.Reader, limit int) (int, error) {
	n, err := source.Read(in.buffer[in.end:limit])
	in.end += n
	switch {
	case n > 0:
		return n, nil // A lasting error comes again with the next read.
	case errors.Is(err, io.EOF) && (in.end > in.start || in.bodyLeft > 0):
		return 0, io.ErrUnexpectedEOF
	}
	return 0, err
}
