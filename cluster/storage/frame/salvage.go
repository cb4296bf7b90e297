package frame

import (
	"encoding/binary"
	"iter"
)

// Salvage yields the valid head and data frames of the entries first to last in b, each with its
// position. It passes over damage, which a checksum that is tied to its position makes safe.
func Salvage(b []byte, start Position, first, last uint64) iter.Seq2[int64, Frame] {
	return func(yield func(int64, Frame) bool) {
		for skip := 0; skip+HeaderSize <= len(b); skip++ {
			rest := b[skip:]
			kind, index := Kind(rest[6]), binary.LittleEndian.Uint64(rest[7:])
			if kind != Head && kind != Data || index < first || index > last {
				continue // This spares most checksums.
			}
			at := start.At + int64(skip)
			if f, err := (&Position{start.Salt, at}).Decode(rest); err == nil {
				if !yield(at, f) {
					return
				}
				skip += int(f.Size()) - 1
			}
		}
	}
}
