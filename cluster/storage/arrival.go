package storage

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/hashicorp/raft"

	"warren/cluster/storage/disk"
	"warren/cluster/storage/frame"
	"warren/cluster/storage/spans"
)

// ErrOlderOffer means that an earlier transfer has left bodies that would suit only a later snapshot.
var ErrOlderOffer = errors.New("part of a later snapshot has already arrived")

// arrival is the file of a snapshot that is being received. A restart loses it.
type arrival struct {
	mu       sync.Mutex // Held throughout a transfer, and to change the manifest's Staged.
	offer    Offer
	file     *pacedWriter // Nil if there is none.
	snapshot *snapshot    // Nil until the file is whole.
}

// staged is the bodies that have arrived for a snapshot that is not yet installed. They are all of
// committed entries, and a span never comes back to life, so they serve any snapshot from AsOf on.
// The first release ignores this part of the manifest, and deletes the packs.
type staged struct {
	// The store's own log has the live spans up to entry After, and Packs the others up to Through.
	After, Through uint64
	AsOf           uint64
	Packs          []*segment
}

// Receive takes in what the store lacks of a snapshot. It tells ask what it has, and reads what
// Departure.WriteRest makes of that. What has arrived is kept if the stream breaks. Once all
// has, closing a sink for that snapshot with nothing written installs it.
//
// It returns ErrOlderOffer rather than drop what it has, unless told to insist.
// progress is told how many of the offer's bytes are there.
func (s *Store) Receive(offer Offer, insist bool, ask func(Holdings) (io.Reader, error), progress func(int64)) error {
	a := &s.arrival
	a.mu.Lock()
	defer a.mu.Unlock()
	have, err := s.prepareFor(offer, insist)
	if err != nil {
		return err
	}
	stream, err := ask(Holdings{a.file.at, have.Through})
	if err == nil {
		err = a.receiveFile(stream, progress)
	}
	if err == nil {
		err = s.receiveBodies(frame.NewReader(stream, frame.Position{}).Section(), have, progress)
	}
	if disk.IsFull(err) { // The reserve is for the log, and some of what is here may have died since.
		return errors.Join(err, s.dropArrival())
	}
	return err
}

// prepareFor opens the file for an offer, and returns the bodies that suit it.
func (s *Store) prepareFor(offer Offer, insist bool) (have staged, err error) {
	a, own := &s.arrival, s.committed()
	// The leader of the snapshot's term wrote both that entry and the snapshot's, and all before them.
	if last, term := s.entryFrom(s.last.Load()); term == offer.Term && last <= offer.Index {
		own = max(own, last)
	}
	have = staged{After: own, Through: own}
	switch earlier := s.manifest().Staged; {
	case earlier == nil:
	case earlier.Through > own && earlier.AsOf <= offer.Index:
		have = *earlier
	case earlier.Through > own && !insist:
		return have, ErrOlderOffer
	default:
		if err := s.stage(nil); err != nil {
			return have, err
		}
	}
	if have.AsOf = offer.Index; a.file != nil && a.offer == offer {
		return have, nil
	}
	a.dropFile()
	f, err := s.files.open(s.newFileName(snapshotSuffix), s.fs.Create)
	if err == nil {
		a.offer, a.file = offer, &pacedWriter{file: f}
	}
	return have, err
}

func (a *arrival) receiveFile(stream io.Reader, progress func(int64)) (err error) {
	if a.snapshot != nil {
		return nil
	}
	for a.file.at < a.offer.FileBytes {
		progress(a.file.at)
		if _, err := io.CopyN(a.file, stream, min(a.offer.FileBytes-a.file.at, maxReadAhead)); err != nil {
			return err
		}
	}
	if a.snapshot, err = checkArrived(a.file.file, a.offer); err != nil {
		a.dropFile()
		return fmt.Errorf("the snapshot that arrived: %w", err)
	}
	return nil
}

// checkArrived reads a snapshot's file through, syncs it, and returns what the manifest will record.
func checkArrived(f *file, offer Offer) (*snapshot, error) {
	frames := frame.NewReader(readerFrom(f, 0), frame.Position{})
	if _, err := io.Copy(io.Discard, frames.Section()); err != nil {
		return nil, err
	}
	snap := &snapshot{SnapshotMeta: raft.SnapshotMeta{ID: f.name}, file: f, LiveAt: frames.At}
	live := spans.NewScanner(frames.Section())
	var highest uint64
	for live.Scan() {
		snap.LiveBytes, highest = snap.LiveBytes+int64(live.Span().Size), live.Span().Index
	}
	if err := live.Err(); err != nil {
		return nil, err
	}
	if frames.At != offer.FileBytes || snap.LiveBytes != offer.LiveBytes || highest > offer.Index {
		return nil, errors.New("it is not the one that was offered")
	}
	snap.setFileBytes(frames.At)
	return snap, f.Sync()
}

