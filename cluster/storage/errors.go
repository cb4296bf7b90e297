package storage

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"warren/cluster/storage/frame"
)

var (
	// ErrReclaimed means that a snapshot no longer listed the span as live, and it is gone.
	ErrReclaimed = errors.New("the stored bytes have been reclaimed")
	// ErrLocked means that another process has the directory open.
	ErrLocked = errors.New("in use by another process")
	// ErrStalled means that an operation on the disk hangs. Close would wait for it.
	ErrStalled = errors.New("has not answered")
	// ErrUnfinishedRestore means that the directory has had BeginRestore, and no Restore that succeeded.
	ErrUnfinishedRestore = errors.New("holds a restore that failed or was interrupted")
	// ErrClosed is returned by a Store after Close.
	ErrClosed = errors.New("the store is closed")
)

// DamageError reports a file that is missing or does not hold what was written to it.
// The directory cannot be used again, and must be rebuilt from a peer or a backup.
type DamageError struct {
	File string // Its path.
	Err  error
}

func (e *DamageError) Error() string { return fmt.Sprintf("%s is damaged: %v", e.File, e.Err) }
func (e *DamageError) Unwrap() error { return e.Err }

func (s *Store) damage(name string, err error) error {
	return &DamageError{File: filepath.Join(s.dir, name), Err: err}
}

// readFailed stops the store after a failure to read one of its own files. Wrong or missing
// bytes are damage; other causes, such as a lack of permission, are reported as they are.
func (s *Store) readFailed(name string, err error) error {
	if errors.Is(err, io.EOF) {
		err = frame.ErrInvalid
	}
	if errors.Is(err, frame.ErrInvalid) || errors.Is(err, fs.ErrNotExist) {
		err = s.damage(name, err)
	}
	return s.fail(err)
}

// fail stops the store for good if err is not nil, and returns the error that stopped it.
// After a failed write or sync nobody knows what the disk holds, so a retry proves nothing.
func (s *Store) fail(err error) error {
	if err == nil {
		return nil
	}
	if cause := err; s.failure.CompareAndSwap(nil, &cause) && s.running.Load() && s.options.OnFatal != nil {
		go s.options.OnFatal(cause)
	}
	return s.stopped()
}

// stopped returns the error that stopped the store, or nil while it works.
func (s *Store) stopped() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}
