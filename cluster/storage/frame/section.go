package frame

import "io"

// SectionSize returns the encoded size of a section of n bytes.
func SectionSize(n int64) int64 { return Cost(n) + HeaderSize }

// Writer writes sections: byte streams of any length, one after another.
type Writer struct {
	Position
	sink    io.Writer
	pending []byte
	encoded []byte
}

// NewWriter writes sections to sink, whose next byte lies at start.
func NewWriter(sink io.Writer, start Position) *Writer {
	return &Writer{Position: start, sink: sink}
}

// WriteSection makes one section of all that fill writes.
func (w *Writer) WriteSection(fill func(io.Writer) error) error {
	if err := fill((*sectionWriter)(w)); err != nil {
		return err
	}
	if len(w.pending) > 0 {
		if err := w.emit(); err != nil {
			return err
		}
	}
	return w.emit()
}

// CopySection makes one section of all that source holds.
func (w *Writer) CopySection(source io.Reader) error {
	return w.WriteSection(func(section io.Writer) error {
		_, err := io.Copy(section, source)
		return err
	})
}

func (w *Writer) emit() error {
	w.encoded = w.Append(w.encoded[:0], Frame{Kind: Section, Payload: w.pending})
	w.pending = w.pending[:0]
	_, err := w.sink.Write(w.encoded)
	return err
}

type sectionWriter Writer

func (w *sectionWriter) Write(b []byte) (int, error) {
	for written := 0; written < len(b); {
		n := min(len(b)-written, MaxPayload-len(w.pending))
		w.pending = append(w.pending, b[written:written+n]...)
		written += n
		if len(w.pending) == MaxPayload {
			if err := (*Writer)(w).emit(); err != nil {
				return written, err
			}
		}
	}
	return len(b), nil
}

// Section returns the checked bytes of the next section. It must be read to its end
// before r is used again.
func (r *Reader) Section() io.Reader { return &sectionReader{frames: r} }

type sectionReader struct {
	frames *Reader
	unread []byte
	err    error
}

func (s *sectionReader) Read(b []byte) (int, error) {
	if len(s.unread) == 0 && s.err == nil {
		s.unread, s.err = s.next()
	}
	n := copy(b, s.unread)
	s.unread = s.unread[n:]
	return n, s.err
}

func (s *sectionReader) next() ([]byte, error) {
	f, err := s.frames.Next()
	switch {
	case err != nil:
		return nil, err
	case f.Kind != Section:
		return nil, s.frames.invalid()
	case len(f.Payload) == 0:
		return nil, io.EOF
	}
	return f.Payload, nil
}
