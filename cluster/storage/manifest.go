package storage

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"warren/cluster/storage/frame"
)

const (
	// formatVersion covers every file of the directory, and the snapshot stream.
	formatVersion = 1
	// formatUnfinished stands in its place until a restore is complete. No build opens that.
	formatUnfinished = -1

	manifestName = "manifest"
	manifestTemp = "manifest.new"
)

// manifest lists the files that make up the store. Replacing it is the one step by which a
// roll, a rewrite, a snapshot or an install takes effect, so each happens whole or not at
// all. A value that has been published is never changed.
type manifest struct {
	Format int
	Identity
	First    uint64     // The lowest index that is sure to be whole.
	Snapshot *snapshot  `json:",omitempty"`
	Staged   *staged    `json:",omitempty"`
	Segments []*segment `json:"-"` // In order of index, without overlap.
	// Extents stands for Segments on disk.
	Extents []extent `json:"Segments"`
}

func (m *manifest) snapshotIndex() uint64 {
	if m.Snapshot == nil {
		return 0
	}
	return m.Snapshot.Index
}

func (m *manifest) files() map[*file]bool {
	files := make(map[*file]bool, len(m.Segments)+1)
	for _, seg := range m.Segments {
		files[seg.file] = true
	}
	if m.Snapshot != nil {
		files[m.Snapshot.file] = true
	}
	if m.Staged != nil {
		for _, pack := range m.Staged.Packs {
			files[pack.file] = true
		}
	}
	return files
}

// findSegment returns the one of segments whose range includes index, or nil.
func findSegment(segments []*segment, index uint64) *segment {
	at, found := slices.BinarySearchFunc(segments, index, func(seg *segment, index uint64) int {
		return cmp.Compare(seg.First, index)
	})
	if !found {
		at--
	}
	if at < 0 || index > segments[at].Last {
		return nil
	}
	return segments[at]
}

func (s *Store) manifest() manifest {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.current
}

// commit durably applies change to the manifest, unless change refuses. The manifest holds
// each file that it lists, and lets go of those that it lists no longer.
func (s *Store) commit(change func(*manifest) error) error {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	if err := s.stopped(); err != nil {
		return err
	}
	s.mu.RLock()
	next := s.current
	next.First, next.Segments = s.first, slices.Clone(next.Segments)
	s.mu.RUnlock()
	before := next.files()
	if err := change(&next); err != nil {
		return err
	}
	if err := s.writeManifest(next); err != nil {
		return s.fail(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current, s.first = next, max(s.first, next.First)
	for f := range next.files() {
		f.hold()
	}
	for f := range before {
		f.release()
	}
	return nil
}

func (s *Store) writeManifest(m manifest) error {
	s.mu.RLock()
	m.Extents = make([]extent, len(m.Segments))
	for i, seg := range m.Segments {
		m.Extents[i] = seg.extent
	}
	s.mu.RUnlock()
	content, err := marshalChecked(m)
	if err != nil {
		return err
	}
	f, err := s.fs.Create(manifestTemp)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(content, 0)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := s.fs.Rename(manifestTemp, manifestName); err != nil {
		return err
	}
	return s.fs.Sync()
}

func (s *Store) readManifest() (m manifest, err error) {
	content, err := s.readFile(manifestName)
	if err != nil {
		return m, s.readFailed(manifestName, err)
	}
	// The version is read alone first, since a newer manifest may not fit this one's types.
	var version struct{ Format int }
	if err := unmarshalChecked(content, &version); err != nil {
		return m, s.readFailed(manifestName, err)
	}
	if version.Format == formatUnfinished {
		return m, fmt.Errorf("data directory %s %w", s.dir, ErrUnfinishedRestore)
	}
	if err := checkFormat(version.Format); err != nil {
		return m, fmt.Errorf("data directory %s %w", s.dir, err)
	}
	return m, unmarshalChecked(content, &m)
}

func checkFormat(version int) error {
	if version != formatVersion {
		return fmt.Errorf("has storage format %d, but this build reads only format %d", version, formatVersion)
	}
	return nil
}

// marshalChecked encodes v as a line with a checksum, followed by JSON.
func marshalChecked(v any) ([]byte, error) {
	body, err := json.Marshal(v)
	return append(checksumLine(body), body...), err
}

func unmarshalChecked(content []byte, v any) error {
	_, body, _ := bytes.Cut(content, []byte("\n"))
	if !bytes.HasPrefix(content, checksumLine(body)) {
		return frame.ErrInvalid
	}
	return json.Unmarshal(body, v)
}

func checksumLine(body []byte) []byte { return fmt.Appendf(nil, "%08x\n", crc32.ChecksumIEEE(body)) }
