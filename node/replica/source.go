package replica

import (
	"context"

	"warren/node/allowance"
)

// Past these, Source.Wait blocks until waiting commands have been sent.
const (
	maxSourceBytes  = 1 << 20
	maxWaitingBytes = 32 << 20
)

// Source is a stream of commands that keep their order. Sources take turns in filling batches,
// so a flooding publisher delays neither acks nor other publishers.
type Source struct {
	batcher *batcher

	// Guarded by batcher.mu.
	queue []submission
	taken int // Bytes of queue[0] that are in a batch already.
	bytes int
	habit habit
}

type submission struct {
	Parcel
	paid allowance.Lot // If there is none, the batcher pays.
}

// Submit queues encoded commands, and takes over their buffer. It never blocks.
func (s *Source) Submit(commands []byte) {
	s.submit(submission{Parcel: Parcel{Commands: commands}}, false)
}

// Relay is Submit for what the source's client has sent.
func (s *Source) Relay(commands []byte) {
	s.submit(submission{Parcel: Parcel{Commands: commands}}, true)
}

// RelayParcel is Relay for a parcel. It releases what was paid for it once it is applied.
func (s *Source) RelayParcel(p Parcel, paid allowance.Lot) { s.submit(submission{p, paid}, true) }

// Answered notes that the source's client is being sent something, to which it may react.
func (s *Source) Answered() {
	b := s.batcher
	b.mu.Lock()
	defer b.mu.Unlock()
	b.send() // What is overdue must not wait for the convoy that this may begin.
	b.convoy.answered(&s.habit)
}

func (s *Source) submit(sub submission, fromClient bool) {
	if len(sub.Commands) == 0 {
		return
	}
	b := s.batcher
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		sub.paid.Release()
		return
	}
	if fromClient {
		b.convoy.returned(&s.habit)
	}
	if s.bytes == 0 {
		b.turns = append(b.turns, s)
	}
	s.queue = append(s.queue, sub)
	s.bytes += len(sub.Commands)
	b.waitingBytes += len(sub.Commands)
	b.count(sub, 1)
	b.send()
}

// BatchBytes returns how much a batch takes at present.
func (s *Source) BatchBytes() int { return int(s.batcher.sizer.budget.Load()) }

// Wait blocks while too many of the source's commands wait for a batch. For a publisher it also
// blocks while too many of the whole node's do. With the node's allowance used up, any are too many.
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
	within := publisher && s.bytes < own && b.waitingBytes-b.paidBytes < all || !publisher && s.bytes < maxSourceBytes
	if within && (s.bytes == 0 || b.meter.Share.Room() > 0) {
		return nil
	}
	if b.roomFreed == nil {
		b.roomFreed = make(chan struct{})
	}
	return b.roomFreed
}
