package storage

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/hashicorp/raft"
)

// Read returns the checked bytes of ref, which the caller must not change but may keep.
// It returns ErrReclaimed if the latest snapshot did not list them as live and they have
// gone, and a *DamageError if they should be there and are not.
func (s *Store) Read(ref Ref) ([]byte, error) {
	if ref.Size == 0 {
		return nil, nil
	}
	if entry := s.recent.get(ref.Index); entry != nil && ref.End() <= uint64(len(entry.Data)) {
		return entry.Data[ref.Offset:ref.End():ref.End()], nil
	}
	for _, w := range s.windows.list() {
		if b := w.span(ref); b != nil {
			return b, nil
		}
	}
	b, err := s.readCold(ref)
	return readAround(s, b, err, ref, func(from *borrower) ([]byte, error) { return from.span(ref) })
}

func (s *Store) readCold(ref Ref) (b []byte, err error) {
	from, to := bounds(ref)
	found, err := s.search(from, to, func(w *window) bool {
		b = w.span(ref)
		return b != nil
	})
	if found || err != nil {
		return b, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if ref.Index < s.first && ref.Index > 0 {
		return nil, ErrReclaimed
	}
	return nil, errNoSpan(ref)
}

// search looks for a window that has what the caller wants: in the cache, in the log, and
// in the log that an installed snapshot has superseded.
func (s *Store) search(from, to place, has func(*window) bool) (found bool, err error) {
	if slices.ContainsFunc(s.windows.list(), has) {
		return true, nil
	}
	s.cutMu.RLock()
	defer s.cutMu.RUnlock()
	for _, segments := range []*[]*segment{&s.current.Segments, &s.superseded} {
		w, err := s.load(segments, from, to, s.windows.list())
		if err != nil {
			return false, err
		}
		if has(w) {
			if segments != &s.superseded { // Its windows may include entries that never committed.
				s.windows.add(w)
			}
			return true, nil
		}
	}
	return false, nil
}

func bounds(ref Ref) (from, to place) {
	return place{ref.Index, ref.Offset}, place{ref.Index, uint32(min(ref.End(), maxEntryBytes))}
}

func errNoSpan(ref Ref) error {
	return fmt.Errorf("the store has no bytes %d to %d of entry %d", ref.Offset, ref.End(), ref.Index)
}

func (s *Store) readEntry(index uint64, entry *raft.Log) error {
	err := s.readOwnEntry(index, entry)
	*entry, err = readAround(s, *entry, err, Ref{Index: index}, func(from *borrower) (raft.Log, error) { return from.entry(index) })
	return err
}

func (s *Store) readOwnEntry(index uint64, entry *raft.Log) error {
	for _, w := range s.windows.list() {
		if w.entry(index, entry) {
			return nil
		}
	}
	s.cutMu.RLock()
	defer s.cutMu.RUnlock()
	w, err := s.load(&s.current.Segments, place{index: index}, place{index: index + 1}, s.windows.list())
	if err != nil {
		return err
	}
	if !w.entry(index, entry) {
		return raft.ErrLogNotFound // It was released or truncated a moment ago.
	}
	s.windows.add(w)
	return nil
}

// load reads a window from whichever of segments, which mu guards, answers for the entry.
// The window is empty if none does. A damaged segment gives a detour.
func (s *Store) load(segments *[]*segment, from, to place, earlier []*window) (*window, error) {
	if err := s.stopped(); err != nil {
		return nil, err
	}
	s.mu.RLock()
	seg := findSegment(*segments, from.index)
	if seg == nil {
		s.mu.RUnlock()
		return &window{}, nil
	}
	seg.file.hold()
	s.mu.RUnlock()
	defer seg.file.release()
	if seg.file.damage.Load() == nil {
		w, err := s.loadWindow(seg, from, to, earlier)
		if err == nil {
			return w, nil
		}
		if err := s.noteDamage(seg, err); err != nil {
			return nil, err
		}
	}
	return nil, detour{seg.file.damage.Load(), segments}
}

// view is the store as it was at one moment. It holds the files of that moment, so it stays
// readable through later snapshots and reclaiming. It bypasses the caches, so that a pass over
// all live data does not evict what consumers need.
type view struct {
	manifest
	store    *Store
	window   *window
	borrower *borrower // Nil until it meets damage.
}

func (s *Store) view() *view {
	s.mu.RLock()
	defer s.mu.RUnlock()
	m := s.current
	m.First = s.first
	return s.viewOf(m)
}

// viewOf may be called only while something else holds m's files.
func (s *Store) viewOf(m manifest) *view {
	m.Staged = nil
	v := &view{manifest: m, store: s, window: &window{}}
	for f := range v.files() {
		f.hold()
	}
	return v
}

func (v *view) close() {
	for f := range v.files() {
		f.release()
	}
}

// copySpan passes the bytes of a live span to emit, in parts of bounded size.
func (v *view) copySpan(span Ref, emit func(part Ref, b []byte) error) error {
	for part := range parts(span) {
		b, err := v.read(part)
		if err == nil {
			err = emit(part, b)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// copyBetween is copySpan for all that snap lists as live in the entries first to last.
func (v *view) copyBetween(snap *snapshot, first, last uint64, emit func(part Ref, b []byte) error) error {
	return v.store.eachLive(snap, func(span Ref) error {
		if span.Index < first || span.Index > last {
			return nil
		}
		return v.copySpan(span, emit)
	})
}

// pack is copyBetween into packs, which it finishes.
func (v *view) pack(snap *snapshot, first, last uint64, packs *packWriter) error {
	if err := v.copyBetween(snap, first, last, packs.add); err != nil {
		return err
	}
	return packs.finish()
}

// read does not stop the store if peers lack the bytes too, as a later snapshot may do without them.
func (v *view) read(ref Ref) ([]byte, error) {
	b, err := v.readOwn(ref)
	d, damaged := errors.AsType[detour](err)
	if !damaged {
		return b, err
	}
	if v.borrower == nil {
		v.borrower = v.store.newBorrower(&v.Segments)
	}
	if b, err = v.borrower.span(ref); err != nil {
		return nil, d.failed(err)
	}
	return b, nil
}

func (v *view) readOwn(ref Ref) ([]byte, error) {
	if b := v.window.span(ref); b != nil {
		return b, nil
	}
	s := v.store
	s.cutMu.RLock()
	defer s.cutMu.RUnlock()
	from, to := bounds(ref)
	w, err := s.load(&v.Segments, from, to, []*window{v.window})
	if err != nil {
		return nil, err
	}
	v.window = w
	b := w.span(ref)
	if b == nil {
		return nil, fmt.Errorf("the snapshot lists a span as live, but %w", errNoSpan(ref))
	}
	return b, nil
}

// parts splits a span into pieces that are small enough to hold in memory.
func parts(span Ref) iter.Seq[Ref] {
	return func(yield func(Ref) bool) {
		for span.Size > 0 {
			part := Ref{Index: span.Index, Offset: span.Offset, Size: min(span.Size, maxReadAhead)}
			if !yield(part) {
				return
			}
			span.Offset, span.Size = span.Offset+part.Size, span.Size-part.Size
		}
	}
}
