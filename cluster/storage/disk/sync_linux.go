package disk

import (
	"errors"
	"os"
	"syscall"
)

// Sync uses fdatasync, which spares an overwrite the journal commit for its timestamp.
func (f osFile) Sync() error {
	conn, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var syncErr error = syscall.EINTR
	for err == nil && errors.Is(syncErr, syscall.EINTR) {
		err = conn.Control(func(fd uintptr) { syncErr = syscall.Fdatasync(int(fd)) })
	}
	if err == nil && syncErr != nil {
		return &os.PathError{Op: "fdatasync", Path: f.Name(), Err: syncErr}
	}
	return err
}
