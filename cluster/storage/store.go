// Package storage keeps a node's Raft log, vote and snapshot in one directory.
//
// The log is also where message bodies stay: a snapshot lists the spans of old entries that
// are still live, and those remain readable after Raft has let the entries go. The package
// holds opaque bytes and knows nothing of AMQP. docs/storage.md describes the format.
package storage

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"warren/cluster/storage/disk"
	"warren/cluster/storage/spans"
	"warren/cluster/wake"
)

// Ref names a span of a raft.Log's Data. It means the same bytes on every node.
type Ref = spans.Span

// DefaultCacheBytes is the size of the caches unless Options says otherwise.
const DefaultCacheBytes = 24 << 20

// Options tunes a Store. The zero value is right for production, apart from OnFatal.
type Options struct {
	// OnFatal is called once, on its own goroutine, when an open store stops working: on
	// damage, a failed write to the log, a failed sync, or a stall. The node must then exit.
	OnFatal func(error)
	// StallTimeout is how long any one operation on the disk may take. The default is 30 s.
	StallTimeout time.Duration
	// ScrubEvery is the time from one pass over the sealed files to the next, by default a day.
	// ScrubPause is the least time between two of its reads, by default 250 ms.
	ScrubEvery, ScrubPause time.Duration
	// CacheBytes bounds the entries kept in memory. The default is DefaultCacheBytes.
	CacheBytes int64
	// SortBytes bounds the sorted spans that a snapshot keeps in memory. Zero for no bound.
	SortBytes int64
	// OutlineBytes is the most data that an entry from Outlines has. Zero for no bound.
	OutlineBytes int64
	// SegmentBytes is the size at which a segment is full. The default is 32 MiB.
	// The reserve, and the garbage that is left alone, are in proportion to it.
	SegmentBytes int64
	// FS replaces the file layer under everything but the lock and the vote.
	FS disk.FS
	// Peers lets the store go on after damage to a segment. Its owner must then call Mend.
	Peers Peers
}

// Identity says whose data a directory holds.
type Identity struct {
	NodeID    string // Drawn at random when the directory is first used.
	ClusterID string // Empty until SetClusterID.
}

// Store is an open data directory. It is safe for concurrent use.
type Store struct {
	dir     string
	options Options
	fs      disk.FS
	lock    *flock.Flock
	votes   *voteStore

	// Locks are taken in the order in which they are declared here.
	appendMu sync.Mutex   // Held to add or remove entries at the end of the log.
	tail     *frameWriter // Writes the open segment, if there is one.
	commitMu sync.Mutex   // Held to replace the manifest.
	cutMu    sync.RWMutex // Keeps truncation from changing a file under a reader.
	syncer   syncer
	mu       sync.RWMutex // Guards the rest of this group and segments' extents. No I/O under it.
	current  manifest
	first    uint64 // The lowest index that Raft may see.
	// superseded is what an installed snapshot replaced. It stays readable until the state
	// machine opens that snapshot, because entries may still be queued for it to apply.
	superseded []*segment
	unmended   []*DamageError

	last    atomic.Uint64 // The end of the log, never below the snapshot's index.
	cuts    atomic.Uint64 // Counts the times that the end of the log has been moved.
	lastID  atomic.Uint64 // Numbers segment and snapshot files.
	recent  recentEntries
	windows windowCache
	files   filePool
	reserve reserve
	arrival arrival
	watch   watch

	scrubbed    atomic.Pointer[time.Time]
	economizing atomic.Bool
	running     atomic.Bool
	failure     atomic.Pointer[error]
	wantReclaim wake.Signal
	damaged     wake.Signal
	closing     chan struct{}
	workers     sync.WaitGroup
	closeOnce   sync.Once
}

const lockName = "lock"

// Open locks dir, creating it if need be, and recovers what it holds. It returns a
// *DamageError if anything but a torn last write is wrong with it.
func Open(dir string, options Options) (*Store, error) {
	lock, err := lockDirectory(dir)
	if err != nil {
		return nil, err
	}
	s := newStore(dir, options)
	s.lock = lock
	if err := s.recover(s.openVotes); err != nil {
		return nil, errors.Join(err, s.closeFiles())
	}
	s.start()
	return s, nil
}

