package amqp

import (
	"context"
	"sync"
	"time"

	"warren/amqpwire"
	"warren/fsm"
	"warren/node/allowance"
)

const (
	// maxOwedBytes caps the answers that wait for a client which does not read; its connection is not
	// read either past that. Deliveries do not count, since prefetch and the delivery window bound them.
	maxOwedBytes = 16 << 20
	// minOwedBytes is the cap while the node's allowance is used up.
	minOwedBytes = 16 << 10

	// chunksPerWrite is about what fills a write with small deliveries.
	chunksPerWrite = 64
)

// writer queues a connection's output without ever blocking. A goroutine drains the queue, and
// ends when it is empty, so that an idle connection holds neither a stack nor a buffer for it.
type writer struct {
	encoder encoder // Belongs to the draining goroutine.

	mu    sync.Mutex
	queue outputs
	// A large message counts as one for as long as it is being returned, which holds back the next.
	outgoing, largeReturns allowance.Meter
	roomFreed              chan struct{} // Non-nil while the reader waits.
	draining               bool
	flushDue               bool
	stopped                bool
	drained                sync.WaitGroup

	heartbeats *time.Timer
	wrote      bool // Since the last check for a heartbeat.
}

func newWriter(c *connection) *writer {
	w, room := &writer{encoder: encoder{conn: c}}, c.server.Allowance
	w.outgoing.Share, w.largeReturns.Share, w.encoder.buffer.Share = room.Outgoing, room.LargeMessages, room.Outgoing
	return w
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
		e := &effects[i]
		out := output{ch, e.Kind, e.Count, e.Delivery, e.Detail}
		if e.Kind == fsm.Return {
			w.loadReturn(&out)
		}
		w.push(&out)
		ch.react(e)
	}
	w.charge()
	needsFlush = !w.flushDue
	w.flushDue = true
	return needsFlush
}

// loadReturn takes a returned message at once, since no queue keeps it from being reclaimed.
func (w *writer) loadReturn(out *output) {
	c := w.encoder.conn
	m, err := c.server.Replica.Keep(&out.delivery)
	if err != nil {
		c.cancel(internalError(err))
		w.stopped = true // A confirm without its return would be a lie.
		return
	}
	out.detail = m
}

func (w *writer) charge() {
	w.outgoing.Set(w.queue.load.chunks + w.queue.load.answers)
	w.largeReturns.Set(w.queue.load.largeReturns)
}

// holds returns about how much the writer has of a share.
func (w *writer) holds(share *allowance.Share) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch share {
	case w.outgoing.Share:
		return w.queue.load.chunks + w.queue.load.answers + int(w.encoder.bufferSize.Load())
	case w.largeReturns.Share:
		return w.queue.load.largeReturns
	}
	return 0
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
	w.push(&output{count: uint32(channel), detail: method})
	w.start()
}

// sendLast sends a method of the connection, and nothing after it.
func (w *writer) sendLast(method amqpwire.Method) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.push(&output{detail: method})
	w.start()
	w.stopped = true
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
	if !w.owesTooMuch() {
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

func (w *writer) owesTooMuch() bool {
	owed := w.queue.load.answers + w.queue.load.largeReturns
	return owed >= maxOwedBytes || owed >= minOwedBytes && w.outgoing.Share.Room() < w.outgoing.Share.Most()/4
}

func (w *writer) push(out *output) {
	if !w.stopped {
		w.queue.push(out)
	}
}

func (w *writer) start() {
	if w.queue.first != nil && !w.draining {
		w.draining = true
		w.drained.Go(w.drain)
	}
}

func (w *writer) drain() {
	for chunks := w.take(load{}); chunks != nil; chunks = w.take(recycle(chunks)) {
		w.encoder.write(chunks)
	}
}

// take returns what to write next, once what was taken before has freed its load.
func (w *writer) take(freed load) *chunk {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue.load.add(freed, -1)
	w.charge()
	if w.roomFreed != nil && !w.owesTooMuch() {
		close(w.roomFreed)
		w.roomFreed = nil
	}
	chunks := w.queue.take(chunksPerWrite)
	w.draining, w.wrote = chunks != nil, true
	return chunks
}
