package storage

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/hashicorp/raft"

	"warren/cluster/storage/frame"
	"warren/cluster/storage/spans"
)

// snapshot is what the manifest records of the one snapshot that is kept. Its file has two
// sections: the state machine's bytes, and the set of live spans.
type snapshot struct {
	raft.SnapshotMeta       // ID is the file's name, and Size that of the stream.
	LiveAt            int64 // Where the second section starts.
	FileBytes         int64
	LiveBytes         int64 // The sum of the live spans.
	file              *file
}

var errIncomplete = errors.New("the snapshot was not completed")

// setFileBytes is called once LiveBytes is known.
func (snap *snapshot) setFileBytes(n int64) {
	snap.FileBytes, snap.Size = n, frame.SectionSize(streamHeaderBytes)+n+frame.SectionSize(snap.LiveBytes)
}

// Snapshots returns the store as Raft's snapshot store.
//
// Open yields a *Departure: a stream that includes the live bodies, which a transport can pass on
// as it is, and of which ReadState reads only the start. Likewise, what is written to a sink is such
// a stream, to be installed, unless it came by Receive. A local snapshot goes through WriteSnapshot.
func (s *Store) Snapshots() raft.SnapshotStore { return snapshotStore{s} }

type snapshotStore struct{ s *Store }

func (ss snapshotStore) List() ([]*raft.SnapshotMeta, error) {
	if snap := ss.s.manifest().Snapshot; snap != nil {
		return []*raft.SnapshotMeta{new(snap.SnapshotMeta)}, nil
	}
	return nil, nil
}

func (ss snapshotStore) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	v := ss.s.view()
	if v.Snapshot == nil || v.Snapshot.ID != id {
		v.close()
		return nil, nil, fmt.Errorf("snapshot %s is not the latest one", id)
	}
	ss.s.dropSuperseded()
	return new(v.Snapshot.SnapshotMeta), &Departure{view: v}, nil
}

func (ss snapshotStore) Create(version raft.SnapshotVersion, index, term uint64,
	configuration raft.Configuration, configurationIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	return ss.s.newSink(raft.SnapshotMeta{
		Version: version, Index: index, Term: term,
		Configuration: configuration, ConfigurationIndex: configurationIndex,
	})
}

// sink is a snapshot in the making. Nothing refers to its files until Close.
type sink struct {
	store    *Store
	snapshot *snapshot
	written  bool // Whether the snapshot's file is complete.

	stream   *io.PipeWriter // Feeds the receiver, once Write has started it.
	received chan error
	packs    packWriter

	ended bool
	err   error
}

func (s *Store) newSink(meta raft.SnapshotMeta) (*sink, error) {
	if err := s.stopped(); err != nil {
		return nil, err
	}
	meta.ID = s.newFileName(snapshotSuffix)
	f, err := s.files.open(meta.ID, s.fs.Create)
	if err != nil {
		return nil, err
	}
	return &sink{store: s, snapshot: &snapshot{SnapshotMeta: meta, file: f}, packs: packWriter{store: s}}, nil
}

// WriteSnapshot fills a sink from Snapshots with a snapshot of this node's own state: the
// bytes that state writes, and the spans that they refer to, in any order and with any
// overlap. A span that one snapshot leaves out must not be in a later one.
// It leaves closing the sink to the caller.
func WriteSnapshot(to raft.SnapshotSink, state func(io.Writer) error, live iter.Seq[Ref]) error {
	k, ok := to.(*sink)
	if !ok {
		return fmt.Errorf("cannot write a snapshot to a %T", to)
	}
	runs := shelf{store: k.store}
	defer runs.release()
	union := spans.NewUnion(live, runs.put)
	return k.writeFile(state, union.Spans(), union.Err)
}

// writeFile asks failure, once the spans have ended, whether they were all there.
func (k *sink) writeFile(state func(io.Writer) error, ordered iter.Seq[Ref], failure func() error) error {
	snap := k.snapshot
	sections := frame.NewWriter(&pacedWriter{file: snap.file}, frame.Position{})
	if err := sections.WriteSection(state); err != nil {
		return err
	}
	snap.LiveAt = sections.At
	var highest uint64
	err := sections.WriteSection(func(w io.Writer) error {
		return spans.Write(w, func(yield func(Ref) bool) {
			ordered(func(span Ref) bool {
				snap.LiveBytes, highest = snap.LiveBytes+int64(span.Size), span.Index
				return yield(span)
			})
		})
	})
	if err := errors.Join(err, failure()); err != nil {
		return err
	}
	if highest > snap.Index {
		return fmt.Errorf("a snapshot at entry %d cannot refer to entry %d", snap.Index, highest)
	}
	snap.setFileBytes(sections.At)
	k.written = true
	return snap.file.Sync()
}

func (k *sink) ID() string { return k.snapshot.ID }