func newStore(dir string, options Options) *Store {
	options.StallTimeout = cmp.Or(options.StallTimeout, 30*time.Second)
	options.ScrubEvery, options.ScrubPause = cmp.Or(options.ScrubEvery, 24*time.Hour), cmp.Or(options.ScrubPause, 250*time.Millisecond)
	options.CacheBytes = cmp.Or(options.CacheBytes, DefaultCacheBytes)
	options.SegmentBytes = cmp.Or(options.SegmentBytes, 32<<20)
	if options.FS == nil {
		options.FS = disk.Dir(dir)
	}
	s := &Store{dir: dir, options: options, wantReclaim: wake.New(), damaged: wake.New(), closing: make(chan struct{})}
	s.watch.begun, s.watch.ailing = wake.New(), wake.New()
	watched := disk.Observe(options.FS, &s.watch)
	s.fs = disk.AroundSync(disk.WhenFull(watched, s.makeRoom), func(sync func() error) error { return s.fail(sync()) })
	s.reserve.fs, s.reserve.base = watched, options.SegmentBytes/2
	s.recent.limit = options.CacheBytes * 2 / 3
	s.windows.limit = options.CacheBytes / 3
	s.syncer.finished.L = &s.syncer.mu
	s.files = filePool{fs: s.fs, onUnused: s.wantReclaim, all: map[*file]struct{}{}}
	return s
}

func lockDirectory(dir string) (*flock.Flock, error) {
	if err := makeDirectory(dir); err != nil {
		return nil, fmt.Errorf("data directory %s: %w", dir, err)
	}
	lock := flock.New(filepath.Join(dir, lockName))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("data directory %s: %w", dir, err)
	}
	if !locked {
		return nil, fmt.Errorf("data directory %s is %w", dir, ErrLocked)
	}
	return lock, nil
}

// makeDirectory is os.MkdirAll, but durable: a power loss must not take the directory away.
func makeDirectory(dir string) error {
	parent := filepath.Dir(filepath.Clean(dir))
	if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDirectory(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return disk.Dir(parent).Sync()
}

// Close syncs the log, stops all background work and unlocks the directory.
func (s *Store) Close() (err error) {
	s.closeOnce.Do(func() {
		s.running.Store(false)
		s.appendMu.Lock()
		if s.stopped() == nil {
			err = errors.Join(s.syncAll(), s.syncer.highWater.flush())
		}
		_ = s.fail(ErrClosed)
		s.appendMu.Unlock()
		close(s.closing)
		s.workers.Wait()
		s.commitMu.Lock() // A commit that is under way must end while the directory is ours.
		defer s.commitMu.Unlock()
		err = errors.Join(err, s.closeFiles())
	})
	return err
}

func (s *Store) closeFiles() error {
	errs := []error{s.files.close(), s.syncer.highWater.close(), s.reserve.close()}
	if s.votes != nil {
		errs = append(errs, s.votes.db.Close())
	}
	if s.lock != nil {
		errs = append(errs, s.lock.Unlock())
	}
	return errors.Join(errs...)
}

// Wipe deletes the store in dir, damaged or not, and leaves other files alone. The next Open
// draws a new identity.
func Wipe(dir string) (err error) {
	lock, err := lockDirectory(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()
	fs := disk.Dir(dir)
	if err := removeAllButManifest(fs); err != nil {
		return err
	}
	// It goes last, so that a directory that is partly wiped does not pass for a new one.
	if err := fs.Remove(manifestName); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return fs.Sync()
}

func removeAllButManifest(fs disk.FS) error {
	names, err := fs.List()
	if err != nil {
		return err
	}
	for _, name := range names {
		if isDataFile(name) || slices.Contains([]string{highWaterName, votesName, votesTemp, reserveName, scrubName}, name) {
			if err := fs.Remove(name); err != nil {
				return err
			}
		}
	}
	return fs.Sync()
}

// Identity returns the directory's identity.
func (s *Store) Identity() Identity {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.current.Identity
}

// SetClusterID durably records the cluster that the directory belongs to.
func (s *Store) SetClusterID(id string) error {
	return s.commit(func(m *manifest) error {
		m.ClusterID, m.Staged = id, nil // A recovered cluster has other entries at those indexes.
		return nil
	})
}
