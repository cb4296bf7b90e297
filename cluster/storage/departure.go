package storage

import (
	"io"
	"sync"

	"warren/cluster/storage/frame"
)

// Offer describes a snapshot to a node that may have some of it.
type Offer struct {
	Index, Term uint64
	// Name is the same only for the same file on the same node.
	Name      string
	FileBytes int64
	LiveBytes int64
}

// Holdings is what a node has of a snapshot on offer.
type Holdings struct {
	FileBytes int64  // Of the start of its file.
	Through   uint64 // The last entry up to which it has all the live spans.
}

// Departure is an open snapshot, which keeps the files that it needs until Close.
// Reading it yields the whole stream.
type Departure struct {
	view    *view
	stream  io.ReadCloser // Nil until the first Read.
	closing sync.Once
}

// Offer describes the snapshot.
func (d *Departure) Offer() Offer {
	snap := d.view.Snapshot
	return Offer{snap.Index, snap.Term, d.view.NodeID + "/" + snap.ID, snap.FileBytes, snap.LiveBytes}
}

// WriteRest writes what a node with the given holdings lacks, for its Receive: the rest of the
// snapshot's file, and a section with the bytes of the later live spans.
func (d *Departure) WriteRest(w io.Writer, held Holdings) error {
	v := d.view
	if err := v.writeFile(w, held.FileBytes); err != nil {
		return err
	}
	return v.writeBodies(frame.NewWriter(w, frame.Position{}), held.Through)
}

// writeFile writes the snapshot's file from a position on. It checks the frames, so as to tell
// damage here from a fault on the way, and so it has to begin with the first.
func (v *view) writeFile(w io.Writer, from int64) error {
	if from >= v.Snapshot.FileBytes {
		return nil
	}
	return v.copySections(frame.NewWriter(&skippingWriter{w, from}, frame.Position{}))
}

type skippingWriter struct {
	sink io.Writer
	skip int64
}

func (w *skippingWriter) Write(b []byte) (int, error) {
	skipped := min(w.skip, int64(len(b)))
	w.skip -= skipped
	n, err := w.sink.Write(b[skipped:])
	return int(skipped) + n, err
}

func (d *Departure) Read(b []byte) (int, error) {
	if d.stream == nil {
		r, w := io.Pipe()
		v := d.view.store.viewOf(d.view.manifest) // Its own, as it may still be reading at Close.
		go func() {
			defer v.close()
			w.CloseWithError(v.writeStream(w))
		}()
		d.stream = r
	}
	return d.stream.Read(b)
}

// Close may be called again.
func (d *Departure) Close() error {
	d.closing.Do(d.view.close)
	if d.stream == nil {
		return nil
	}
	return d.stream.Close()
}
