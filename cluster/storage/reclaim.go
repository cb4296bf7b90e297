package storage

import (
	"errors"
	"slices"
	"time"

	"warren/cluster/storage/disk"
	"warren/cluster/storage/frame"
)

// sparseAllowance is how many segments' worth of sparse files is left alone. The head of a
// queue that is being drained is always sparse, and about to die without any copying.
const sparseAllowance = 2

// errReplaced means that something else has replaced a segment that was being rewritten.
var errReplaced = errors.New("the segments were replaced")

// released is a segment whose entries Raft has let go, with what a pack would need for it.
type released struct {
	*segment
	live int64
}

func (r released) sparse() bool { return r.live*2 < r.Size }

// reclaimer remembers what the last pass saw, as nothing more can be freed until that changes.
type reclaimer struct {
	seen  prospect
	retry time.Time // Zero unless that pass left work undone.
}

type prospect struct {
	snapshot    *snapshot
	through     uint64
	economizing bool
}

// reclaim drops the released segments that hold nothing live, and rewrites sparse ones.
func (s *Store) reclaim(previous *reclaimer) error {
	now, found := s.prospect()
	if !found || now == previous.seen && (previous.retry.IsZero() || time.Now().Before(previous.retry)) {
		return nil
	}
	*previous = reclaimer{seen: now}
	// Where there is no room for a whole pack, smaller ones make room for the next pass.
	for packBytes := s.options.SegmentBytes; ; packBytes /= 4 {
		err := s.reclaimInto(packBytes)
		if err == nil || errors.Is(err, errReplaced) {
			return nil
		}
		previous.retry = time.Now().Add(retryAfter)
		if !disk.IsFull(err) || packBytes <= s.options.SegmentBytes/64 {
			return err
		}
	}
}

func (s *Store) prospect() (p prospect, found bool) {
	v := s.view()
	defer v.close()
	candidates := v.released()
	if len(candidates) == 0 {
		return p, false
	}
	return prospect{v.Snapshot, candidates[len(candidates)-1].Last, s.economizing.Load()}, true
}

// reclaimInto makes one pass, in which no pack gets more than packBytes.
func (s *Store) reclaimInto(packBytes int64) error {
	v := s.view()
	defer v.close()
	candidates := v.released()
	if err := v.measure(candidates); err != nil {
		return err
	}
	var dead []*segment
	var alive []released
	for _, c := range candidates {
		if c.live == 0 {
			dead = append(dead, c.segment)
		} else {
			alive = append(alive, c)
		}
	}
	if err := s.replace(dead, nil); err != nil {
		return err
	}
	runs, sparseBytes := sparseRuns(alive, packBytes)
	allowance := sparseAllowance * s.options.SegmentBytes
	if s.economizing.Load() {
		allowance /= 64
	}
	if sparseBytes <= allowance {
		runs = nil
	}
	return v.rewrite(runs)
}

func (v *view) released() (candidates []released) {
	v.store.mu.RLock()
	defer v.store.mu.RUnlock()
	for _, seg := range v.Segments {
		if !seg.Sealed || seg.Last >= v.First {
			break
		}
		candidates = append(candidates, released{segment: seg})
	}
	return candidates
}

func (v *view) measure(candidates []released) error {
	return v.store.eachLive(v.Snapshot, func(span Ref) error {
		for len(candidates) > 0 && candidates[0].Last < span.Index {
			candidates = candidates[1:]
		}
		if len(candidates) > 0 {
			candidates[0].live += frame.Cost(int64(span.Size))
		}
		return nil
	})
}

// sparseRuns returns the groups of neighbouring segments that should each become one pack, and the size of
// the sparse ones in them. Small packs join in, or a trickle of old messages would leave ever more files.
func sparseRuns(segments []released, packBytes int64) (runs [][]*segment, allSparse int64) {
	var run []*segment
	var runLive, runSparse int64
	endRun := func() {
		if runSparse > 0 || len(run) > 1 {
			runs = append(runs, run)
		}
		run, runLive, runSparse, allSparse = nil, 0, 0, allSparse+runSparse
	}
	for _, seg := range segments {
		wanted := seg.sparse() && seg.live <= packBytes || seg.Size < packBytes/8
		if !wanted || runLive+seg.live > packBytes {
			endRun()
		}
		if wanted {
			run, runLive = append(run, seg.segment), runLive+seg.live
		}
		if wanted && seg.sparse() {
			runSparse += seg.Size
		}
	}
	endRun()
	return runs, allSparse
}

