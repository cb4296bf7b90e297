package disk

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Sync uses fdatasync, which spares an overwrite the journal commit for its timestamp.
func (f osFile) Sync() error { return f.call("fdatasync", syscall.Fdatasync) }

func (f osFile) Allocate(at, size int64) error {
	err := f.call("fallocate", func(fd int) error { return syscall.Fallocate(fd, 0, at, size) })
	if errors.Is(err, errors.ErrUnsupported) {
		return writeNoise(f, at, size)
	}
	return err
}

func (f osFile) Evict() error {
	return f.call("fadvise", func(fd int) error { return unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED) })
}

// readDirect makes one call, as a second would start in the middle of the file's last block.
func readDirect(path string, b []byte, at int64) (int, error) {
	n, err := readOnce(path, syscall.O_DIRECT, func(f *os.File) (n int, err error) {
		err = osFile{f}.call("read", func(fd int) (err error) {
			n, err = syscall.Pread(fd, b, at)
			return err
		})
		return max(n, 0), err
	})
	if errors.Is(err, syscall.EINVAL) {
		err = errors.ErrUnsupported
	}
	return n, err
}

func (f osFile) call(name string, call func(fd int) error) error {
	conn, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var callErr error = syscall.EINTR
	for err == nil && errors.Is(callErr, syscall.EINTR) {
		err = conn.Control(func(fd uintptr) { callErr = call(int(fd)) })
	}
	if err == nil && callErr != nil {
		return &os.PathError{Op: name, Path: f.Name(), Err: callErr}
	}
	return err
}
