package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// bell wakes every goroutine that waits for the next change.
type bell struct {
	mu sync.Mutex
	ch chan struct{}
}

// next must be called before looking at the state, or a change could be missed.
func (b *bell) next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ch == nil {
		b.ch = make(chan struct{})
	}
	return b.ch
}

func (b *bell) ring() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ch != nil {
		close(b.ch)
		b.ch = nil
	}
}

// until waits for a condition that changes only when the bell rings.
func (b *bell) until(ctx context.Context, holds func() bool) error {
	for ctx.Err() == nil {
		rung := b.next()
		if holds() {
			return nil
		}
		select {
		case <-rung:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// while returns a context that ends when such a condition stops holding.
func (b *bell) while(ctx context.Context, holds func() bool) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_ = b.until(ctx, func() bool { return !holds() })
	}()
	return ctx, cancel
}

// pause waits for d, unless ctx ends or wake is ready first. It reports the latter.
func pause(ctx context.Context, d time.Duration, wake <-chan struct{}) (woken bool) {
	select {
	case <-wake:
		return true
	case <-time.After(d):
	case <-ctx.Done():
	}
	return false
}

// await gives up on a future when ctx ends, as some never resolve
// (hashicorp/raft issue 498).
func await(ctx context.Context, future raft.Future) error { return within(ctx, future.Error) }

// within runs work to its end, but stops waiting for it when ctx ends.
func within(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
