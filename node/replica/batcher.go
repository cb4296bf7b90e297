package replica

import (
	"slices"
	"sync"
	"time"

	"warren/fsm/command"
	"warren/node/allowance"
)

const (
	// minShareBytes keeps a turn worth taking when very many sources wait.
	minShareBytes = 4 << 10

	// maxBackoff is how often the wait before a resend doubles.
	maxBackoff = 3
)

// batcher packs the commands of all sources into numbered batches, and keeps each batch until
// this node has applied it. Commands gather while batches are in flight, so batches grow with the load.
type batcher struct {
	epoch     command.Epoch
	format    func() uint32
	propose   func([]byte) // Called under mu, which keeps batches in order.
	committed func(latency time.Duration)

	mu           sync.Mutex
	turns        []*Source // Those with commands waiting, the next to be served first.
	waitingBytes int
	paidBytes    int           // The part of waitingBytes that is paid for.
	roomFreed    chan struct{} // Non-nil while someone waits.
	sizer        sizer
	convoy       convoy
	departure    *time.Timer // Of a convoy that is not complete.

	inFlight     []sentBatch
	lastApplied  uint64    // The sequence before inFlight[0].
	partial      uint64    // How much of inFlight[0] is applied, if the machine has cut it short.
	lastProgress time.Time // When the oldest batch in flight began its current wait.
	backoff      int       // How often patience has run out since a batch last got anywhere.

	unpaid int // The memory of what waits or is in flight, and is not paid for.
	meter  allowance.Meter
	closed bool

	parts [][]byte     // Reused by seal.
	spent []submission // Likewise.
}

type sentBatch struct {
	data []byte
	at   time.Time       // When it was first sent.
	paid []allowance.Lot // For the parcels in it.
}

func (s sentBatch) unpaid() int {
	size := len(s.data)
	for _, lot := range s.paid {
		size -= lot.Size
	}
	return max(0, size)
}

func (s sentBatch) release() {
	for _, lot := range s.paid {
		lot.Release()
	}
}

func newBatcher(epoch command.Epoch, room *allowance.Allowance, format func() uint32, propose func([]byte), committed func(time.Duration)) *batcher {
	b := &batcher{epoch: epoch, format: format, propose: propose, committed: committed}
	b.meter.Share = room.Commands
	b.sizer.budget.Store(restingBatchBytes)
	b.departure = time.AfterFunc(maxConvoyWait, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.send()
	})
	b.departure.Stop()
	return b
}

// applied notes that the machine has taken every batch up to sequence and partial bytes of the
// next, the latest in an entry of the given size that caused so many enqueues.
func (b *batcher) applied(sequence, partial uint64, entryBytes int, enqueues uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed || sequence == b.lastApplied && partial == b.partial {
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
	b.sizer.adapt(entryBytes, enqueues)
	switch b.partial = partial; {
	case partial > 0:
		b.propose(b.inFlight[0].data)
	case resumed: // The machine has ignored what came behind the batch that it cut short.
		b.proposeAll()
	}
	b.send()
}

// retire forgets the batches up to sequence.
func (b *batcher) retire(sequence uint64) {
	now := time.Now()
	for _, batch := range b.inFlight[:sequence-b.lastApplied] {
		latency := now.Sub(batch.at)
		b.committed(latency)
		b.convoy.committed(latency)
		b.sizer.committed(latency)
		batch.release()
		b.unpaid -= batch.unpaid()
	}
	b.inFlight = slices.Delete(b.inFlight, 0, int(sequence-b.lastApplied))
	b.lastApplied, b.lastProgress, b.backoff = sequence, now, 0
}

// close gives up all that the batcher holds, once its epoch has ended.
func (b *batcher) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, batch := range b.inFlight {
		batch.release()
	}
	for _, s := range b.turns {
		for _, sub := range s.queue {
			sub.paid.Release()
		}
		s.queue = nil
	}
	b.closed, b.inFlight, b.turns, b.unpaid = true, nil, nil, 0
	b.meter.Set(0)
}

// count notes that a submission begins to wait, or with a sign of -1, that it has ceased to.
func (b *batcher) count(sub submission, sign int) {
	if sub.paid.Size > 0 {
		b.paidBytes += sign * len(sub.Commands)
	} else {
		b.unpaid += sign * cap(sub.Commands)
	}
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
	for len(b.turns) > 0 && len(b.inFlight) < b.sizer.flight() && !b.gathering() {
		if len(b.inFlight) == 0 {
			b.lastProgress = time.Now()
		}
		batch := b.seal(b.lastApplied + uint64(len(b.inFlight)) + 1)
		b.inFlight = append(b.inFlight, batch)
		b.unpaid += batch.unpaid()
		b.propose(batch.data)
		if b.roomFreed != nil {
			close(b.roomFreed)
			b.roomFreed = nil
		}
	}
	b.meter.Set(b.unpaid)
}

// gathering reports whether the waiting commands are few, and had better wait for more.
func (b *batcher) gathering() bool {
	load := b.waitingBytes
	for _, batch := range b.inFlight {
		load += len(batch.data)
	}
	if load >= b.sizer.lightLoad() {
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

// seal makes a batch, giving each source in turn an equal share of it. A lone parcel whose turn
// comes ends the batch, and is the next.
func (b *batcher) seal(sequence uint64) sentBatch {
	batch := sentBatch{at: time.Now()}
	if first := b.turns[0].queue[0]; first.lone != nil {
		b.serve(len(first.Commands))
		batch.data = first.behind(command.EncodeBatch(b.format(), b.epoch, sequence))
	} else {
		for room := int(b.sizer.budget.Load()); room > 0 && len(b.turns) > 0 && b.turns[0].queue[0].lone == nil; {
			room -= b.serve(min(room, max(minShareBytes, room/len(b.turns))))
		}
		batch.data = command.EncodeBatch(b.format(), b.epoch, sequence, b.parts...)
	}
	for _, sub := range b.spent {
		if sub.paid.Size > 0 {
			batch.paid = append(batch.paid, sub.paid)
		}
		b.count(sub, -1)
		sub.Discard()
	}
	clear(b.parts)
	clear(b.spent)
	b.parts, b.spent = b.parts[:0], b.spent[:0]
	return batch
}

// serve gives the next source its turn: it moves its commands to b.parts, up to the one that
// reaches share, and returns their size.
func (b *batcher) serve(share int) (size int) {
	s := b.turns[0]
	for size < share && len(s.queue) > 0 && (size == 0 || s.queue[0].lone == nil) {
		sub := s.queue[0]
		part := command.Prefix(sub.Commands[s.taken:], share-size)
		b.parts, size = append(b.parts, part), size+len(part)
		if s.taken += len(part); s.taken == len(sub.Commands) {
			b.spent = append(b.spent, sub)
			s.queue[0], s.queue, s.taken = submission{}, s.queue[1:], 0
		}
	}
	s.bytes -= size
	b.waitingBytes -= size
	if b.turns[0], b.turns = nil, b.turns[1:]; s.bytes > 0 {
		b.turns = append(b.turns, s)
	}
	return size
}
