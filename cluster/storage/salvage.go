package storage

import (
	"bufio"
	"errors"
	"io/fs"
	"iter"
	"slices"

	"warren/cluster/storage/frame"
)

// maxStretch is more than lies between two marks, unless damage has hidden some.
const maxStretch = 128 << 10

// salvage returns the frames that are still good between the marks around a place, in whichever
// of segments answers for it. next is the entry in which the following stretch begins.
func (s *Store) salvage(segments *[]*segment, at place) (frames []frame.Frame, next uint64) {
	s.mu.RLock()
	seg := findSegment(*segments, at.index)
	if seg == nil {
		s.mu.RUnlock()
		return nil, at.index
	}
	start, end, extent := seg.seek(at), seg.seekPast(place{at.index, at.offset + 1}, 0), seg.extent
	next = seg.Last + 1
	if i, found := slices.BinarySearchFunc(seg.marks, end, func(m mark, at int64) int { return int(int64(m.At) - at) }); found {
		next = seg.marks[i].Index
	}
	seg.file.hold()
	s.mu.RUnlock()
	defer seg.file.release()
	for _, f := range goodFrames(seg.file, extent, start, min(end, start+maxStretch)) {
		frames = append(frames, f)
	}
	return frames, next
}

// goodFrames reads what it can between two positions. A sector that cannot be read ends it.
func goodFrames(f *file, e extent, start, end int64) iter.Seq2[int64, frame.Frame] {
	b := make([]byte, max(0, min(end, f.length.Load())-start))
	n, _ := f.ReadAt(b, start)
	return frame.Salvage(b[:n], frame.Position{Salt: e.Salt, At: start}, e.First, e.Last)
}

// allGoodFrames is goodFrames for a whole file.
func allGoodFrames(f *file, e extent) iter.Seq2[int64, frame.Frame] {
	return func(yield func(int64, frame.Frame) bool) {
		for start := int64(0); start < f.length.Load(); {
			next := start + maxStretch - frame.Cost(frame.MaxPayload) // A frame from there on may be cut off.
			for at, found := range goodFrames(f, e, start, start+maxStretch) {
				if next = max(next, at+found.Size()); !yield(at, found) {
					return
				}
			}
			start = next
		}
	}
}

// openDamaged takes a listed segment that could not be opened, and leaves it to be mended.
func (s *Store) openDamaged(seg *segment, cause error) (err error) {
	if !s.canMend(cause) {
		return s.readFailed(seg.Name, cause)
	}
	if errors.Is(cause, fs.ErrNotExist) {
		seg.file, err = s.files.open(seg.Name, s.fs.Create)
	} else if seg.file == nil {
		err = cause
	}
	if err != nil {
		return s.readFailed(seg.Name, err)
	}
	if !seg.Sealed {
		return nil // recoverTail will find it too short.
	}
	seg.marks = nil
	for at, f := range allGoodFrames(seg.file, seg.extent) {
		seg.marks = withMark(seg.marks, f, at, seg.isPack())
	}
	return s.noteDamage(seg, cause)
}

// openDamagedTail takes an open segment that is not readable up to the entry promised. It
// leaves the file as it is, and the log closed to appends until that has been mended.
func (s *Store) openDamagedTail(tail *segment, promised uint64, cause error) error {
	damage, _ := errors.AsType[*DamageError](cause)
	if s.options.Peers == nil {
		return cause
	}
	s.markDamaged(tail, damage)
	tail.Size, tail.Last, tail.marks = 0, promised, nil
	for at, f := range allGoodFrames(tail.file, extent{Salt: tail.Salt, First: tail.First, Last: promised + 1}) {
		if f.Index > promised {
			tail.extendFrom(at)
			break
		}
		tail.Size, tail.marks = at+f.Size(), withMark(tail.marks, f, at, false)
	}
	s.moveEnd(tail.Last)
	return nil
}

// extendFrom adds the whole entries that follow from a position, as they may have been acknowledged.
func (seg *segment) extendFrom(at int64) {
	frames := frame.NewReader(bufio.NewReader(readerFrom(seg.file, at)), frame.Position{Salt: seg.Salt, At: at})
	for {
		marks, err := scanEntry(frames, seg.Last+1, seg.marks)
		if err != nil {
			return
		}
		seg.Size, seg.Last, seg.marks = frames.At, seg.Last+1, marks
	}
}
