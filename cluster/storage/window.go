package storage

import (
	"sort"
	"unsafe"

	"github.com/hashicorp/raft"

	"warren/cluster/storage/frame"
)

// maxReadAhead is the size that reads grow to while they follow each other through a segment.
const maxReadAhead = 256 << 10

// window is a stretch of a segment that has been read and checked. It never changes.
type window struct {
	file        *file // Only compared: the window may outlive it.
	start, end  int64
	first, last uint64 // The indexes of its first and last pieces.
	bytes       []byte
	pieces      []piece
}

// piece is a run of one entry's data, with the frame headers squeezed out. The entry's head,
// if the window has it, lies just before.
type piece struct {
	index              uint64
	offset             uint32 // In the entry's data.
	at, size, headSize uint32 // In the window's bytes.
}

func (w *window) cost() int64 {
	return int64(cap(w.bytes)) + int64(cap(w.pieces))*int64(unsafe.Sizeof(piece{}))
}

// loadWindow reads all that seg has between two places. If that continues one of the earlier
// windows it reads further, so that a backlog takes few reads and a stray message a small one.
// The caller holds seg's file, and cutMu for reading.
func (s *Store) loadWindow(seg *segment, from, to place, earlier []*window) (*window, error) {
	s.mu.RLock()
	w := &window{file: seg.file, start: seg.seek(from)}
	var ahead int64
	for _, e := range earlier {
		if e.file == w.file && e.start <= w.start && w.start <= e.end {
			ahead = max(ahead, min(2*(e.end-e.start), maxReadAhead))
		}
	}
	w.end = seg.seekPast(to, w.start+ahead)
	s.mu.RUnlock()

	w.bytes = make([]byte, w.end-w.start)
	_, err := seg.file.ReadAt(w.bytes, w.start)
	if err == nil {
		err = w.decode(seg.Salt)
	}
	return w, err
}

// decode checks every frame, and joins the payloads in place.
func (w *window) decode(salt uint32) error {
	var filled uint32
	for position := (frame.Position{Salt: salt, At: w.start}); position.At < w.end; {
		f, err := position.Decode(w.bytes[position.At-w.start:])
		if err != nil {
			return err
		}
		size := uint32(copy(w.bytes[filled:], f.Payload))
		switch last := len(w.pieces) - 1; {
		case f.Kind == frame.Head:
			w.pieces = append(w.pieces, piece{index: f.Index, at: filled + size, headSize: size})
		case last >= 0 && w.pieces[last].index == f.Index && w.pieces[last].offset+w.pieces[last].size == f.Offset:
			w.pieces[last].size += size
		default:
			w.pieces = append(w.pieces, piece{index: f.Index, offset: f.Offset, at: filled, size: size})
		}
		filled += size
		w.first, w.last = w.pieces[0].index, f.Index
	}
	return nil
}

// find returns the piece in which the given place would lie, or nil.
func (w *window) find(at place) *piece {
	if at.index < w.first || at.index > w.last {
		return nil
	}
	after := sort.Search(len(w.pieces), func(i int) bool {
		return at.before(place{w.pieces[i].index, w.pieces[i].offset})
	})
	if after == 0 || w.pieces[after-1].index != at.index {
		return nil
	}
	return &w.pieces[after-1]
}

// span returns the bytes of ref, or nil unless the window has them all.
func (w *window) span(ref Ref) []byte {
	p := w.find(place{ref.Index, ref.Offset})
	if p == nil || ref.End() > uint64(p.offset+p.size) {
		return nil
	}
	start := p.at + ref.Offset - p.offset
	return w.bytes[start : start+ref.Size : start+ref.Size]
}

// head returns the payload of an entry's head frame, or nil unless the window has it.
func (w *window) head(index uint64) []byte {
	p := w.find(place{index: index})
	if p == nil || p.headSize == 0 {
		return nil
	}
	return w.bytes[p.at-p.headSize : p.at : p.at]
}

// entry fills in an entry, and reports whether the window has all of it.
func (w *window) entry(index uint64, entry *raft.Log) bool {
	head, p := w.head(index), w.find(place{index: index})
	if head == nil || headDataSize(head) != p.size {
		return false
	}
	*entry = decodeEntry(index, head, w.bytes[p.at:p.at+p.size:p.at+p.size])
	return true
}
