package storage

import (
	"bytes"
	"io"

	"warren/cluster/storage/frame"
)

// shelf keeps the sorted runs of a snapshot's spans until they are merged: in memory up to
// Options.SortBytes, and then in a file that no manifest lists.
type shelf struct {
	store    *Store
	inMemory int64
	file     *file
	sections *frame.Writer
}

// put implements spans.Shelf.
func (h *shelf) put(run []byte) (_ io.Reader, err error) {
	s := h.store
	if limit := s.options.SortBytes; limit == 0 || h.inMemory+int64(len(run)) <= limit {
		h.inMemory += int64(len(run))
		return bytes.NewReader(bytes.Clone(run)), nil
	}
	if h.file == nil {
		if h.file, err = s.files.open(s.newFileName(snapshotSuffix), s.fs.Create); err != nil {
			return nil, err
		}
		h.sections = frame.NewWriter(&pacedWriter{file: h.file}, frame.Position{})
	}
	start := h.sections.Position
	return frame.NewReader(readerFrom(h.file, start.At), start).Section(), h.sections.CopySection(bytes.NewReader(run))
}

func (h *shelf) release() {
	if h.file != nil {
		h.file.release()
	}
}
