package amqp

import (
	"sync"
	"unsafe"

	"warren/fsm"
	"warren/fsm/command"
)

// output is an effect to write. With no channel it is a method on channel number count, or with
// no detail either, a heartbeat.
type output struct {
	ch       *channel
	kind     fsm.Kind
	count    uint32
	delivery fsm.Delivery
	detail   any
}

// answerSize is roughly what an output other than a consumer's delivery refers to.
const answerSize = 128

// chunk is a part of a writer's queue, which so grows without being copied and shrinks as it is
// written.
type chunk struct {
	outputs [(chunkSize - 64) / unsafe.Sizeof(output{})]output
	length  int
	load    load
	next    *chunk
}

const chunkSize = 2 << 10

var chunkPool = sync.Pool{New: func() any { return new(chunk) }}

// load is the memory that outputs take.
type load struct {
	chunks       int
	answers      int // What the client has asked for, small returned messages included.
	largeReturns int
}

func (l *load) add(other load, sign int) {
	l.chunks += sign * other.chunks
	l.answers += sign * other.answers
	l.largeReturns += sign * other.largeReturns
}

// outputs is a queue of chunks.
type outputs struct {
	first, last *chunk
	load        load // Includes chunks that are taken and not yet recycled.
}

func (q *outputs) push(out *output) {
	c := q.last
	if c == nil || c.length == len(c.outputs) {
		c = q.grow()
	}
	c.outputs[c.length] = *out
	c.length++
	if out.delivery.Consumer != "" {
		return
	}
	more := load{answers: answerSize}
	if _, returned := out.detail.(*command.Message); returned && out.delivery.Ref.Size > largeMessage {
		more.largeReturns = int(out.delivery.Ref.Size)
	} else if returned {
		more.answers += int(out.delivery.Ref.Size)
	}
	c.load.add(more, 1)
	q.load.add(more, 1)
}

func (q *outputs) grow() *chunk {
	c := chunkPool.Get().(*chunk)
	c.load.chunks = chunkSize
	q.load.chunks += chunkSize
	if q.last == nil {
		q.first = c
	} else {
		q.last.next = c
	}
	q.last = c
	return c
}

// take removes up to so many chunks, and returns the first of them.
func (q *outputs) take(chunks int) *chunk {
	first := q.first
	if first == nil {
		return nil
	}
	last := first
	for ; chunks > 1 && last.next != nil; chunks-- {
		last = last.next
	}
	if q.first, last.next = last.next, nil; q.first == nil {
		q.last = nil
	}
	return first
}

// recycle gives up the chunks that take has returned, and returns what they held.
func recycle(c *chunk) (freed load) {
	for c != nil {
		next := c.next
		freed.add(c.load, 1)
		clear(c.outputs[:c.length])
		c.length, c.load, c.next = 0, load{}, nil
		chunkPool.Put(c)
		c = next
	}
	return freed
}
