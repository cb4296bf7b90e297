package disk

import (
	"errors"
	"io"
	"os"
	"unsafe"
)

// BlockSize is the unit of a read that bypasses the cache.
const BlockSize = 4096

// Blocks returns a buffer for ReadUncached, of a size that is a multiple of BlockSize.
func Blocks(size int) []byte {
	b := make([]byte, size+BlockSize)
	skip := -uintptr(unsafe.Pointer(&b[0])) % BlockSize
	return b[skip:][:size]
}

// ReadUncached implements FS. Where the system cannot bypass its cache, it is an ordinary read.
func (d Dir) ReadUncached(name string, b []byte, at int64) (int, error) {
	n, err := readDirect(d.path(name), b, at)
	if errors.Is(err, errors.ErrUnsupported) {
		return readOnce(d.path(name), 0, func(f *os.File) (int, error) { return f.ReadAt(b, at) })
	}
	if err == nil && n < len(b) {
		err = io.EOF
	}
	return n, err
}

func readOnce(path string, flags int, read func(*os.File) (int, error)) (int, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|flags, 0)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	return read(f)
}
