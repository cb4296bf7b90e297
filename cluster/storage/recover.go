package storage

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"

	"warren/cluster/storage/disk"
	"warren/cluster/storage/frame"
)

// recover brings a new Store to the state of its directory. It calls openVotes at the point
// where the votes belong, saying whether the directory is new.
func (s *Store) recover(openVotes func(fresh bool) error) error {
	names, err := s.fs.List()
	if err != nil {
		return err
	}
	if err := s.reserve.open(); err != nil {
		return err
	}
	if isNew(names) {
		return s.create(formatVersion, openVotes)
	}
	// A killed process may have replaced the manifest without syncing the directory. The
	// old one's files must not change until a power loss can no longer bring it back.
	if err := s.fs.Sync(); err != nil {
		return err
	}
	if s.current, err = s.readManifest(); err != nil {
		return err
	}
	if err := s.openListed(); err != nil {
		return err
	}
	// If that sync is what stopped the last process, the manifest may be only in the cache, where
	// no further sync finds it. A disk with no room even in the reserve must still let the node start.
	if err := s.writeManifest(s.current); err != nil && (!disk.IsFull(err) || s.stopped() != nil) {
		return err
	}
	if err := s.recoverTail(); err != nil {
		return err
	}
	if err := s.removeUnlisted(names); err != nil { // First, as the votes need room.
		return err
	}
	return openVotes(false)
}

// create writes the manifest last, so that a crash before it leaves a directory that is still new.
func (s *Store) create(format int, openVotes func(fresh bool) error) (err error) {
	mark := &s.syncer.highWater
	if mark.file, err = s.fs.Create(highWaterName); err != nil {
		return err
	}
	if err := errors.Join(mark.set(0), mark.flush(), openVotes(true), s.fs.Sync()); err != nil {
		return err
	}
	return s.commit(func(m *manifest) error {
		*m = manifest{Format: format, Identity: Identity{NodeID: rand.Text()}, First: 1}
		return nil
	})
}

// openListed opens the manifest's files. Of a sealed segment it reads only the marks.
func (s *Store) openListed() (err error) {
	m := &s.current
	s.first = m.First
	s.last.Store(m.snapshotIndex())
	for _, e := range m.Extents {
		seg := &segment{extent: e}
		if seg.file, err = s.files.open(e.Name, s.fs.Open); err == nil && e.Sealed {
			err = seg.loadMarks()
		}
		if err != nil {
			if err := s.openDamaged(seg, err); err != nil {
				return err
			}
		}
		m.Segments = append(m.Segments, seg)
	}
	s.openStaged()
	if snap := m.Snapshot; snap != nil {
		if snap.file, err = s.files.open(snap.ID, s.fs.Open); err == nil && snap.file.length.Load() < snap.FileBytes {
			err = frame.ErrInvalid
		}
		if err != nil {
			return s.readFailed(snap.ID, err)
		}
	}
	return nil
}

// recoverTail finds the end of the log, checks it against the high-water mark, and cuts off
// a torn write.
func (s *Store) recoverTail() (err error) {
	mark := &s.syncer.highWater
	var promised uint64
	if mark.file, err = s.fs.Open(highWaterName); err == nil {
		promised, err = mark.read()
	}
	if err != nil {
		return s.readFailed(highWaterName, err)
	}
	segments := s.current.Segments
	if len(segments) == 0 || segments[len(segments)-1].Sealed {
		s.syncer.durable.Store(s.last.Load())
		if err := s.checkReaches(manifestName, s.last.Load(), promised); err != nil {
			return err
		}
		return mark.set(promised)
	}
	tail := segments[len(segments)-1]
	if err := tail.scanAndRewrite(promised); err != nil {
		return err
	}
	promised = max(promised, s.last.Load())
	if err := s.checkReaches(tail.Name, tail.Last, promised); err != nil {
		return s.openDamagedTail(tail, promised, err)
	}
	// Whole frames may lie beyond a torn one, and must not join the log later. The sync also
	// covers what a killed process wrote but never synced, which Raft is about to rely on.
	if err := tail.file.cut(tail.Size); err != nil {
		return err
	}
	s.moveEnd(tail.Last)
	s.writeTo(tail)
	return mark.set(tail.Last)
}

// scanAndRewrite scans the open segment, and writes the entries after the given one again. After a
// failed sync Linux keeps their pages readable but counts them as written, so a sync alone would
// succeed and leave them off the disk.
func (seg *segment) scanAndRewrite(synced uint64) error {
	if err := seg.scan(math.MaxUint64); err != nil || seg.Last <= synced {
		return err
	}
	from := seg.seek(place{index: synced + 1})
	if _, err := io.Copy(io.NewOffsetWriter(seg.file, from), io.NewSectionReader(seg.file, from, seg.Size-from)); err != nil {
		return err
	}
	return seg.scan(seg.Last) // Such pages may have left the cache before they were copied.
}

func (s *Store) checkReaches(name string, last, promised uint64) error {
	if last < promised {
		return s.damage(name, fmt.Errorf("the log is readable up to entry %d, but was synced up to entry %d", last, promised))
	}
	return nil
}

// scan sets a log segment's extent and marks to its whole entries, up to the index through.
func (seg *segment) scan(through uint64) error {
	source := bufio.NewReaderSize(readerFrom(seg.file, 0), int(min(writeBufferBytes, seg.file.length.Load())))
	frames := frame.NewReader(source, frame.Position{Salt: seg.Salt})
	seg.Size, seg.Last, seg.marks = 0, seg.First-1, nil
	for seg.Last < through {
		marks, err := scanEntry(frames, seg.Last+1, seg.marks)
		if errors.Is(err, frame.ErrInvalid) {
			return nil
		} else if err != nil {
			return err
		}
		seg.Size, seg.Last, seg.marks = frames.At, seg.Last+1, marks
	}
	return nil
}

func scanEntry(frames *frame.Reader, index uint64, marks []mark) ([]mark, error) {
	var size, seen uint32
	for kind := frame.Head; kind == frame.Head || seen < size; kind = frame.Data {
		at := frames.At
		f, err := frames.Next()
		switch {
		case err != nil:
			return nil, err
		case f.Kind != kind || f.Index != index || f.Offset != seen:
			return nil, frame.ErrInvalid
		case kind == frame.Head:
			size = headDataSize(f.Payload)
		default:
			seen += uint32(len(f.Payload))
		}
		marks = withMark(marks, f, at, false)
	}
	return marks, nil
}

// removeUnlisted deletes what an interrupted step left behind, and spare segments.
func (s *Store) removeUnlisted(names []string) error {
	listed := map[string]bool{}
	for f := range s.current.files() {
		listed[f.name] = true
	}
	for _, name := range names {
		if !isDataFile(name) {
			continue
		}
		s.lastID.Store(max(s.lastID.Load(), fileNumber(name)))
		if !listed[name] {
			if err := s.fs.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}
