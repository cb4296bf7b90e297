// Package disktest is a disk in memory whose power can be cut, whose syncs can fail, and which can be full.
package disktest

import (
	"bytes"
	"io"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"syscall"

	"warren/cluster/storage/disk"
)

// Memory is a disk.FS that knows which of its changes have been synced.
type Memory struct {
	// AfterChange, if set, is called after every change and sync.
	AfterChange func()
	// SyncFails, if set, is asked before every sync. As on Linux, the changes that a failed sync
	// was to write stay readable and count as written, so that no later sync writes them.
	SyncFails func() bool

	mu            sync.Mutex
	names, synced map[string]*inode
	pending       []link
	capacity      int64 // Zero for no limit.
}

// LeaveFree limits the disk to what its files take now, and so many bytes more. Copies have no limit.
func (m *Memory) LeaveFree(bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.capacity = m.used() + bytes
}

func (m *Memory) used() (bytes int64) {
	for _, node := range m.names {
		bytes += int64(len(node.content))
	}
	return bytes
}

// link is one change to the directory: a name that goes, one that comes, or both at once.
type link struct {
	from, to string
	node     *inode
}

func (l link) apply(names map[string]*inode) {
	delete(names, l.from)
	if l.to != "" {
		names[l.to] = l.node
	}
}

type inode struct {
	content []byte
	synced  []byte // Never changed in place, so copies of the disk share it.
	pending []write
}

// written returns what the disk holds once the pending changes have reached it.
func (n *inode) written() []byte {
	content := bytes.Clone(n.synced)
	for _, w := range n.pending {
		content = w.apply(content)
	}
	return content
}

// write is one change to a file: bytes within one sector or, with none, a new length.
type write struct {
	at    int64
	bytes []byte
}

func (w write) apply(content []byte) []byte {
	end := int(w.at) + len(w.bytes)
	content = append(content, make([]byte, max(0, end-len(content)))...)
	if w.bytes == nil {
		return content[:end]
	}
	copy(content[w.at:], w.bytes)
	return content
}

// New returns an empty disk.
func New() *Memory { return &Memory{names: map[string]*inode{}, synced: map[string]*inode{}} }

// Clone returns the disk as a killed process would leave it: whole, but no more synced than it was.
func (m *Memory) Clone() *Memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	copies := map[*inode]*inode{nil: nil}
	clone := func(n *inode) *inode {
		if _, ok := copies[n]; !ok {
			copies[n] = &inode{bytes.Clone(n.content), n.synced, slices.Clone(n.pending)}
		}
		return copies[n]
	}
	c := New()
	for name, n := range m.names {
		c.names[name] = clone(n)
	}
	for name, n := range m.synced {
		c.synced[name] = clone(n)
	}
	for _, l := range m.pending {
		c.pending = append(c.pending, link{l.from, l.to, clone(l.node)})
	}
	return c
}

// AfterFailedSyncs is Clone, but as if a sync of every file and of the directory had just failed.
func (m *Memory) AfterFailedSyncs() *Memory {
	c := m.Clone()
	for _, node := range c.names {
		node.pending = nil
	}
	c.pending = nil
	return c
}

// PowerLoss returns the disk as a power loss might leave it. It asks survives about each
// unsynced sector, truncation and change to the directory, in a repeatable order.
func (m *Memory) PowerLoss(survives func() bool) *Memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	names := maps.Clone(m.synced)
	for _, l := range m.pending {
		if survives() {
			l.apply(names)
		}
	}
	c := New()
	for _, name := range slices.Sorted(maps.Keys(names)) {
		content := bytes.Clone(names[name].synced)
		for _, w := range names[name].pending {
			if survives() {
				content = w.apply(content)
			}
		}
		c.names[name] = &inode{content: content, synced: bytes.Clone(content)}
	}
	c.synced = maps.Clone(c.names)
	return c
}

func (m *Memory) change(do func() error) error {
	m.mu.Lock()
	err := do()
	m.mu.Unlock()
	if m.AfterChange != nil {
		m.AfterChange()
	}
	return err
}

