package allowance

import (
	"container/list"
	"context"
)

// Holder is a client that waits its turn for room, and may need more before it can give any back.
// One goroutine at a time takes for it. The zero value holds nothing.
type Holder struct {
	held [shareCount]int64 // Guarded by the allowance's lock.
}

type waiter struct {
	holder  *Holder
	share   *Share
	n       int64
	place   *list.Element // Nil once it has left the line.
	granted chan struct{}
}

// TryTake takes n bytes if there is room and nobody waits for it.
func (h *Holder) TryTake(s *Share, n int) bool {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	if s.line.Len() > 0 || int64(n) > s.room() {
		return false
	}
	h.add(s, int64(n))
	return true
}

// Take waits in line for n bytes. More than there is room for is granted once the share is
// otherwise empty, or held only by those who wait themselves.
func (h *Holder) Take(ctx context.Context, s *Share, n int) error {
	if h.TryTake(s, n) {
		return nil
	}
	a, w := s.all, &waiter{holder: h, share: s, n: int64(n), granted: make(chan struct{})}
	a.mu.Lock()
	w.place = s.line.PushBack(w)
	a.park(h, 1)
	a.serve()
	a.mu.Unlock()
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if w.place == nil {
		return nil
	}
	w.leave()
	a.serve()
	return context.Cause(ctx)
}

// Release gives back n bytes.
func (h *Holder) Release(s *Share, n int) {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	h.add(s, -int64(n))
	s.all.serve()
}

// Lot is bytes that have been taken from a share. The zero Lot is none.
type Lot struct {
	Share *Share
	Size  int
}

// Release gives back a lot that no Holder holds.
func (l Lot) Release() {
	if l.Size > 0 {
		l.Share.Release(l.Size)
	}
}

// Pass leaves a lot for someone else to release.
func (h *Holder) Pass(l Lot) {
	l.Share.all.mu.Lock()
	defer l.Share.all.mu.Unlock()
	h.held[l.Share.index] -= int64(l.Size)
}

// Holds returns what h has of a share. Any goroutine may call it.
func (h *Holder) Holds(s *Share) int {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	return int(h.held[s.index])
}

func (h *Holder) add(s *Share, n int64) {
	h.held[s.index] += n
	s.used += n
}

func (h *Holder) total() (n int64) {
	for _, held := range h.held {
		n += held
	}
	return n
}

// park notes that a holder begins to wait, or with a sign of -1, that it has ceased to.
func (a *Allowance) park(h *Holder, sign int) {
	a.waiting += sign
	for i, s := range a.shares {
		s.parked += int64(sign) * h.held[i]
	}
}

func (w *waiter) leave() {
	w.share.line.Remove(w.place)
	w.place = nil
	w.share.all.park(w.holder, -1)
}

// serve grants all that can be granted.
func (a *Allowance) serve() {
	if a.waiting == 0 {
		return
	}
	for _, s := range a.shares {
		for w := s.next(); w != nil; w = s.next() {
			w.leave()
			w.holder.add(s, w.n)
			close(w.granted)
		}
	}
}

// next returns the waiter that may go now, if any.
func (s *Share) next() *waiter {
	if s.line.Len() == 0 {
		return nil
	}
	first := s.line.Front().Value.(*waiter)
	switch stuck := s.used == s.parked; {
	case first.n <= s.room(), stuck && s.used <= s.floor:
		return first
	case !stuck:
		return nil
	}
	// Somebody must overdraw. While that is always the largest holder, debts cannot add up.
	if largest := s.all.largestWaiter(); largest.share == s {
		return largest
	}
	return nil
}

func (a *Allowance) largestWaiter() (largest *waiter) {
	for _, s := range a.shares {
		for place := s.line.Front(); place != nil; place = place.Next() {
			if w := place.Value.(*waiter); largest == nil || w.holder.total() > largest.holder.total() {
				largest = w
			}
		}
	}
	return largest
}
