package bench

import (
	"math"
	"sync"
)

// A ledger records which messages one queue has delivered.
type ledger struct {
	mu          sync.Mutex
	byPublisher []sequenceSet
}

// record reports whether the message is new.
func (l *ledger) record(s stamp) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byPublisher[s.publisher].add(s.sequence)
}

// A sequenceSet is a bitmap that forgets its full start, so it stays small in a long run.
type sequenceSet struct {
	fullWords int64
	words     []uint64
}

func (s *sequenceSet) add(sequence int64) (isNew bool) {
	word, bit := sequence/64-s.fullWords, uint64(1)<<(sequence%64)
	if word < 0 {
		return false
	}
	for int64(len(s.words)) <= word {
		s.words = append(s.words, 0)
	}
	isNew = s.words[word]&bit == 0
	s.words[word] |= bit
	for len(s.words) > 0 && s.words[0] == math.MaxUint64 {
		s.fullWords, s.words = s.fullWords+1, s.words[1:]
	}
	return isNew
}
