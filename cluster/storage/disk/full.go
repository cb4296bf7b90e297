package disk

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"slices"
)

// IsFull reports whether a change to a file or directory was refused for lack of space, and may be
// tried again. That is never so of a sync, after which nobody knows what the disk holds.
func IsFull(err error) bool {
	if onFile, ok := errors.AsType[*os.PathError](err); ok {
		return onFile.Op != "sync" && onFile.Op != "fdatasync" && slices.Contains(fullErrors, onFile.Err)
	}
	onLink, ok := errors.AsType[*os.LinkError](err)
	return ok && slices.Contains(fullErrors, onLink.Err)
}

// MakeRoom is told that the named file could not grow to size, and reports whether it freed any space.
type MakeRoom func(name string, size int64) bool

// Retry makes a change, and repeats it for as long as the disk is full and room is made.
func (makeRoom MakeRoom) Retry(name string, size int64, change func() error) error {
	err := change()
	// Even after a refusal it tries once more, as someone else may have been making room.
	for made := true; made && err != nil && IsFull(err); err = change() {
		made = makeRoom(name, size)
	}
	return err
}

// WhenFull returns fs with every creation, write and rename made through makeRoom.Retry.
func WhenFull(fs FS, makeRoom MakeRoom) FS { return retryingFS{fs, makeRoom} }

type retryingFS struct {
	FS
	makeRoom MakeRoom
}

func (r retryingFS) Create(name string) (File, error) { return r.open(name, r.FS.Create) }
func (r retryingFS) Open(name string) (File, error)   { return r.open(name, r.FS.Open) }

func (r retryingFS) open(name string, how func(string) (File, error)) (File, error) {
	f := &retryingFile{name: name, makeRoom: r.makeRoom}
	err := r.makeRoom.Retry(name, 0, func() (err error) {
		f.File, err = how(name)
		return err
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (r retryingFS) Rename(from, to string) error {
	return r.makeRoom.Retry(to, 0, func() error { return r.FS.Rename(from, to) })
}

type retryingFile struct {
	File
	name     string
	makeRoom MakeRoom
}

func (f *retryingFile) WriteAt(b []byte, at int64) (n int, err error) {
	err = f.makeRoom.Retry(f.name, at+int64(len(b)), func() (err error) {
		n, err = f.File.WriteAt(b, at)
		return err
	})
	return n, err
}

// writeNoise takes space where it cannot simply be asked for. Zeros might be compressed away.
func writeNoise(f io.WriterAt, at, size int64) error {
	_, err := io.CopyN(io.NewOffsetWriter(f, at), rand.Reader, size)
	return err
}
