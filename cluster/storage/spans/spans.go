// Package spans turns millions of unordered references into a compact, ordered set.
package spans

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"slices"
)

// Span names Size bytes of a log entry's data, starting at Offset.
type Span struct {
	Index        uint64
	Offset, Size uint32
}

// End returns the offset just past s.
func (s Span) End() uint64 { return uint64(s.Offset) + uint64(s.Size) }

const (
	// maxGap is the widest gap that is bridged, so that the neighbouring messages of an
	// entry become one span. It is part of the format: a wider one would ask for bytes
	// that an earlier set had let go.
	maxGap = 64
	// runLength is how many spans are sorted at a time. Sorted runs are kept encoded,
	// at about four bytes a span.
	runLength = 1 << 17
)

func compare(a, b Span) int {
	if a.Index != b.Index {
		return cmp.Compare(a.Index, b.Index)
	}
	return cmp.Compare(a.Offset, b.Offset)
}

// absorb extends s over next, if that starts inside it or just after.
func (s *Span) absorb(next Span) bool {
	if next.Index != s.Index || next.Offset < s.Offset || uint64(next.Offset) > s.End()+maxGap {
		return false
	}
	s.Size = uint32(max(s.End(), next.End()) - uint64(s.Offset))
	return true
}

// joined drops empty spans, and joins those that follow each other closely.
func joined(all iter.Seq[Span]) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		var open Span
		for s := range all {
			if s.Size == 0 || open.Size > 0 && open.absorb(s) {
				continue
			}
			if open.Size > 0 && !yield(open) {
				return
			}
			open = s
		}
		if open.Size > 0 {
			yield(open)
		}
	}
}

// Shelf keeps a copy of some bytes, and returns a reader of them.
type Shelf func([]byte) (io.Reader, error)

// Union gathers spans, and merges them into ordered, disjoint ones that cover them all.
type Union struct {
	runs []*Scanner
	err  error
}

// NewUnion sorts the spans in runs, which it leaves on the shelf.
func NewUnion(all iter.Seq[Span], shelve Shelf) *Union {
	u := &Union{}
	var batch []Span
	var encoded bytes.Buffer
	flush := func() {
		slices.SortFunc(batch, compare)
		encoded.Reset()
		_ = Write(&encoded, joined(slices.Values(batch))) // A Buffer does not fail.
		var run io.Reader
		if run, u.err = shelve(encoded.Bytes()); u.err == nil {
			u.runs, batch = append(u.runs, NewScanner(run)), batch[:0]
		}
	}
	for s := range joined(all) {
		if batch = append(batch, s); len(batch) == runLength {
			if flush(); u.err != nil {
				return &Union{err: u.err}
			}
		}
	}
	flush()
	return u
}

// Spans may be used once. They are complete only if Err returns nil afterwards.
func (u *Union) Spans() iter.Seq[Span] { return joined(u.merge) }

// Err returns the failure of the shelf, if there was one.
func (u *Union) Err() error { return u.err }

func (u *Union) merge(yield func(Span) bool) {
	var queue []*Scanner // Ordered by their current spans.
	advance := func(s *Scanner) {
		if !s.Scan() {
			u.err = cmp.Or(u.err, s.Err())
			return
		}
		at, _ := slices.BinarySearchFunc(queue, s, func(a, b *Scanner) int { return compare(b.span, a.span) })
		queue = slices.Insert(queue, at, s)
	}
	for _, run := range u.runs {
		advance(run)
	}
	for len(queue) > 0 && u.err == nil {
		lowest := queue[len(queue)-1]
		queue = queue[:len(queue)-1]
		if !yield(lowest.span) {
			return
		}
		advance(lowest)
	}
}

// Write encodes ordered, disjoint spans, each as three varints: the rise in index, the gap
// since the previous span of the same entry, and the size.
func Write(w io.Writer, ordered iter.Seq[Span]) error {
	out := bufio.NewWriter(w)
	var previous Span
	for s := range ordered {
		gap := uint64(s.Offset)
		if s.Index == previous.Index {
			gap -= previous.End()
		}
		b := binary.AppendUvarint(out.AvailableBuffer(), s.Index-previous.Index)
		b = binary.AppendUvarint(b, gap)
		if _, err := out.Write(binary.AppendUvarint(b, uint64(s.Size))); err != nil {
			return err
		}
		previous = s
	}
	return out.Flush()
}

// Scanner decodes what Write wrote.
type Scanner struct {
	source *bufio.Reader
	span   Span
	err    error
}

// NewScanner returns a Scanner that stands before the first span of r.
func NewScanner(r io.Reader) *Scanner { return &Scanner{source: bufio.NewReader(r)} }

// Scan moves to the next span, and reports whether there is one.
func (s *Scanner) Scan() bool {
	var fields [3]uint64
	for i := 0; i < len(fields) && s.err == nil; i++ {
		if fields[i], s.err = binary.ReadUvarint(s.source); i > 0 && errors.Is(s.err, io.EOF) {
			s.err = io.ErrUnexpectedEOF
		}
	}
	rise, offset, size := fields[0], fields[1], fields[2]
	if rise == 0 {
		offset += s.span.End()
	}
	s.span = Span{Index: s.span.Index + rise, Offset: uint32(offset), Size: uint32(size)}
	return s.err == nil
}

// Span returns the span that Scan found.
func (s *Scanner) Span() Span { return s.span }

// Err returns what ended the scan, or nil if it reached the end.
func (s *Scanner) Err() error {
	if errors.Is(s.err, io.EOF) {
		return nil
	}
	return s.err
}
