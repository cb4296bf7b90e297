// Package allowance shares out the memory that a node spends on its clients beside the replicated
// state: sockets, messages on their way in or out, and HTTP requests.
//
// Each use has a Share, with a floor that no other can take from it, so that none can starve
// another. Past its floor a share borrows from what is common to all.
package allowance

import (
	"container/list"
	"iter"
	"sync"
)

const shareCount = 7

// Allowance is a number of bytes, and the shares that draw on them.
type Allowance struct {
	// These two last for as long as clients like, so they are claimed or refused, not waited for.
	Sockets, Transactions *Share

	Commands      *Share // Read buffers, commands that wait for a batch, and batches in flight.
	SmallMessages *Share // Those that arrive in pieces, from the first until they are applied.
	LargeMessages *Share // Likewise.
	Outgoing      *Share // Deliveries and answers.
	Requests      *Share // Of the HTTP ports.

	size, common int64

	mu      sync.Mutex
	shares  []*Share
	waiting int
}

// New returns an allowance of size bytes.
func New(size int64) *Allowance {
	a := &Allowance{size: size, common: size}
	share := func(name string, percent int64) *Share {
		s := &Share{all: a, index: len(a.shares), name: name, floor: size / 100 * percent}
		a.shares, a.common = append(a.shares, s), a.common-s.floor
		return s
	}
	a.Sockets, a.Transactions = share("sockets", 6), share("transactions", 2)
	a.Commands, a.Outgoing = share("commands", 5), share("outgoing", 7)
	a.SmallMessages, a.LargeMessages = share("small_messages", 2), share("large_messages", 3)
	a.Requests = share("http_requests", 4)
	return a
}

// Size returns the whole allowance.
func (a *Allowance) Size() int64 { return a.size }

// Uses yields the name of each share, and what it holds.
func (a *Allowance) Uses() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for _, s := range a.shares {
			if !yield(s.name, s.Used()) {
				return
			}
		}
	}
}

// left returns what the borrowers leave of the common part.
func (a *Allowance) left(borrowers ...*Share) int64 {
	left := a.common
	for _, s := range borrowers {
		left -= max(0, s.used-s.floor)
	}
	return max(0, left)
}

// Share is the part of an allowance for one use.
type Share struct {
	all   *Allowance
	index int
	name  string
	floor int64

	// Guarded by all.mu.
	used   int64
	parked int64     // The part of used whose holders wait for more.
	line   list.List // Of *waiter, the oldest first.
}

// Charge counts n bytes that exist already, whether or not there is room.
func (s *Share) Charge(n int) {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	if s.used += int64(n); n < 0 {
		s.all.serve()
	}
}

// Release gives back n bytes that no Holder holds.
func (s *Share) Release(n int) {
	if n != 0 {
		s.Charge(-n)
	}
}

// Claim takes n lasting bytes, if that leaves spare more to be claimed. What is only passing
// through does not count against it, so that a burst of traffic causes no refusal.
func (s *Share) Claim(n, spare int) bool {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	if int64(n+spare) > max(0, s.floor-s.used)+s.all.unclaimed() {
		return false
	}
	s.used += int64(n)
	return true
}

func (a *Allowance) unclaimed() int64 { return a.left(a.Sockets, a.Transactions) }

// Most returns what the share can hold while the others hold nothing.
func (s *Share) Most() int64 { return s.floor + s.all.common }

// Used returns what the share holds.
func (s *Share) Used() int64 {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	return s.used
}

// Room returns how much more the share can take now.
func (s *Share) Room() int64 {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	return s.room()
}

func (s *Share) room() int64 { return max(0, s.floor-s.used) + s.all.left(s.all.shares...) }

// Excess returns how far charges have taken the share past all that lasting claims leave to it.
func (s *Share) Excess() int64 {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	return max(0, s.used-s.floor-s.all.unclaimed())
}

// Contended reports whether someone waits for the share.
func (s *Share) Contended() bool {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	return s.line.Len() > 0
}

// BufferSize halves wanted until it is a small part of the room, or reaches least. So clients that
// sit on their buffers make those of others smaller, and never stop them.
func (s *Share) BufferSize(wanted, least int) int {
	if wanted <= least {
		return wanted
	}
	const part = 32
	for most := s.Room() / part; wanted/2 >= least && int64(wanted) > most; {
		wanted /= 2
	}
	return wanted
}

// Meter charges a share for something whose size changes often. It counts whole steps only, so
// that light traffic never takes the allowance's lock. Its owner guards it.
type Meter struct {
	Share   *Share
	charged int
}

const meterStep = 4 << 10

// Set says what the size is now.
func (m *Meter) Set(size int) {
	if size -= size % meterStep; size != m.charged {
		m.Share.Charge(size - m.charged)
		m.charged = size
	}
}
