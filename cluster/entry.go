package cluster

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"

	"warren/cluster/storage"
)

// Ref names bytes inside an entry's Data. It means the same on every node. It may name any
// range and overlap others, and every part of it is readable for as long as it is live.
type Ref = storage.Ref

// ErrReclaimed is returned by Read for bytes that nothing referred to any more.
var ErrReclaimed = storage.ErrReclaimed

// Machine is the state that a Group replicates.
type Machine interface {
	// Apply is called from one goroutine, in log order. An error stops the node.
	Apply(Entry) error
	// Snapshot is called between entries and must be quick. The result is
	// written out in the background.
	Snapshot() Snapshot
	// Restore replaces the state: at start, and when the leader sends a snapshot.
	Restore(io.Reader) error
	// LiveBytes returns the size of all that is still referred to. Any goroutine may call it.
	LiveBytes() int64
}

// Snapshot is a Machine's state at one moment.
type Snapshot interface {
	Encode(io.Writer) error
	// Refs yields the bytes of earlier entries that the state still needs.
	Refs() iter.Seq[Ref]
}

// Entry is one committed entry of the log.
type Entry struct {
	Index uint64
	// Time is log time in milliseconds. It never goes back, and no clock jump moves it.
	Time int64
	// Wall is the leader's Unix time in milliseconds, for display.
	Wall int64
	// Data is one proposal or several, end to end. It must not be changed.
	Data []byte

	cuts []uint32 // Where each proposal but the first begins.
}

// Proposals yields each proposal in the entry, after its offset in Data.
func (e Entry) Proposals() iter.Seq2[uint32, []byte] {
	return func(yield func(uint32, []byte) bool) {
		var start uint32
		for _, end := range e.cuts {
			if !yield(start, e.Data[start:end:end]) {
				return
			}
			start = end
		}
		yield(start, e.Data[start:])
	}
}

// formatVersion begins every stamp.
const formatVersion = 1

// stamp is the time of an entry. Together with the cuts it lies in the entry's
// Raft extensions, so that a proposal becomes an entry without being copied.
type stamp struct {
	time int64
	wall int64
	// anchor is the wall time by the clocks of a majority. The next leader
	// measures downtime from it.
	anchor int64
}

const stampSize = 1 + 3*8

func (s stamp) encode(cuts []uint32) []byte {
	b := append(make([]byte, 0, stampSize+4*len(cuts)), formatVersion)
	for _, t := range [...]int64{s.time, s.wall, s.anchor} {
		b = binary.BigEndian.AppendUint64(b, uint64(t))
	}
	for _, cut := range cuts {
		b = binary.BigEndian.AppendUint32(b, cut)
	}
	return b
}

// decodeStamp reads what encode wrote for an entry with size bytes of data.
func decodeStamp(b []byte, size int) (s stamp, cuts []uint32, err error) {
	if len(b) > 0 && b[0] > formatVersion {
		return s, nil, fmt.Errorf("it has format %d, which needs a newer build of Warren", b[0])
	}
	if len(b) < stampSize || (len(b)-stampSize)%4 != 0 {
		return s, nil, errors.New("its stamp is malformed")
	}
	field := func(i int) int64 { return int64(binary.BigEndian.Uint64(b[1+8*i:])) }
	var previous uint32
	for rest := b[stampSize:]; len(rest) > 0; rest = rest[4:] {
		cut := binary.BigEndian.Uint32(rest)
		if cut < previous || int(cut) > size {
			return s, nil, errors.New("its proposals overlap")
		}
		cuts, previous = append(cuts, cut), cut
	}
	return stamp{time: field(0), wall: field(1), anchor: field(2)}, cuts, nil
}
