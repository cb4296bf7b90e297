package amqpwire

import (
	"errors"
	"io"
	"sync"
)

const idleBufferSize = 384

// bufferSizes are the steps that a Reader's buffer grows and shrinks by. All but the first,
// which is a part of the Reader, are pooled.
var (
	bufferSizes = [...]int{idleBufferSize, 4 << 10, 32 << 10, 256 << 10}
	bufferPools [len(bufferSizes)]sync.Pool
)

// Reader splits a stream into frames. Its buffer grows while reads fill it, and goes back to
// a pool whenever the Reader waits between frames, so an idle connection costs next to nothing.
type Reader struct {
	source   io.Reader
	frameMax int

	buffer     []byte // Its bytes from start to end are read and not yet returned.
	start, end int
	pooled     *[]byte // The buffer, if it belongs to bufferPools[pooledStep].
	pooledStep int
	step       int // The index in bufferSizes that suits recent reads.
	idle       [idleBufferSize]byte
}

// NewReader returns a Reader that refuses frames over frameMax bytes.
func NewReader(r io.Reader, frameMax int) *Reader {
	return &Reader{source: r, frameMax: frameMax}
}

// SetFrameMax changes the limit, once the peers have agreed on one.
func (r *Reader) SetFrameMax(n int) { r.frameMax = n }

// Ready reports whether Next would return without reading.
func (r *Reader) Ready() bool {
	size, ok := r.nextSize()
	return !ok || size <= r.end-r.start
}

// Next returns the next frame, whose payload is valid until the following call. Malformed
// input gives an [*Error]. After an error of the source, such as a timeout, it can be called
// again and loses nothing.
func (r *Reader) Next() (Frame, error) {
	for {
		size, ok := r.nextSize()
		if !ok {
			return Frame{}, r.prefixError()
		}
		if size <= r.end-r.start {
			return r.take(size)
		}
		if err := r.fill(size); err != nil {
			return Frame{}, err
		}
	}
}

// nextSize returns how many bytes the next frame needs, as far as is known, and whether its
// prefix is acceptable.
func (r *Reader) nextSize() (size int, ok bool) {
	b := r.buffer[r.start:r.end]
	if len(b) < framePrefixSize {
		return FrameOverhead, true
	}
	// Some clients count only the payload against the limit, and RabbitMQ lets them.
	payloadSize := be.Uint32(b[3:])
	return int(payloadSize) + FrameOverhead, FrameType(b[0]).known() && int64(payloadSize) <= int64(r.frameMax)
}

func (t FrameType) known() bool {
	return t >= FrameMethod && t <= FrameBody || t == FrameHeartbeat
}

func (r *Reader) prefixError() error {
	b := r.buffer[r.start:r.end]
	if !FrameType(b[0]).known() {
		return Errorf(FrameError, "type %d: unknown_frame", b[0])
	}
	return Errorf(FrameError, "type %d: {frame_too_large,%d,%d}", b[0], be.Uint32(b[3:]), r.frameMax-FrameOverhead)
}

func (r *Reader) take(size int) (Frame, error) {
	b := r.buffer[r.start : r.start+size]
	last := size - 1
	if b[last] != frameEnd {
		return Frame{}, Errorf(FrameError, "type %d: {invalid_frame_end_marker,%d}", b[0], b[last])
	}
	r.start += size
	return Frame{Type: FrameType(b[0]), Channel: be.Uint16(b[1:]), Payload: b[framePrefixSize:last:last]}, nil
}

// fill reads once, towards a frame of the given size.
func (r *Reader) fill(frameSize int) error {
	if r.start == r.end {
		r.moveTo(r.idle[:], nil, 0)
		if r.step > 0 {
			// The wait may be long, so it holds no large buffer. Taking less than a frame
			// leaves the burst that ends it whole for the next read.
			return r.read(framePrefixSize)
		}
	} else {
		r.makeRoom(frameSize)
	}
	if err := r.read(len(r.buffer)); err != nil {
		return err
	}
	switch {
	case r.end >= bufferSizes[r.step]:
		r.step = min(r.step+1, len(bufferSizes)-1)
	case r.step > 0 && r.end < bufferSizes[r.step-1]/2:
		r.step--
	}
	return nil
}

func (r *Reader) read(limit int) error {
	n, err := r.source.Read(r.buffer[r.end:limit])
	r.end += n
	switch {
	case n > 0:
		return nil // A lasting error comes again with the next read.
	case errors.Is(err, io.EOF) && r.end > r.start:
		return io.ErrUnexpectedEOF
	}
	return err
}

// makeRoom moves the unread bytes to the front of a buffer that can hold frameSize.
func (r *Reader) makeRoom(frameSize int) {
	step := r.step
	for step < len(bufferSizes) && bufferSizes[step] < frameSize {
		step++
	}
	switch {
	case step == 0:
		r.moveTo(r.idle[:], nil, 0)
	case step == r.pooledStep, step == len(bufferSizes) && frameSize <= len(r.buffer):
		r.moveTo(r.buffer, r.pooled, r.pooledStep)
	case step == len(bufferSizes):
		r.moveTo(make([]byte, frameSize), nil, 0)
	default:
		pooled, ok := bufferPools[step].Get().(*[]byte)
		if !ok {
			pooled = new(make([]byte, bufferSizes[step]))
		}
		r.moveTo(*pooled, pooled, step)
	}
}

func (r *Reader) moveTo(buffer []byte, pooled *[]byte, pooledStep int) {
	r.start, r.end = 0, copy(buffer, r.buffer[r.start:r.end])
	if r.pooled != nil && r.pooled != pooled {
		bufferPools[r.pooledStep].Put(r.pooled)
	}
	r.buffer, r.pooled, r.pooledStep = buffer, pooled, pooledStep
}
