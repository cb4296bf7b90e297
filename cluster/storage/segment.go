package storage

import (
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"sort"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"warren/cluster/storage/frame"
)

const (
	// markSpacing is the least distance between two marks. It trades the memory of the
	// index, 16 bytes a mark, against the size of one cold read.
	markSpacing = 32 << 10
	// writeBufferBytes is small enough to stay in the CPU's cache between the copy, the
	// checksum and the write.
	writeBufferBytes = 256 << 10
	// maxEntryBytes keeps every position in a segment within 32 bits.
	maxEntryBytes = 1 << 30
	// headBytes is the fixed part of a head frame: term, data size, time and type.
	headBytes = 21
)

// extent is what the manifest records of a segment. While the segment is open, that is a
// lower bound, and the file itself says how far it goes.
type extent struct {
	Name        string
	Salt        uint32
	First, Last uint64 // The range of indexes that it answers for.
	Size        int64  // Where its frames end.
	Sealed      bool   // Whether its marks follow them.
}

// segment is a file of frames in order of index and offset. A log segment holds whole
// entries. A pack holds only the live spans of entries that Raft has released.
type segment struct {
	extent
	file  *file
	marks []mark
}

func newSegment(f *file, first uint64) *segment {
	return &segment{file: f, extent: extent{Name: f.name, Salt: rand.Uint32(), First: first, Last: first - 1}}
}

func (seg *segment) isPack() bool { return strings.HasSuffix(seg.Name, packSuffix) }

// place is a point in the log's data.
type place struct {
	index  uint64
	offset uint32
}

func (p place) before(q place) bool {
	return p.index < q.index || p.index == q.index && p.offset < q.offset
}

// mark says where in its segment a frame starts. Only a few frames have one, so the index
// grows with the bytes stored and not with the number of entries.
type mark struct {
	Index      uint64
	Offset, At uint32
}

func (m mark) place() place { return place{m.Index, m.Offset} }

// withMark returns marks, with one more for f at the given position if one is due.
func withMark(marks []mark, f frame.Frame, at int64, pack bool) []mark {
	if !pack && f.Kind == frame.Data && f.Offset == 0 {
		return marks // It shares its place with the entry's head, which must come first.
	}
	if len(marks) > 0 && at-int64(marks[len(marks)-1].At) < markSpacing {
		return marks
	}
	return append(marks, mark{f.Index, f.Offset, uint32(at)})
}

// seek returns a frame boundary at or before p.
func (seg *segment) seek(p place) int64 {
	after := sort.Search(len(seg.marks), func(i int) bool { return p.before(seg.marks[i].place()) })
	if after == 0 {
		return 0
	}
	return int64(seg.marks[after-1].At)
}

// seekPast returns a frame boundary at or after both p and the position least, or the end.
func (seg *segment) seekPast(p place, least int64) int64 {
	at := sort.Search(len(seg.marks), func(i int) bool {
		return !seg.marks[i].place().before(p) && int64(seg.marks[i].At) >= least
	})
	if at == len(seg.marks) {
		return seg.Size
	}
	return int64(seg.marks[at].At)
}

// loadMarks reads the marks of a sealed segment, which also proves that it has its full length.
func (seg *segment) loadMarks() error {
	frames := frame.NewReader(readerFrom(seg.file, seg.Size), frame.Position{Salt: seg.Salt, At: seg.Size})
	encoded, err := io.ReadAll(frames.Section())
	if err != nil {
		return err
	}
	seg.marks = make([]mark, len(encoded)/binary.Size(mark{}))
	_, err = binary.Decode(encoded, binary.LittleEndian, seg.marks)
	return err
}

func appendHead(dst []byte, entry *raft.Log) []byte {
	var nanos int64
	if !entry.AppendedAt.IsZero() {
		nanos = entry.AppendedAt.UnixNano()
	}
	dst = binary.LittleEndian.AppendUint64(dst, entry.Term)
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(entry.Data)))
	dst = binary.LittleEndian.AppendUint64(dst, uint64(nanos))
	return append(append(dst, byte(entry.Type)), entry.Extensions...)
}

func headDataSize(head []byte) uint32 { return binary.LittleEndian.Uint32(head[8:]) }

func decodeEntry(index uint64, head, data []byte) raft.Log {
	entry := raft.Log{Index: index, Term: binary.LittleEndian.Uint64(head), Type: raft.LogType(head[20])}
	if nanos := int64(binary.LittleEndian.Uint64(head[12:])); nanos != 0 {
		entry.AppendedAt = time.Unix(0, nanos)
	}
	if len(head) > headBytes {
		entry.Extensions = head[headBytes:]
	}
	if len(data) > 0 {
		entry.Data = data
	}
	return entry
}

func checkEntrySize(entry *raft.Log) error {
	if len(entry.Data) > maxEntryBytes || len(entry.Extensions) > frame.MaxPayload-headBytes {
		return fmt.Errorf("entry %d is too large to store: %d bytes of data and %d of extensions",
			entry.Index, len(entry.Data), len(entry.Extensions))
	}
	return nil
}

// frameWriter adds frames to a segment. Readers see none of them until publish.
// The first error sticks, and is returned by flush.
type frameWriter struct {
	seg    *segment
	sink   io.Writer
	end    frame.Position
	last   uint64
	marks  []mark
	buffer []byte
	head   []byte
	err    error
}

func newFrameWriter(seg *segment, sink io.Writer) *frameWriter {
	end := frame.Position{Salt: seg.Salt, At: seg.Size}
	return &frameWriter{seg: seg, sink: sink, end: end, last: seg.Last, marks: seg.marks}
}

func (w *frameWriter) add(f frame.Frame) {
	w.marks = withMark(w.marks, f, w.end.At, w.seg.isPack())
	w.buffer, w.last = w.end.Append(w.buffer, f), f.Index
	if len(w.buffer) >= writeBufferBytes {
		_ = w.flush() // The error sticks.
	}
}

func (w *frameWriter) addData(from place, data []byte) {
	for len(data) > 0 {
		n := min(len(data), frame.MaxPayload)
		w.add(frame.Frame{Kind: frame.Data, Index: from.index, Offset: from.offset, Payload: data[:n]})
		data, from.offset = data[n:], from.offset+uint32(n)
	}
}

func (w *frameWriter) addEntry(entry *raft.Log) {
	w.head = appendHead(w.head[:0], entry)
	w.add(frame.Frame{Kind: frame.Head, Index: entry.Index, Payload: w.head})
	w.addData(place{index: entry.Index}, entry.Data)
}

func (w *frameWriter) flush() error {
	if w.err == nil && len(w.buffer) > 0 {
		_, w.err = w.sink.Write(w.buffer)
	}
	w.buffer = w.buffer[:0]
	return w.err
}

// publish extends the segment over what has been flushed.
func (w *frameWriter) publish() {
	w.seg.Size, w.seg.Last, w.seg.marks = w.end.At, w.last, w.marks
}

// seal writes the marks after the frames, and syncs the file.
func (w *frameWriter) seal() error {
	if err := w.flush(); err != nil {
		return err
	}
	err := frame.NewWriter(w.sink, w.end).WriteSection(func(section io.Writer) error {
		return binary.Write(section, binary.LittleEndian, w.marks)
	})
	if err != nil {
		return err
	}
	return w.seg.file.Sync()
}