// receiveBodies stages each pack as it fills, and at a break the whole entries of the last.
func (s *Store) receiveBodies(bodies io.Reader, have staged, progress func(int64)) error {
	snap := s.arrival.snapshot
	packs := packWriter{store: s}
	defer packs.release()
	stageThrough := func(index uint64) error {
		if err := packs.finish(); err != nil {
			return err
		}
		defer packs.release()
		have.Through, have.Packs = max(have.Through, index), slices.Concat(have.Packs, packs.done)
		return s.stage(new(have))
	}
	var entry uint64      // The one that is arriving.
	var whole frameWriter // The open pack as it was before that.
	there, buffer := snap.FileBytes, make([]byte, maxReadAhead)
	err := s.eachLive(snap, func(span Ref) error {
		if there += int64(span.Size); span.Index <= have.Through {
			return nil
		}
		if span.Index != entry {
			progress(there - int64(span.Size))
			entry, whole = span.Index, frameWriter{}
			if packs.open != nil && packs.open.end.At < s.options.SegmentBytes {
				whole = *packs.open
			} else if packs.open != nil {
				if err := stageThrough(entry - 1); err != nil {
					return err
				}
			}
		}
		return packs.addFrom(bodies, span, buffer)
	})
	if err == nil {
		return errors.Join(expectEnd(bodies), stageThrough(s.arrival.offer.Index))
	}
	if whole.seg == nil || disk.IsFull(err) {
		return err
	}
	if failed := packs.open.rewind(whole); failed != nil {
		return failed
	}
	return errors.Join(err, stageThrough(entry-1))
}

// rewind takes a pack back to an earlier state.
func (w *frameWriter) rewind(earlier frameWriter) error {
	if err := w.flush(); err != nil {
		return err
	}
	w.end, w.last, w.marks = earlier.end, earlier.last, earlier.marks
	w.sink = &pacedWriter{file: w.seg.file, at: w.end.At}
	return w.seg.file.cut(w.end.At)
}

// stage records the bodies that have arrived, or with nil deletes them.
func (s *Store) stage(bodies *staged) error {
	if bodies == nil && s.manifest().Staged == nil {
		return nil
	}
	if err := s.fs.Sync(); err != nil {
		return err
	}
	return s.commit(func(m *manifest) error {
		m.Staged = bodies
		return nil
	})
}

// openStaged keeps as many of the staged packs as are still there.
func (s *Store) openStaged() {
	bodies := s.current.Staged
	if bodies == nil {
		return
	}
	for i, pack := range bodies.Packs {
		var err error
		if pack.file, err = s.files.open(pack.Name, s.fs.Open); err == nil {
			if err = pack.loadMarks(); err != nil {
				_ = s.files.forget(pack.file) // It is about to be deleted.
			}
		}
		if err != nil {
			bodies.Through, bodies.Packs = pack.First-1, bodies.Packs[:i]
			return
		}
	}
}

// installArrival installs the snapshot that Receive has taken in, and returns its ID.
func (s *Store) installArrival(meta raft.SnapshotMeta) (id string, err error) {
	a := &s.arrival
	if !a.mu.TryLock() { // Raft must not wait for another transfer.
		return "", errIncomplete
	}
	defer a.mu.Unlock()
	bodies := s.manifest().Staged
	if a.snapshot == nil || a.offer.Index != meta.Index || a.offer.Term != meta.Term ||
		bodies == nil || bodies.AsOf != meta.Index || bodies.Through < meta.Index {
		return "", errIncomplete
	}
	snap := *a.snapshot
	meta.ID, meta.Size = snap.ID, snap.Size
	snap.SnapshotMeta = meta
	if err := s.install(&snap, bodies.After, bodies.Packs); err != nil {
		return "", err
	}
	return snap.ID, s.dropArrival()
}

// dropArrivalIf deletes what has arrived if it is needless, and no transfer is under way.
func (s *Store) dropArrivalIf(needless func() bool) error {
	if !s.arrival.mu.TryLock() {
		return nil
	}
	defer s.arrival.mu.Unlock()
	if !needless() {
		return nil
	}
	return s.dropArrival()
}

// overtaken reports whether the log has brought all that a broken transfer did.
func (s *Store) overtaken() bool {
	if bodies := s.manifest().Staged; bodies != nil {
		return s.committed() >= bodies.Through
	}
	return s.committed() >= s.arrival.offer.Index
}

func (s *Store) dropArrival() error {
	s.arrival.dropFile()
	return s.stage(nil)
}

func (a *arrival) dropFile() {
	if a.file != nil {
		a.file.file.release()
	}
	a.file, a.snapshot = nil, nil
}
