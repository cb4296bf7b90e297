package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// anonymousMemory returns the bytes that a process holds in memory, without cached files.
func anonymousMemory(pid int) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, field, _ := strings.Cut(string(status), "RssAnon:")
	var kib int64
	if _, err := fmt.Sscanf(field, "%d kB", &kib); err != nil {
		return 0, fmt.Errorf("reading the memory of process %d: %w", pid, err)
	}
	return kib << 10, nil
}

func freeze(pid int) error { return unix.Kill(pid, unix.SIGSTOP) }

// evict drops a directory's files from the page cache.
func evict(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			err = evictFile(path)
		}
		if errors.Is(err, fs.ErrNotExist) && path != dir {
			return nil // The broker is running, and may delete files.
		}
		return err
	})
}

func evictFile(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	// Only clean pages can be dropped.
	return errors.Join(f.Sync(), unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED), f.Close())
}