func (k *sink) Write(b []byte) (int, error) {
	if k.stream == nil {
		r, w := io.Pipe()
		k.stream, k.received = w, make(chan error, 1)
		go func() {
			err := k.receive(r)
			r.CloseWithError(err)
			k.received <- err
		}()
	}
	return k.stream.Write(b)
}

func (k *sink) Close() error { return k.end(true) }

func (k *sink) Cancel() error {
	_ = k.end(false) // Whatever went wrong is why the caller cancels.
	return nil
}

// end may be called again, as both Raft and the state machine close a sink.
func (k *sink) end(keep bool) error {
	if k.ended {
		return k.err
	}
	k.ended = true
	defer k.snapshot.file.release()
	defer k.packs.release()
	if k.stream != nil {
		k.err = errors.Join(k.stream.Close(), <-k.received)
	}
	switch {
	case k.err != nil:
	case !keep:
		k.err = errIncomplete
	case k.stream != nil:
		k.err = k.store.install(k.snapshot, 0, k.packs.done)
	case !k.written:
		k.snapshot.ID, k.err = k.store.installArrival(k.snapshot.SnapshotMeta)
	default:
		k.err = k.store.adopt(k.snapshot)
	}
	return k.err
}

// adopt makes snap the latest snapshot of the history that the store already holds.
func (s *Store) adopt(snap *snapshot) error {
	// Its live spans must not be less durable than the snapshot that refers to them.
	if err := errors.Join(s.WaitDurable(snap.Index), s.fs.Sync()); err != nil {
		return err
	}
	defer s.wantReclaim.Raise()
	return s.commit(func(m *manifest) error {
		if last := s.last.Load(); snap.Index < m.snapshotIndex() || snap.Index > last {
			return fmt.Errorf("a snapshot at entry %d does not lie between the last one, at %d, and the log's end, at %d",
				snap.Index, m.snapshotIndex(), last)
		}
		m.Snapshot = snap
		return nil
	})
}

// install makes a received snapshot the whole content of the store, with the store's own bytes up to
// a committed entry and the packs after that, so that no stale entry can outlive it. A log that
// agrees with the snapshot is kept instead, since its later entries may have been acknowledged.
func (s *Store) install(snap *snapshot, committed uint64, packs []*segment) error {
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	if s.Covers(snap.Index, snap.Term) {
		return s.adopt(snap)
	}
	v, copies := s.view(), packWriter{store: s}
	defer v.close()
	defer copies.release()
	kept, err := v.through(committed, snap, &copies)
	if err != nil {
		return err
	}
	if err := s.fail(errors.Join(s.lowerHighWater(snap.Index), s.fs.Sync())); err != nil {
		return err
	}
	s.dropSuperseded()
	err = s.commit(func(m *manifest) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.superseded = m.Segments
		for _, seg := range s.superseded {
			seg.file.hold()
		}
		m.Snapshot, m.Segments, m.First, m.Staged = snap, slices.Concat(kept, packs), snap.Index+1, nil
		return nil
	})
	if err != nil {
		return err
	}
	s.cutMu.Lock()
	defer s.cutMu.Unlock()
	s.tail = nil
	s.moveEnd(snap.Index)
	return nil
}

// through returns segments with snap's live spans up to an entry, and with nothing of a later one. They
// are the view's own, but for a copy from the one that is open or goes on. The caller holds appendMu.
func (v *view) through(index uint64, snap *snapshot, copies *packWriter) ([]*segment, error) {
	end := slices.IndexFunc(v.Segments, func(seg *segment) bool { return !seg.Sealed || seg.Last > index })
	if end < 0 {
		return v.Segments, nil
	}
	err := v.pack(snap, v.Segments[end].First, index, copies)
	return slices.Concat(v.Segments[:end], copies.done), err
}

func (s *Store) dropSuperseded() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, seg := range s.superseded {
		seg.file.release()
	}
	s.superseded = nil
}

// section reads the section of snap's file that starts at the given position.
func (s *Store) section(snap *snapshot, at int64) io.Reader {
	frames := frame.NewReader(readerFrom(snap.file, at), frame.Position{At: at})
	return ownReader{s, snap.ID, frames.Section()}
}

// eachLive calls visit with the live spans of snap, in order.
func (s *Store) eachLive(snap *snapshot, visit func(Ref) error) error {
	live := spans.NewScanner(s.section(snap, snap.LiveAt))
	for live.Scan() {
		if err := visit(live.Span()); err != nil {
			return err
		}
	}
	return live.Err()
}

// ownReader reads from one of the store's files, and stops the store if that fails.
type ownReader struct {
	store  *Store
	name   string
	source io.Reader
}

func (r ownReader) Read(b []byte) (int, error) {
	n, err := r.source.Read(b)
	if err != nil && !errors.Is(err, io.EOF) {
		err = r.store.readFailed(r.name, err)
	}
	return n, err
}
