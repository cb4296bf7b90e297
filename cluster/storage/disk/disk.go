// Package disk is the file layer under the store: one flat directory of files.
//
// It is an interface so that tests can cut the power and benchmarks can slow the disk.
package disk

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
)

// FS is a directory. Creating, renaming and removing are durable only after Sync.
type FS interface {
	// Create makes an empty file, or empties an existing one.
	Create(name string) (File, error)
	// Open opens an existing file for reading and writing.
	Open(name string) (File, error)
	Rename(from, to string) error
	Remove(name string) error
	List() ([]string, error)
	Sync() error
	// ReadUncached is ReadAt from the disk itself, and leaves the system's cache as it is. The
	// buffer must come from Blocks, and at must be a multiple of BlockSize.
	ReadUncached(name string, b []byte, at int64) (int, error)
}

// File is an open file, safe for concurrent use. Changes are durable only after Sync.
// Until then a power loss may keep any of them, in units of SectorSize.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	// Allocate takes space on the disk for a range, whose content is then undefined.
	Allocate(at, size int64) error
	// Sync, if it fails, may leave changes readable that no later Sync will write.
	Sync() error
	// Evict asks the system to forget its copy of what has been synced.
	Evict() error
}

// SectorSize is the most that a disk is trusted to write whole or not at all.
const SectorSize = 512

// Dir is the FS of a directory of the operating system.
type Dir string

// Create implements FS.
func (d Dir) Create(name string) (File, error) { return d.open(name, os.O_CREATE|os.O_TRUNC) }

// Open implements FS.
func (d Dir) Open(name string) (File, error) { return d.open(name, 0) }

func (d Dir) open(name string, flags int) (File, error) {
	f, err := os.OpenFile(d.path(name), os.O_RDWR|flags, 0o600)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

// Rename implements FS.
func (d Dir) Rename(from, to string) error { return os.Rename(d.path(from), d.path(to)) }

// Remove implements FS.
func (d Dir) Remove(name string) error { return os.Remove(d.path(name)) }

// List implements FS.
func (d Dir) List() ([]string, error) {
	entries, err := os.ReadDir(string(d))
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// Sync implements FS.
func (d Dir) Sync() error {
	if runtime.GOOS == "windows" {
		return nil // It refuses to sync a directory opened for reading.
	}
	f, err := os.Open(string(d))
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func (d Dir) path(name string) string { return filepath.Join(string(d), name) }

type osFile struct{ *os.File }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
