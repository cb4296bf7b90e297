package amqp

import (
	"context"
	"sync"
	"time"

	"warren/amqpwire"
	"warren/fsm"
	"warren/fsm/command"
)

// maxOwedBytes caps the answers that wait for a client which does not read; its connection is not
// read either past that. Deliveries do not count, since prefetch and the delivery window bound them.
const maxOwedBytes = 16 << 20

// outputSize is roughly what an output costs while it waits.
const outputSize = 128

// output is an effect to write. With no channel it is a method on channel number Count, or with
// no Detail either, a heartbeat.
type output struct {
	ch *channel
	fsm.Effect
}

var outputPool = sync.Pool{New: func() any { return new([]output) }}

// writer queues a connection's output without ever blocking. A goroutine drains the queue, and
// ends when it is empty, so that an idle connection holds neither a stack nor a buffer for it.
type writer struct {
	encoder encoder // Belongs to the draining goroutine.

	mu        sync.Mutex
	queue     *[]output // Nil when empty.
	owed      int
	roomFreed chan struct{} // Non-nil while the reader waits.
	draining  bool
	flushDue  bool
	stopped   bool
	drained   sync.WaitGroup

	heartbeats *time.Timer
	wrote      bool // Since the last check for a heartbeat.
}

func newWriter(c *connection) *writer {
	return &writer{encoder: encoder{conn: c}}
}

// tune is called once, before any content is sent.
func (w *writer) tune(frameMax int, heartbeat time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.encoder.frameMax = frameMax
	if heartbeat == 0 {
		return
	}
	w.heartbeats = time.AfterFunc(heartbeat/2, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if !w.wrote {
			w.pushHeartbeat()
		}
		if w.wrote = false; !w.stopped {
			w.heartbeats.Reset(heartbeat / 2)
		}
	})
}

// enqueue copies a channel's effects. It reports whether the caller must call flush.
func (w *writer) enqueue(ch *channel, effects []fsm.Effect) (needsFlush bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range effects {
		out := output{ch, effects[i]}
		if out.Kind == fsm.Return {
			w.loadReturn(&out)
		}
		w.push(&out)
		ch.react(&out.Effect)
	}
	needsFlush = !w.flushDue
	w.flushDue = true
	return needsFlush
}

// loadReturn copies a returned message at once, since no queue keeps it from being reclaimed.
func (w *writer) loadReturn(out *output) {
	c, m := w.encoder.conn, new(command.Message)
	if err := c.server.Replica.Load(&out.Delivery, m); err != nil {
		c.cancel(internalError(err))
		w.stopped = true // A confirm without its return would be a lie.
		return
	}
	out.Detail = m.Clone()
	w.owed += int(out.Delivery.Ref.Size)
}

func (w *writer) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.flushDue = false
	w.start()
}

func (w *writer) send(channel uint16, method amqpwire.Method) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.push(&output{Effect: fsm.Effect{Count: uint32(channel), Detail: method}})
	w.start()
}

// sendLast sends a method of the connection, and nothing after it.
func (w *writer) sendLast(method amqpwire.Method) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.push(&output{Effect: fsm.Effect{Detail: method}})
	w.start()
	w.stopped = true
}

func (w *writer) sendHeartbeat() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pushHeartbeat()
}

func (w *writer) pushHeartbeat() {
	if !w.draining {
		w.push(&output{})
		w.start()
	}
}

// stop takes no more output, and waits until what is queued has been written or has failed.
func (w *writer) stop() {
	w.mu.Lock()
	w.start()
	w.stopped = true
	if w.heartbeats != nil {
		w.heartbeats.Stop()
	}
	w.mu.Unlock()
	w.drained.Wait()
}

// awaitRoom blocks while the client is owed too much.
func (w *writer) awaitRoom(ctx context.Context) error {
	w.mu.Lock()
	if w.owed < maxOwedBytes {
		w.mu.Unlock()
		return nil
	}
	freed := make(chan struct{})
	w.roomFreed = freed
	w.mu.Unlock()
	select {
	case <-freed:
		return nil
	case <-time.After(stallTimeout): // Its heartbeats are not being read, so they cannot tell.
		return amqpwire.Errorf(amqpwire.ResourceError, "the client has not read its answers for %v", stallTimeout)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (w *writer) push(out *output) {
	if w.stopped {
		return
	}
	if w.queue == nil {
		w.queue = outputPool.Get().(*[]output)
	}
	*w.queue = append(*w.queue, *out)
	if out.Delivery.Consumer == "" {
		w.owed += outputSize
	}
}

func (w *writer) start() {
	if w.queue != nil && !w.draining {
		w.draining = true
		w.drained.Go(w.drain)
	}
}

func (w *writer) drain() {
	for queue := w.take(); queue != nil; queue = w.take() {
		w.encoder.write(*queue)
		clear(*queue)
		*queue = (*queue)[:0]
		outputPool.Put(queue)
	}
}

func (w *writer) take() *[]output {
	w.mu.Lock()
	defer w.mu.Unlock()
	queue := w.queue
	w.queue, w.owed, w.draining, w.wrote = nil, 0, queue != nil, true
	if w.roomFreed != nil {
		close(w.roomFreed)
		w.roomFreed = nil
	}
	return queue
}
