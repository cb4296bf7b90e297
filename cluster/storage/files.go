package storage

import (
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"warren/cluster/storage/disk"
	"warren/cluster/wake"
)

const (
	logSuffix      = ".log"
	packSuffix     = ".pack"
	snapshotSuffix = ".snap"

	// maxSpares is how many dead log segments are kept to be written over. That syncs
	// faster than growing a file, which needs a commit of the file system's journal.
	maxSpares = 4
	// syncEvery bounds the unsynced bytes of a background writer, since a sync of the log
	// may have to wait until they have all reached the disk.
	syncEvery = 4 << 20
)

var dataFileName = regexp.MustCompile(`^\d{10,}\.(log|pack|snap)$`)

// isDataFile reports whether name is one that only a manifest can give a meaning.
func isDataFile(name string) bool { return name == manifestTemp || dataFileName.MatchString(name) }

func (s *Store) newFileName(suffix string) string {
	return fmt.Sprintf("%010d%s", s.lastID.Add(1), suffix)
}

// fileNumber returns the number in the name of a data file, or zero.
func fileNumber(name string) uint64 {
	digits, _, _ := strings.Cut(name, ".")
	number, _ := strconv.ParseUint(digits, 10, 64)
	return number
}

// file is a segment or snapshot file. It is deleted once nothing holds it, so a reader never
// sees it vanish or be reused.
type file struct {
	disk.File
	name    string
	length  atomic.Int64
	holders atomic.Int32
	cuts    atomic.Uint32
	damage  atomic.Pointer[DamageError] // Nil unless it waits to be mended.
	pool    *filePool

	syncing sync.Mutex
	syncErr error
}

// hold may be called only while something else, such as the manifest, is sure to hold f.
func (f *file) hold() { f.holders.Add(1) }

func (f *file) release() {
	if f.holders.Add(-1) == 0 {
		f.pool.mu.Lock()
		f.pool.unused = append(f.pool.unused, f)
		f.pool.mu.Unlock()
		f.pool.onUnused.Raise()
	}
}

func (f *file) WriteAt(b []byte, at int64) (int, error) {
	n, err := f.File.WriteAt(b, at)
	f.length.Store(max(f.length.Load(), at+int64(n)))
	return n, err
}

// Sync lets one caller in at a time, and fails for good: Linux reports a failure only once, and
// the next sync, or one that is under way, succeeds without having written anything.
func (f *file) Sync() error {
	f.syncing.Lock()
	defer f.syncing.Unlock()
	if f.syncErr == nil {
		f.syncErr = f.File.Sync()
	}
	return f.syncErr
}

// cut durably ends the file at size.
func (f *file) cut(size int64) error {
	if err := f.Truncate(size); err != nil {
		return err
	}
	f.length.Store(size)
	f.cuts.Add(1)
	return f.Sync()
}

func readerFrom(f io.ReaderAt, at int64) io.Reader {
	return io.NewSectionReader(f, at, math.MaxInt64-at)
}

func (s *Store) readFile(name string) ([]byte, error) {
	f, err := s.fs.Open(name)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(readerFrom(f, 0))
	return content, errors.Join(err, f.Close())
}

// pacedWriter fills a file in the background, syncing as it goes.
type pacedWriter struct {
	file       *file
	at, synced int64
}

func (w *pacedWriter) Write(b []byte) (int, error) {
	n, err := w.file.WriteAt(b, w.at)
	if w.at += int64(n); err == nil && w.at-w.synced >= syncEvery {
		w.synced, err = w.at, w.file.Sync()
	}
	return n, err
}

// filePool owns every open segment and snapshot file.
type filePool struct {
	fs       disk.FS
	onUnused wake.Signal

	mu     sync.Mutex
	all    map[*file]struct{} // Nil once closed.
	unused []*file
	spares []*file
}

// open returns a file, opened or created by how, that the caller holds.
func (p *filePool) open(name string, how func(string) (disk.File, error)) (*file, error) {
	opened, err := how(name)
	if err != nil {
		return nil, err
	}
	size, err := opened.Size()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.all == nil {
		err = ErrClosed
	}
	if err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	f := &file{File: opened, name: name, pool: p}
	f.length.Store(size)
	f.hold()
	p.all[f] = struct{}{}
	return f, nil
}

// reuse returns a spare file under a new name, or a new file if there is no spare.
func (p *filePool) reuse(name string) (*file, error) {
	p.mu.Lock()
	if len(p.spares) == 0 {
		p.mu.Unlock()
		return p.open(name, p.fs.Create)
	}
	spare := p.spares[0]
	p.spares = p.spares[1:]
	p.mu.Unlock()
	return p.rename(spare, name)
}

// rename takes a file that nothing else holds, and returns it under a new name.
func (p *filePool) rename(f *file, name string) (*file, error) {
	// Windows cannot rename an open file.
	if err := errors.Join(p.forget(f), p.fs.Rename(f.name, name)); err != nil {
		return nil, err
	}
	return p.open(name, p.fs.Open)
}

func (p *filePool) forget(f *file) error {
	p.mu.Lock()
	delete(p.all, f)
	p.mu.Unlock()
	return f.Close()
}

// sweep deletes the files that nothing holds, but keeps a few log segments as spares.
func (p *filePool) sweep(maxSpareBytes int64) error {
	p.mu.Lock()
	var doomed []*file
	for _, f := range p.unused {
		if strings.HasSuffix(f.name, logSuffix) && f.length.Load() <= maxSpareBytes && len(p.spares) < maxSpares && f.damage.Load() == nil {
			p.spares = append(p.spares, f)
		} else {
			doomed = append(doomed, f)
		}
	}
	p.unused = nil
	p.mu.Unlock()
	return p.remove(doomed)
}

// hasIdle reports whether there are files that nothing needs.
func (p *filePool) hasIdle() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.spares)+len(p.unused) > 0
}

func (p *filePool) dropIdle() error { return errors.Join(p.sweep(0), p.dropSpares()) }

func (p *filePool) dropSpares() error {
	p.mu.Lock()
	doomed := p.spares
	p.spares = nil
	p.mu.Unlock()
	return p.remove(doomed)
}

func (p *filePool) remove(files []*file) (err error) {
	for _, f := range files {
		err = errors.Join(err, p.forget(f), p.fs.Remove(f.name))
	}
	return err
}

func (p *filePool) bytes() (total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for f := range p.all {
		total += f.length.Load()
	}
	return total
}

func (p *filePool) close() (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for f := range p.all {
		err = errors.Join(err, f.Close())
	}
	p.all = nil
	return err
}
