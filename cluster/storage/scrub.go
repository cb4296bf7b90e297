package storage

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"time"

	"warren/cluster/storage/disk"
	"warren/cluster/storage/frame"
)

const (
	scrubName = "scrub"
	// scrubBytes is the size of one read. It holds several frames of any length.
	scrubBytes = 512 << 10
	// After each read the scrubber rests for scrubRest times as long as that took, and for at
	// least Options.ScrubPause.
	scrubRest = 99
	// scrubLook is how often it looks whether a pass is due, and so how long it leaves a start alone.
	scrubLook = time.Minute
)

// scrubRecord is how far scrubbing has got. It is never synced: losing it only repeats some work.
type scrubRecord struct {
	NodeID   string    // A build that does not know the file leaves it behind when it wipes.
	Finished time.Time // The last full pass.
	// The pass under way, if there is one, has the files after Done and up to Through yet to read.
	// Later ones were written after it began.
	Done, Through uint64
}

// Scrubbed returns when all sealed files had last been read and checked, or the zero time.
func (s *Store) Scrubbed() time.Time { return *s.scrubbed.Load() }

// scrubber reads sealed segments and the snapshot from the disk, to find damage while the peers
// still have sound copies.
type scrubber struct {
	*Store
	record scrubRecord
}

func (s *Store) newScrubber() *scrubber {
	c := &scrubber{Store: s}
	if content, err := s.readFile(scrubName); err != nil || unmarshalChecked(content, &c.record) != nil || c.record.NodeID != s.Identity().NodeID {
		c.record = scrubRecord{NodeID: s.Identity().NodeID}
	}
	s.scrubbed.Store(new(c.record.Finished))
	return c
}

// pass finishes the pass that is under way, or makes one if it is due.
func (c *scrubber) pass() {
	r := &c.record
	if r.Through == 0 {
		if since := time.Since(r.Finished); since >= 0 && since < c.options.ScrubEvery {
			return
		}
		r.Through = c.lastID.Load()
	}
	buffer := disk.Blocks(scrubBytes)
	for name := c.nextFile(); name != ""; name = c.nextFile() {
		err := c.scrub(name, buffer)
		if errors.Is(err, ErrClosed) {
			return
		}
		// Also after damage, or a node that it stops would stop again soon after every start.
		r.Done = fileNumber(name)
		c.save()
		if err != nil && c.ReportDamage(name, err) != nil {
			return
		}
	}
	*r = scrubRecord{NodeID: r.NodeID, Finished: time.Now()}
	c.save()
	c.scrubbed.Store(new(r.Finished))
}

func (c *scrubber) nextFile() (name string) {
	m, lowest := c.manifest(), c.record.Through+1
	for f := range m.files() {
		if n := fileNumber(f.name); n > c.record.Done && n < lowest {
			name, lowest = f.name, n
		}
	}
	return name
}

// save goes past the reserve, which is for writes that matter.
func (c *scrubber) save() {
	content, err := marshalChecked(c.record)
	var f disk.File
	if err == nil {
		f, err = c.reserve.fs.Create(scrubName)
	}
	if err == nil {
		_, err = f.WriteAt(content, 0)
		err = errors.Join(err, f.Close())
	}
	if err != nil && !disk.IsFull(err) {
		slog.Warn("cannot record how far scrubbing has got", "dir", c.dir, "error", err)
	}
}

// scrubPlace is a frame boundary in a file, for as long as that is not cut.
type scrubPlace struct {
	offset int64
	cuts   uint32
}

// scrub checks one file, unless it is open for appending or goes away meanwhile.
func (c *scrubber) scrub(name string, buffer []byte) error {
	for at := (scrubPlace{}); ; {
		began := time.Now()
		done, err := c.step(name, &at, buffer)
		if err != nil {
			return err
		}
		if !c.rest(max(c.options.ScrubPause, scrubRest*min(time.Since(began), stuckAfter))) {
			return ErrClosed
		}
		if done {
			return nil
		}
	}
}

// step checks the frames of one read, and advances at past them. It holds the file no longer than
// that, so as not to delay the reclaiming of its space.
func (c *scrubber) step(name string, at *scrubPlace, buffer []byte) (done bool, err error) {
	c.cutMu.RLock()
	defer c.cutMu.RUnlock()
	f, salt, lastFrom := c.holdSealed(name)
	if f == nil {
		return true, nil
	}
	defer f.release()
	if cuts := f.cuts.Load(); cuts != at.cuts { // It was truncated, and has been sealed again.
		*at = scrubPlace{cuts: cuts}
	}
	start := at.offset - at.offset%disk.BlockSize
	n, err := c.fs.ReadUncached(name, buffer, start)
	if err != nil && !errors.Is(err, io.EOF) {
		return false, err
	}
	frames := frame.NewReader(bytes.NewReader(buffer[min(int(at.offset-start), n):n]), frame.Position{Salt: salt, At: at.offset})
	for frames.At-start <= scrubBytes-frame.Cost(frame.MaxPayload) {
		next, err := frames.Next()
		if err != nil {
			// A sound copy in the cache would hide the damage from whoever mends it.
			_ = f.Evict()
			return false, err
		}
		if next.Kind == frame.Section && len(next.Payload) == 0 && frames.At > lastFrom {
			return true, nil
		}
	}
	at.offset = frames.At
	return false, nil
}

// holdSealed returns a sealed file of the manifest, or nil, with its salt and where its last section starts.
func (c *scrubber) holdSealed(name string) (f *file, salt uint32, lastFrom int64) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if snap := c.current.Snapshot; snap != nil && snap.ID == name {
		snap.file.hold()
		return snap.file, 0, snap.LiveAt
	}
	for _, seg := range c.current.Segments {
		if seg.Name == name && seg.Sealed {
			seg.file.hold()
			return seg.file, seg.Salt, seg.Size
		}
	}
	return nil, 0, 0
}
