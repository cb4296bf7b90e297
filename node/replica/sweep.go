package replica

import "slices"

// excerptRoom makes a round cover a quarter of a million messages, or some 2,500 queues. That
// holds up Apply for about a millisecond, and hashing takes a few more.
const excerptRoom = 1 << 18

// roundID names the entry that asked for a digest. Only digests of one round are ever compared.
type roundID struct{ Index, Token uint64 }

// round is one comparison, of the state between two positions. An empty one is the start or the end.
type round struct {
	roundID
	from, next []uint64
}

// continues reports whether the round starts afresh, or where another has ended.
func (r round) continues(end []uint64) bool { return len(r.from) == 0 || slices.Equal(r.from, end) }

// sweep follows the rounds through the state, to tell when an idle cluster needs no more of them.
type sweep struct {
	last round
	// Since the round that started at the start, the log has had no other entry and every node
	// has taken part.
	unbroken bool
}

func (s *sweep) advance(r round) {
	s.unbroken = len(r.from) == 0 || s.unbroken && r.Index == s.last.Index+1 && r.continues(s.last.next)
	s.last = r
}

func (s *sweep) spoil() { s.unbroken = false }

// covers reports whether all of the state after an entry has been compared.
func (s *sweep) covers(index uint64) bool {
	return s.unbroken && len(s.last.next) == 0 && s.last.Index == index
}
