package storage

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"warren/cluster/storage/disk"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until", what)
		}
	}
}

func open(tb testing.TB, dir string, options Options) *Store {
	tb.Helper()
	s, err := Open(dir, options)
	must(tb, err)
	tb.Cleanup(func() { must(tb, s.Close()) })
	return s
}

// openBare opens a store with no lock, votes or workers, so that a test decides every step.
func openBare(fs disk.FS, segmentBytes int64) (*Store, error) {
	s := newStore("", Options{FS: fs, SegmentBytes: segmentBytes, CacheBytes: segmentBytes})
	return s, s.recover(func(bool) error { return nil })
}

// noise is what test entries are cut from.
var noise = func() []byte {
	b := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

// entryOf returns an entry of up to 1 MiB whose content follows from its index and term.
func entryOf(index, term uint64, size int) *raft.Log {
	start := (index*7919 + term*104729) % (1 << 20)
	entry := &raft.Log{Index: index, Term: term, Type: raft.LogType(index % 2), Data: noise[start:][:size]}
	if index%3 == 0 {
		entry.Extensions, entry.AppendedAt = binary.AppendUvarint(nil, index), time.Unix(int64(index), 5)
	}
	return entry
}

// contentOf returns what ref names in a log of term 1.
func contentOf(ref Ref) []byte { return entryOf(ref.Index, 1, int(ref.End())).Data[ref.Offset:] }

// fill appends count entries of term 1 with one call.
func fill(tb testing.TB, s *Store, count, size int) {
	tb.Helper()
	entries := make([]*raft.Log, count)
	for i := range entries {
		entries[i] = entryOf(s.last.Load()+1+uint64(i), 1, size)
	}
	must(tb, s.Log().StoreLogs(entries))
}

func sameEntry(a, b *raft.Log) bool {
	return a.Index == b.Index && a.Term == b.Term && a.Type == b.Type && a.AppendedAt.Equal(b.AppendedAt) &&
		bytes.Equal(a.Data, b.Data) && bytes.Equal(a.Extensions, b.Extensions)
}

func stateAt(index uint64) []byte { return entryOf(index, 0, 700).Data }

func takeSnapshot(s *Store, index, term uint64, live []Ref) error {
	sink, err := s.Snapshots().Create(1, index, term, raft.Configuration{}, 1, nil)
	if err != nil {
		return err
	}
	state := func(w io.Writer) error {
		_, err := w.Write(stateAt(index))
		return err
	}
	if err := WriteSnapshot(sink, state, slices.Values(live)); err != nil {
		_ = sink.Cancel()
		return err
	}
	return sink.Close()
}

func openLatest(s *Store) (*raft.SnapshotMeta, io.ReadCloser, error) {
	list, err := s.Snapshots().List()
	if err != nil || len(list) != 1 {
		return nil, nil, fmt.Errorf("listed %d snapshots: %w", len(list), err)
	}
	return s.Snapshots().Open(list[0].ID)
}

// installStream does to a store what Raft does with a snapshot from its leader.
func installStream(s *Store, meta *raft.SnapshotMeta, stream io.Reader) error {
	sink, err := s.Snapshots().Create(meta.Version, meta.Index, meta.Term, meta.Configuration, meta.ConfigurationIndex, nil)
	if err != nil {
		return err
	}
	if n, err := io.Copy(sink, stream); err != nil || n != meta.Size {
		_ = sink.Cancel()
		return fmt.Errorf("copied %d of %d bytes: %w", n, meta.Size, err)
	}
	if err := sink.Close(); err != nil {
		return err
	}
	first, _ := s.Log().FirstIndex()
	last, _ := s.Log().LastIndex()
	return s.Log().DeleteRange(first, last)
}

func transfer(from, to *Store) error {
	meta, stream, err := openLatest(from)
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	return installStream(to, meta, stream)
}

// checkState compares the latest snapshot's state with what takeSnapshot wrote.
func checkState(s *Store) error {
	meta, stream, err := openLatest(s)
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	state, err := ReadState(stream)
	if err != nil {
		return err
	}
	got, err := io.ReadAll(state)
	if err == nil && !bytes.Equal(got, stateAt(meta.Index)) {
		return fmt.Errorf("wrong state in the snapshot at %d", meta.Index)
	}
	return err
}

func checkSpans(s *Store, refs []Ref) error {
	for _, ref := range refs {
		if got, err := s.Read(ref); err != nil {
			return fmt.Errorf("reading %v: %w", ref, err)
		} else if !bytes.Equal(got, contentOf(ref)) {
			return fmt.Errorf("wrong bytes for %v", ref)
		}
	}
	return nil
}

// everyNth returns the same span of every nth entry up to last.
func everyNth(n, last uint64, offset, size uint32) (refs []Ref) {
	for index := uint64(1); index <= last; index += n {
		refs = append(refs, Ref{Index: index, Offset: offset, Size: size})
	}
	return refs
}
