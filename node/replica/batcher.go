package replica

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"warren/fsm/command"
	"warren/node/buffers"
)

const (
	// With two batches in flight one can travel while the other syncs. Commands gather meanwhile,
	// so batches grow with the load. Slow disks or distant nodes need more to keep them busy.
	minFlight, maxFlight = 2, 6

	// A batch ends with the command that takes it past its budget. See fullBatch.
	minFullBatch, maxFullBatch = 256 << 10, 1 << 20
	// Large messages cost little for their size, so a batch has room for this many.
	largeMessages = 16
	// maxBatchEnqueues shrinks the budget while messages fan out widely, so that no entry holds
	// up apply for long.
	maxBatchEnqueues = 1 << 16
	// restingBatchBytes is the budget after small entries, when the fan-out to come is unknown.
	restingBatchBytes = 128 << 10
	// minShareBytes keeps a turn worth taking when very many sources wait.
	minShareBytes = 4 << 10

	// maxBackoff is how often the wait before a resend doubles.
	maxBackoff = 3

	// Past these, Source.Wait blocks until waiting commands have been sent.
	maxSourceBytes  = 1 << 20
	maxWaitingBytes = 32 << 20
)

// batcher packs the commands of all sources into numbered batches, and keeps each batch until
// this node has applied it.
type batcher struct {
	epoch     command.Epoch
	propose   func([]byte) // Called under mu, which keeps batches in order.
	committed func(latency time.Duration)

	mu           sync.Mutex
	turns        []*Source // Those with commands waiting, the next to be served first.
	waitingBytes int
	roomFreed    chan struct{} // Non-nil while someone waits.
	budget       atomic.Int64  // May be read without mu.
	quickest     time.Duration // That any batch has taken: the fixed cost of a commit.
	convoy       convoy
	departure    *time.Timer // Of a convoy that is not complete.

	inFlight     []sentBatch
	lastApplied  uint64    // The sequence before inFlight[0].
	partial      uint64    // How much of inFlight[0] is applied, if the machine has cut it short.
	lastProgress time.Time // When the oldest batch in flight began its current wait.
	backoff      int       // How often patience has run out since a batch last got anywhere.

	parts [][]byte // Reused by seal.
	spent [][]byte // Likewise.
}

type sentBatch struct {
	data []byte
	at   time.Time // When it was first sent.
}

func newBatcher(epoch command.Epoch, propose func([]byte), committed func(time.Duration)) *batcher {
	b := &batcher{epoch: epoch, propose: propose, committed: committed}
	b.budget.Store(restingBatchBytes)
	b.departure = time.AfterFunc(maxConvoyWait, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.send()
	})
	return b
}

// Source is a stream of commands that keep their order. Sources take turns in filling batches,
// so a flooding publisher delays neither acks nor other publishers.
type Source struct {
	batcher *batcher

	// Guarded by batcher.mu.
	buffers [][]byte
	taken   int // Bytes of buffers[0] that are in a batch already.
	bytes   int
	habit   habit
}

// Submit queues encoded commands, and takes over their buffer. It never blocks.
func (s *Source) Submit(commands []byte) { s.submit(commands, false) }

// Relay is Submit for what the source's client has sent.
func (s *Source) Relay(commands []byte) { s.submit(commands, true) }

// Answered notes that the source's client is being sent something, to which it may react.
func (s *Source) Answered() {
	b := s.batcher
	b.mu.Lock()
	defer b.mu.Unlock()
	b.convoy.answered(&s.habit)
}

func (s *Source) submit(commands []byte, fromClient bool) {
	if len(commands) == 0 {
		return
	}
	b := s.batcher
	b.mu.Lock()
	defer b.mu.Unlock()
	if fromClient {
		b.convoy.returned(&s.habit)
	}
	if s.bytes == 0 {
		b.turns = append(b.turns, s)
	}
	s.buffers = append(s.buffers, commands)
	s.bytes += len(commands)
	b.waitingBytes += len(commands)
	b.send()
}

// BatchBytes returns how much a batch takes at present.
func (s *Source) BatchBytes() int { return int(s.batcher.budget.Load()) }

