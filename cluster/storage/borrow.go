package storage

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/hashicorp/raft"

	"warren/cluster/storage/frame"
)

var (
	// ErrNoCopy means that every peer has answered, and none has the bytes.
	ErrNoCopy = errors.New("no peer has a good copy")
	// ErrUnproven means that a lender cannot tell yet whether its entry is the borrower's.
	ErrUnproven = errors.New("the entry is not known to be the same on both nodes")
)

// Peers is the rest of the cluster, as a store needs it.
type Peers interface {
	// Committed returns an index up to which this node's log is known to be committed.
	Committed() uint64
	// Borrow has one peer after another Lend, until take accepts what one has lent.
	Borrow(loan Loan, take func(frames []byte) bool) error
}

// Loan asks for the frames around a place in the log. Two logs may differ at an index, so it
// also gives two ways to tell that they do not.
type Loan struct {
	Index  uint64
	Offset uint32
	// Committed is how far the borrower knows its log to be committed.
	Committed uint64
	// ProofIndex and ProofTerm name an entry of the borrower's log, if they are not zero.
	// Logs that share an entry share all before it.
	ProofIndex, ProofTerm uint64
}

func (s *Store) committed() uint64 {
	m := s.manifest()
	if s.options.Peers == nil {
		return m.snapshotIndex()
	}
	return max(m.snapshotIndex(), s.options.Peers.Committed())
}

// Lend returns the good frames that the store has around a place, which may be none.
// It never borrows, so that damaged nodes can serve each other.
func (s *Store) Lend(loan Loan) (encoded []byte, err error) {
	if err := s.stopped(); err != nil {
		return nil, err
	}
	cuts, committed := s.cuts.Load(), s.committed()
	shared := min(loan.Committed, committed)
	if loan.ProofIndex > shared {
		if index, term := s.entryFrom(loan.ProofIndex); index == loan.ProofIndex && term == loan.ProofTerm {
			shared = loan.ProofIndex
		}
	}
	frames, _ := s.salvage(&s.current.Segments, place{loan.Index, loan.Offset})
	if cuts != s.cuts.Load() || loan.Index > shared && committed < max(loan.ProofIndex, min(loan.Index, loan.Committed)) {
		return nil, ErrUnproven
	}
	var position frame.Position
	for _, f := range frames {
		if f.Index <= shared {
			encoded = position.Append(encoded, f)
		}
	}
	return encoded, nil
}

// entryFrom returns the first entry from index on whose term is still known, or zeros.
func (s *Store) entryFrom(index uint64) (found, term uint64) {
	s.mu.RLock()
	first, snap := s.first, s.current.Snapshot
	s.mu.RUnlock()
	if snap != nil && (index < first || index == snap.Index) {
		return snap.Index, snap.Term
	}
	for index <= s.last.Load() {
		frames, next := s.salvage(&s.current.Segments, place{index: index})
		if i := slices.IndexFunc(frames, func(f frame.Frame) bool { return f.Kind == frame.Head && f.Index >= index }); i >= 0 {
			return frames[i].Index, decodeEntry(frames[i].Index, frames[i].Payload, nil).Term
		}
		index = max(index+1, next)
	}
	return 0, 0
}

// borrower reads around damage: frame by frame, from the store's own file where that is good, and
// from a peer where it is not. So each of an entry's frames need survive on only one node.
type borrower struct {
	store           *Store
	segments        *[]*segment
	cuts, committed uint64        // When it began.
	frames          []frame.Frame // The stretch that it read last.
	loan            Loan
	borrowed        int64
}

func (s *Store) newBorrower(segments *[]*segment) *borrower {
	return &borrower{store: s, segments: segments, committed: s.committed(), cuts: s.cuts.Load()}
}

// frame returns the frame of a kind that holds a place.
func (b *borrower) frame(kind frame.Kind, at place) (found frame.Frame, err error) {
	s := b.store
	holds := func(f frame.Frame) bool {
		found = f
		return f.Kind == kind && f.Index == at.index && f.Offset <= at.offset && int(at.offset-f.Offset) < len(f.Payload)
	}
	if i := slices.IndexFunc(b.frames, holds); i >= 0 {
		b.frames = b.frames[i:]
		return found, nil
	}
	if b.frames, _ = s.salvage(b.segments, at); slices.ContainsFunc(b.frames, holds) {
		return found, nil
	}
	b.loan.Index, b.loan.Offset, b.loan.Committed = at.index, at.offset, s.committed()
	if b.loan.ProofIndex < at.index {
		b.loan.ProofIndex, b.loan.ProofTerm = s.entryFrom(at.index)
	}
	if max(b.loan.Committed, b.loan.ProofIndex) < at.index {
		return found, fmt.Errorf("%w that is known to be of the same entry", ErrNoCopy)
	}
	err = s.options.Peers.Borrow(b.loan, func(encoded []byte) bool {
		b.frames = nil
		for _, f := range frame.Salvage(encoded, frame.Position{}, 1, math.MaxUint64) {
			b.frames = append(b.frames, f)
		}
		b.borrowed += int64(len(encoded))
		return slices.ContainsFunc(b.frames, holds)
	})
	return found, err
}

func (b *borrower) head(index uint64) ([]byte, error) {
	f, err := b.frame(frame.Head, place{index: index})
	return f.Payload, b.outcome(index, err)
}

func (b *borrower) span(ref Ref) ([]byte, error) {
	data := make([]byte, 0, ref.Size)
	for len(data) < cap(data) {
		at := place{ref.Index, ref.Offset + uint32(len(data))}
		f, err := b.frame(frame.Data, at)
		if err != nil {
			return nil, b.outcome(ref.Index, err)
		}
		rest := f.Payload[at.offset-f.Offset:]
		data = append(data, rest[:min(len(rest), cap(data)-len(data))]...)
	}
	return data, b.outcome(ref.Index, nil)
}

func (b *borrower) entry(index uint64) (raft.Log, error) {
	head, err := b.head(index)
	if err != nil {
		return raft.Log{}, err
	}
	data, err := b.span(Ref{Index: index, Size: headDataSize(head)})
	return decodeEntry(index, slices.Clone(head), data), err
}

// outcome disowns what was read of an entry that a new leader may have replaced meanwhile.
func (b *borrower) outcome(index uint64, err error) error {
	if b.cuts != b.store.cuts.Load() && index > b.committed {
		return raft.ErrLogNotFound
	}
	if err != nil {
		return fmt.Errorf("entry %d: %w", index, err)
	}
	return nil
}