func (m *Memory) link(l link) {
	l.apply(m.names)
	m.pending = append(m.pending, l)
}

// Create implements disk.FS.
func (m *Memory) Create(name string) (disk.File, error) {
	if f, err := m.Open(name); err == nil {
		return f, f.Truncate(0)
	}
	f := &file{disk: m, node: &inode{}}
	return f, m.change(func() error {
		m.link(link{to: name, node: f.node})
		return nil
	})
}

// Open implements disk.FS.
func (m *Memory) Open(name string) (disk.File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.names[name] == nil {
		return nil, fs.ErrNotExist
	}
	return &file{disk: m, node: m.names[name]}, nil
}

// Rename implements disk.FS.
func (m *Memory) Rename(from, to string) error {
	return m.change(func() error {
		if m.names[from] == nil {
			return fs.ErrNotExist
		}
		m.link(link{from, to, m.names[from]})
		return nil
	})
}

// Remove implements disk.FS.
func (m *Memory) Remove(name string) error { return m.Rename(name, "") }

// List implements disk.FS.
func (m *Memory) List() ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.names)), nil
}

// Sync implements disk.FS.
func (m *Memory) Sync() error {
	return m.sync(func() {
		for _, l := range m.pending {
			l.apply(m.synced)
		}
	}, func() { m.pending = nil })
}

func (m *Memory) sync(write, markClean func()) error {
	fails := m.SyncFails != nil && m.SyncFails()
	return m.change(func() error {
		defer markClean()
		if fails {
			return &fs.PathError{Op: "sync", Err: syscall.EIO}
		}
		write()
		return nil
	})
}

// ReadUncached implements disk.FS.
func (m *Memory) ReadUncached(name string, b []byte, at int64) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.names[name] == nil {
		return 0, fs.ErrNotExist
	}
	return bytes.NewReader(m.names[name].written()).ReadAt(b, at)
}

// Rot flips a bit of a file on the disk, and leaves the cached copy as it is.
func (m *Memory) Rot(name string, at int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	node := m.names[name]
	node.synced = bytes.Clone(node.synced)
	node.synced[at] ^= 1
}

type file struct {
	disk   *Memory
	node   *inode
	closed bool
}

func (f *file) ReadAt(b []byte, at int64) (int, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if f.closed {
		return 0, fs.ErrClosed
	}
	n := copy(b, f.node.content[min(int(at), len(f.node.content)):])
	if n < len(b) {
		return n, io.EOF
	}
	return n, nil
}

func (f *file) WriteAt(b []byte, at int64) (int, error) {
	var writes []write
	for rest := bytes.Clone(b); len(rest) > 0; {
		n := min(int64(len(rest)), disk.SectorSize-at%disk.SectorSize)
		writes, rest, at = append(writes, write{at, rest[:n]}), rest[n:], at+n
	}
	return len(b), f.write(writes...)
}

func (f *file) Truncate(size int64) error { return f.write(write{at: size}) }

func (f *file) Allocate(at, size int64) error {
	return f.write(write{at + size - 1, []byte{0}})
}

func (f *file) write(writes ...write) error {
	return f.disk.change(func() error {
		if f.closed {
			return fs.ErrClosed
		}
		for _, w := range writes {
			growth := w.at + int64(len(w.bytes)-len(f.node.content))
			if limit := f.disk.capacity; limit > 0 && growth > 0 && f.disk.used()+growth > limit {
				return &fs.PathError{Op: "write", Err: syscall.ENOSPC}
			}
			f.node.content, f.node.pending = w.apply(f.node.content), append(f.node.pending, w)
		}
		return nil
	})
}

func (f *file) Sync() error {
	return f.disk.sync(func() { f.node.synced = f.node.written() }, func() { f.node.pending = nil })
}

func (f *file) Evict() error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	f.node.content = f.node.written()
	return nil
}

func (f *file) Size() (int64, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	return int64(len(f.node.content)), nil
}

func (f *file) Close() error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	f.closed = true
	return nil
}
