// Package buffers lends byte buffers in sizes that are powers of two, so that a busy connection
// allocates nothing and an idle one holds nothing.
package buffers

import (
	"math/bits"
	"sync"
	"unsafe"
)

const (
	minSizeLog = 9
	maxSizeLog = 20 // Larger buffers are left to the collector.
)

// Each pool holds pointers to the first byte, since a slice in an interface would be allocated.
var pools [maxSizeLog + 1]sync.Pool

// Grow returns buf with room for n more bytes, and releases the old memory if it had to move.
// The caller must own buf, which may be nil.
func Grow(buf []byte, n int) []byte {
	if cap(buf)-len(buf) >= n {
		return buf
	}
	grown := append(borrow(len(buf)+n), buf...)
	Release(buf)
	return grown
}

// Size returns the capacity that Grow gives to a new buffer for n bytes.
func Size(n int) int { return 1 << sizeLogFor(n) }

func sizeLogFor(size int) int { return max(minSizeLog, bits.Len(uint(max(size, 1)-1))) }

func borrow(size int) []byte {
	sizeLog := sizeLogFor(size)
	if sizeLog <= maxSizeLog {
		if first, ok := pools[sizeLog].Get().(*byte); ok {
			return unsafe.Slice(first, 1<<sizeLog)[:0]
		}
	}
	return make([]byte, 0, 1<<sizeLog)
}

// Release gives up buf, which need not have come from Grow.
func Release(buf []byte) {
	if sizeLog := bits.Len(uint(cap(buf))) - 1; minSizeLog <= sizeLog && sizeLog <= maxSizeLog {
		pools[sizeLog].Put(unsafe.SliceData(buf))
	}
}