// Wait blocks while too many of the source's commands wait for a batch. For a publisher it also
// blocks while too many of the whole node's do.
func (s *Source) Wait(ctx context.Context, publisher bool) error {
	for {
		freed := s.lackOfRoom(publisher)
		if freed == nil {
			return nil
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// lackOfRoom returns nil if there is room, or else a channel that closes when there may be.
func (s *Source) lackOfRoom(publisher bool) <-chan struct{} {
	b := s.batcher
	b.mu.Lock()
	defer b.mu.Unlock()
	// An alarm cannot stop what waits here, so publishers may have less waiting when it fans out widely.
	own, all := min(maxSourceBytes, 4*s.BatchBytes()), min(maxWaitingBytes, 32*s.BatchBytes())
	if publisher && s.bytes < own && b.waitingBytes < all || !publisher && s.bytes < maxSourceBytes {
		return nil
	}
	if b.roomFreed == nil {
		b.roomFreed = make(chan struct{})
	}
	return b.roomFreed
}

// applied notes that the machine has taken every batch up to sequence and partial bytes of the
// next, the latest in an entry of the given size that caused so many enqueues.
func (b *batcher) applied(sequence, partial uint64, entryBytes int, enqueues uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if sequence == b.lastApplied && partial == b.partial {
		return
	}
	resumed := b.partial > 0
	if resumed || partial > 0 {
		entryBytes = int(partial) - int(b.partial) // Only what was applied has caused the enqueues.
		for _, batch := range b.inFlight[:sequence-b.lastApplied] {
			entryBytes += len(batch.data)
		}
	}
	b.retire(sequence)
	b.adapt(entryBytes, enqueues)
	switch b.partial = partial; {
	case partial > 0:
		b.propose(b.inFlight[0].data)
	case resumed: // The machine has ignored what came behind the batch that it cut short.
		b.proposeAll()
	}
	b.send()
}

func (b *batcher) adapt(entryBytes int, enqueues uint64) {
	if enqueues == 0 {
		b.budget.Store(max(b.budget.Load(), int64(min(2*entryBytes, b.fullBatch()))))
		return
	}
	affordable := int(uint64(entryBytes) * maxBatchEnqueues / enqueues)
	full := max(b.fullBatch(), min(entryBytes/int(enqueues)*largeMessages, maxFullBatch))
	b.budget.Store(int64(max(1, min(affordable, full, max(restingBatchBytes, 16*entryBytes)))))
}

// fullBatch is large enough for its bytes to cost several times what any commit does, so it grows
// with slow disks and distant nodes. Larger, it would only hold up the acks and quiet queues behind it.
func (b *batcher) fullBatch() int {
	const bytesPerMicrosecond = 1 << 10
	return int(min(max(minFullBatch, b.quickest.Microseconds()*bytesPerMicrosecond), maxFullBatch))
}

// retire forgets the batches up to sequence.
func (b *batcher) retire(sequence uint64) {
	now := time.Now()
	for _, batch := range b.inFlight[:sequence-b.lastApplied] {
		latency := now.Sub(batch.at)
		b.committed(latency)
		b.convoy.committed(latency)
		b.quickest = min(cmp.Or(b.quickest, latency), latency)
	}
	b.inFlight = slices.Delete(b.inFlight, 0, int(sequence-b.lastApplied))
	b.lastApplied, b.lastProgress, b.backoff = sequence, now, 0
}

// resend proposes the batches in flight again if the oldest has waited for patience, which
// doubles each time so as not to load a cluster that is merely slow.
func (b *batcher) resend(patience time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.inFlight) == 0 || time.Since(b.lastProgress) < patience<<b.backoff {
		return
	}
	if b.lastProgress = time.Now(); patience > 0 {
		b.backoff = min(b.backoff+1, maxBackoff)
	}
	b.proposeAll()
}

// proposeAll may repeat batches that the machine has had, which it ignores.
func (b *batcher) proposeAll() {
	for _, batch := range b.inFlight {
		b.propose(batch.data)
	}
}

func (b *batcher) send() {
	for len(b.turns) > 0 && len(b.inFlight) < b.flight() && !b.gathering() {
		if len(b.inFlight) == 0 {
			b.lastProgress = time.Now()
		}
		batch := b.seal(b.lastApplied + uint64(len(b.inFlight)) + 1)
		b.inFlight = append(b.inFlight, sentBatch{batch, time.Now()})
		b.propose(batch)
		if b.roomFreed != nil {
			close(b.roomFreed)
			b.roomFreed = nil
		}
	}
}

// flight returns how many batches may be in flight.
func (b *batcher) flight() int { return min(minFlight+int(b.quickest.Milliseconds()), maxFlight) }

// gathering reports whether the waiting commands are few, and had better wait for more.
func (b *batcher) gathering() bool {
	load := b.waitingBytes
	for _, batch := range b.inFlight {
		load += len(batch.data)
	}
	if load >= b.fullBatch()/lightShare {
		return false
	}
	if len(b.inFlight) > 0 {
		return true
	}
	wait := b.convoy.wait()
	if wait > 0 {
		b.departure.Reset(wait)
	} else {
		b.departure.Stop()
	}
	return wait > 0
}

// seal makes a batch, giving each source in turn an equal share of it.
func (b *batcher) seal(sequence uint64) []byte {
	for room := int(b.budget.Load()); room > 0 && len(b.turns) > 0; {
		s := b.turns[0]
		share := min(room, max(minShareBytes, room/len(b.turns)))
		b.turns[0], b.turns = nil, b.turns[1:]
		room -= b.take(s, share)
		if s.bytes > 0 {
			b.turns = append(b.turns, s)
		}
	}
	batch := command.EncodeBatch(b.epoch, sequence, b.parts...)
	for _, buffer := range b.spent {
		buffers.Release(buffer)
	}
	clear(b.parts)
	clear(b.spent)
	b.parts, b.spent = b.parts[:0], b.spent[:0]
	return batch
}

// take moves a source's commands to b.parts, up to the one that reaches share, and returns their size.
func (b *batcher) take(s *Source, share int) (size int) {
	for size < share && len(s.buffers) > 0 {
		buffer := s.buffers[0]
		part := command.Prefix(buffer[s.taken:], share-size)
		b.parts, size = append(b.parts, part), size+len(part)
		if s.taken += len(part); s.taken == len(buffer) {
			b.spent = append(b.spent, buffer)
			s.buffers[0], s.buffers, s.taken = nil, s.buffers[1:], 0
		}
	}
	s.bytes -= size
	b.waitingBytes -= size
	return size
}