// rewrite replaces each run by a pack of its live spans. It frees each run's files before it
// starts on the next, so it needs room for only one pack.
func (v *view) rewrite(runs [][]*segment) error {
	s := v.store
	v.keepOnly(slices.Concat(runs...))
	if err := s.sweep(); err != nil || len(runs) == 0 {
		return err
	}
	packs := packWriter{store: s}
	defer packs.release()
	finishRun := func() error {
		if err := errors.Join(packs.finish(), s.fs.Sync()); err != nil {
			return err
		}
		if err := s.replace(runs[0], packs.done); err != nil {
			return err
		}
		packs.release()
		runs = runs[1:]
		v.keepOnly(slices.Concat(runs...))
		return s.sweep()
	}
	err := s.eachLive(v.Snapshot, func(span Ref) error {
		if len(runs) > 0 && span.Index > runs[0][len(runs[0])-1].Last {
			if err := finishRun(); err != nil {
				return err
			}
		}
		if len(runs) == 0 || span.Index < runs[0][0].First {
			return nil
		}
		return v.copySpan(span, packs.add)
	})
	if err != nil || len(runs) == 0 {
		return err
	}
	return finishRun()
}

// keepOnly lets go of all of the view's segments but the given ones.
func (v *view) keepOnly(segments []*segment) {
	for _, seg := range segments {
		seg.file.hold()
	}
	for _, seg := range v.Segments {
		seg.file.release()
	}
	v.Segments = segments
}

// replace takes the old segments out of the manifest, and puts packs where the first one was.
func (s *Store) replace(old, packs []*segment) error {
	if len(old) == 0 {
		return nil
	}
	return s.commit(func(m *manifest) error {
		at, before := slices.Index(m.Segments, old[0]), len(m.Segments)
		kept := slices.DeleteFunc(m.Segments, func(seg *segment) bool { return slices.Contains(old, seg) })
		if len(kept) != before-len(old) {
			return errReplaced
		}
		m.Segments = slices.Insert(kept, at, packs...)
		return nil
	})
}

// sweep deletes unused files. A segment that a huge entry has stretched is no good as a spare.
func (s *Store) sweep() error {
	if s.economizing.Load() {
		return s.files.dropIdle()
	}
	return s.files.sweep(s.options.SegmentBytes * 5 / 4)
}

// packWriter writes live spans, in order, to as many packs as they need.
type packWriter struct {
	store *Store
	open  *frameWriter
	done  []*segment
}

func (p *packWriter) add(span Ref, b []byte) error {
	s := p.store
	// A pack ends between entries, so that an index names one segment.
	if p.open != nil && p.open.end.At >= s.options.SegmentBytes && span.Index != p.open.last {
		if err := p.finish(); err != nil {
			return err
		}
	}
	if p.open == nil {
		f, err := s.files.open(s.newFileName(packSuffix), s.fs.Create)
		if err != nil {
			return err
		}
		p.open = newFrameWriter(newSegment(f, span.Index), &pacedWriter{file: f})
	}
	p.open.addData(place{span.Index, span.Offset}, b)
	return p.open.err
}

// finish seals the open pack, if there is one.
func (p *packWriter) finish() error {
	w := p.open
	if w == nil {
		return nil
	}
	if err := w.seal(); err != nil {
		return err
	}
	w.publish()
	w.seg.Sealed = true
	p.open, p.done = nil, append(p.done, w.seg)
	return nil
}

// release lets go of the packs. Those that no manifest has taken are deleted.
func (p *packWriter) release() {
	if p.open != nil {
		p.open.seg.file.release()
	}
	for _, pack := range p.done {
		pack.file.release()
	}
	p.open, p.done = nil, nil
}
