// Package frame is the checksummed unit of which segments and snapshots are made.
//
// A frame's checksum is seeded with its file's salt and its own position. So a frame that
// was moved, or left behind by an earlier use of the file, is as invalid as a damaged one.
package frame

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
)

const (
	// HeaderSize is what a frame adds to its payload: checksum (4 bytes), payload
	// length (2), kind (1), index (8) and offset (4), all little-endian.
	HeaderSize = 19
	// MaxPayload bounds how much must be read to check any one byte.
	MaxPayload = 32 << 10
)

// Kind says what a frame's payload is.
type Kind uint8

// The kinds of frame.
const (
	Head    Kind = iota + 1 // Opens a log entry, and holds all of it but the data.
	Data                    // Part of an entry's data, starting at Offset.
	Section                 // Part of a byte stream; an empty one ends it.
)

// ErrInvalid is wrapped by every error that means bad bytes, as opposed to a failed read.
var ErrInvalid = errors.New("checksum mismatch or missing bytes")

// Frame is a decoded frame.
type Frame struct {
	Kind    Kind
	Index   uint64
	Offset  uint32
	Payload []byte
}

// Size returns the encoded size of f.
func (f Frame) Size() int64 { return HeaderSize + int64(len(f.Payload)) }

// Cost returns the encoded size of n bytes that are split into full frames.
func Cost(n int64) int64 { return n + (n+MaxPayload-1)/MaxPayload*HeaderSize }

// Position is a place in a file or stream, with the salt that applies there.
type Position struct {
	Salt uint32
	At   int64
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (p *Position) checksum(b []byte) uint32 {
	return crc32.Update(p.Salt+uint32(p.At), castagnoli, b)
}

func (p *Position) invalid() error { return fmt.Errorf("%w at byte %d", ErrInvalid, p.At) }

// Append encodes f at the end of dst, and advances p past it.
func (p *Position) Append(dst []byte, f Frame) []byte {
	start := len(dst)
	dst = append(dst, 0, 0, 0, 0)
	dst = binary.LittleEndian.AppendUint16(dst, uint16(len(f.Payload)))
	dst = append(dst, byte(f.Kind))
	dst = binary.LittleEndian.AppendUint64(dst, f.Index)
	dst = binary.LittleEndian.AppendUint32(dst, f.Offset)
	dst = append(dst, f.Payload...)
	binary.LittleEndian.PutUint32(dst[start:], p.checksum(dst[start+4:]))
	p.At += f.Size()
	return dst
}

// Decode checks the frame at the start of b, and advances p past it. The payload aliases b.
func (p *Position) Decode(b []byte) (Frame, error) {
	if len(b) < HeaderSize {
		return Frame{}, p.invalid()
	}
	size, kind := encodedSize(b), Kind(b[6])
	// No kind is zero, so that zeroed space can never pass for a frame.
	if kind == 0 || size > len(b) || binary.LittleEndian.Uint32(b) != p.checksum(b[4:size]) {
		return Frame{}, p.invalid()
	}
	p.At += int64(size)
	return Frame{
		Kind:    kind,
		Index:   binary.LittleEndian.Uint64(b[7:]),
		Offset:  binary.LittleEndian.Uint32(b[15:]),
		Payload: b[HeaderSize:size],
	}, nil
}

func encodedSize(header []byte) int {
	return HeaderSize + int(binary.LittleEndian.Uint16(header[4:]))
}

// Reader reads frames in order, and never past the end of the last one returned.
type Reader struct {
	Position
	source io.Reader
	buffer []byte
}

// NewReader reads the frames of source, whose first byte lies at start.
func NewReader(source io.Reader, start Position) *Reader {
	return &Reader{Position: start, source: source, buffer: make([]byte, HeaderSize)}
}

// Next returns the next frame, valid until the next call. Every format says where it ends,
// so the end of the source is ErrInvalid too.
func (r *Reader) Next() (Frame, error) {
	if err := r.fill(r.buffer[:HeaderSize]); err != nil {
		return Frame{}, err
	}
	size := encodedSize(r.buffer)
	r.buffer = slices.Grow(r.buffer[:HeaderSize], size-HeaderSize)[:size]
	if err := r.fill(r.buffer[HeaderSize:]); err != nil {
		return Frame{}, err
	}
	return r.Decode(r.buffer)
}

func (r *Reader) fill(b []byte) error {
	_, err := io.ReadFull(r.source, b)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return r.invalid()
	}
	return err
}
