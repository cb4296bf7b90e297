package storage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"warren/cluster/storage/frame"
	"warren/cluster/storage/spans"
)

// A snapshot travels, to a peer or into a backup, as four sections: a streamHeader, the two
// sections of its file, and the bytes of its live spans, back to back.
type streamHeader struct {
	Magic  [8]byte
	Format uint32
	Index  uint64
}

const streamHeaderBytes = 20

var streamMagic = [8]byte([]byte("WARRENSS"))

func (v *view) writeStream(w io.Writer) error {
	sections := frame.NewWriter(w, frame.Position{})
	err := sections.WriteSection(func(w io.Writer) error {
		return binary.Write(w, binary.LittleEndian, streamHeader{streamMagic, formatVersion, v.Snapshot.Index})
	})
	if err != nil {
		return err
	}
	if err := v.copySections(sections); err != nil {
		return err
	}
	return v.writeBodies(sections, 0)
}

// copySections writes the two sections of the snapshot's file.
func (v *view) copySections(sections *frame.Writer) error {
	for _, at := range []int64{0, v.Snapshot.LiveAt} {
		if err := sections.CopySection(v.store.section(v.Snapshot, at)); err != nil {
			return err
		}
	}
	return nil
}

// writeBodies writes a section with the bytes of the live spans that lie after an entry.
func (v *view) writeBodies(sections *frame.Writer, after uint64) error {
	return sections.WriteSection(func(w io.Writer) error {
		return v.copyBetween(v.Snapshot, after+1, v.Snapshot.Index, func(_ Ref, b []byte) error {
			_, err := w.Write(b)
			return err
		})
	})
}

// openStream checks a stream's header, and returns a reader that stands after it.
func openStream(r io.Reader) (header streamHeader, frames *frame.Reader, err error) {
	frames = frame.NewReader(r, frame.Position{})
	encoded, err := io.ReadAll(io.LimitReader(frames.Section(), frame.MaxPayload))
	if err != nil && !errors.Is(err, frame.ErrInvalid) {
		return header, nil, err
	}
	if _, short := binary.Decode(encoded, binary.LittleEndian, &header); err != nil || short != nil || header.Magic != streamMagic {
		return header, nil, errors.New("not a Warren snapshot or backup")
	}
	if err := checkFormat(int(header.Format)); err != nil {
		return header, nil, fmt.Errorf("the snapshot %w", err)
	}
	return header, frames, nil
}

// ReadState returns the bytes that the state machine gave to WriteSnapshot, from a stream
// that Snapshots opened. Each byte is checked before it is returned.
func ReadState(stream io.Reader) (io.Reader, error) {
	_, frames, err := openStream(stream)
	if err != nil {
		return nil, err
	}
	return frames.Section(), nil
}

// receive writes a stream to the sink's snapshot file and packs.
func (k *sink) receive(stream io.Reader) error {
	header, frames, err := openStream(stream)
	if err != nil {
		return err
	}
	if header.Index != k.snapshot.Index {
		return fmt.Errorf("expected a snapshot at entry %d, but got one at %d", k.snapshot.Index, header.Index)
	}
	// This stream brings everything again.
	if err := k.store.dropArrivalIf(func() bool { return true }); err != nil {
		return err
	}
	copyState := func(w io.Writer) error {
		_, err := io.Copy(w, frames.Section())
		return err
	}
	live := spans.NewScanner(frames.Section())
	err = k.writeFile(copyState, func(yield func(Ref) bool) {
		for live.Scan() && yield(live.Span()) {
			continue
		}
	}, live.Err)
	if err != nil {
		return err
	}
	bodies, buffer := frames.Section(), make([]byte, maxReadAhead)
	if err := k.store.eachLive(k.snapshot, func(span Ref) error { return k.packs.addFrom(bodies, span, buffer) }); err != nil {
		return err
	}
	if err := expectEnd(io.MultiReader(bodies, stream)); err != nil {
		return err
	}
	return k.packs.finish()
}

func expectEnd(r io.Reader) error {
	n, err := io.Copy(io.Discard, io.LimitReader(r, 1))
	if n > 0 {
		return errors.New("unexpected bytes after the end of the snapshot")
	}
	return err
}

// addFrom reads a span's bytes, through a buffer of maxReadAhead.
func (p *packWriter) addFrom(bodies io.Reader, span Ref, buffer []byte) error {
	for part := range parts(span) {
		if _, err := io.ReadFull(bodies, buffer[:part.Size]); err != nil {
			return err
		}
		if err := p.add(part, buffer[:part.Size]); err != nil {
			return err
		}
	}
	return nil
}

// Backup writes the latest snapshot, with all the bytes that it refers to.
func (s *Store) Backup(w io.Writer) error {
	v := s.view()
	defer v.close()
	if v.Snapshot == nil {
		return errors.New("there is no snapshot to back up")
	}
	return v.writeStream(w)
}

// Seed fills an empty store from a backup, as the first state of a new cluster with the
// given members. If it fails, the log and the snapshot are still empty.
func (s *Store) Seed(backup io.Reader, members raft.Configuration) error {
	if s.last.Load() > 0 {
		return fmt.Errorf("data directory %s already holds data", s.dir)
	}
	var start bytes.Buffer
	header, _, err := openStream(io.TeeReader(backup, &start))
	if err != nil {
		return err
	}
	// Indexes carry on, since the state refers to them. Terms start again.
	k, err := s.newSink(raft.SnapshotMeta{
		Version: raft.SnapshotVersionMax, Index: header.Index, Term: 1,
		Configuration: members, ConfigurationIndex: header.Index,
	})
	if err != nil {
		return err
	}
	if _, err = io.Copy(k, io.MultiReader(&start, backup)); err == nil {
		err = k.Close()
	}
	if err != nil {
		return errors.Join(fmt.Errorf("reading the backup: %w", err), k.Cancel())
	}
	return s.votes.SetUint64([]byte(currentTermKey), 1)
}
