// Package codec encodes snapshots: numbers as varints, strings behind their length.
//
// One function describes a value for both directions. It passes the address of each field to a
// Coder, which writes the field or fills it in, so the two directions cannot drift apart.
package codec

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"warren/fsm/sorted"
)

// ErrCorrupt reports a snapshot that contradicts itself.
var ErrCorrupt = errors.New("the snapshot is corrupt")

// flushSize is how much of a list is encoded before it is written out.
const flushSize = 64 << 10

// Coder writes or reads values. After an error it reads zeros, so callers check only at the end.
type Coder struct {
	in  *bufio.Reader // Nil when writing.
	err error

	out    []byte
	lists  []deferredList
	window *window // Nil unless items are left out.
}

// deferredList is encoded by Flush, at an offset in what was written at once.
type deferredList struct {
	offset int
	encode func(c *Coder, spill func() error) error
}

// NewWriter returns a Coder that gathers what it is given until Flush, with room for so many bytes.
func NewWriter(size int) *Coder { return &Coder{out: make([]byte, 0, size)} }

// Size returns how many bytes a writer has gathered, which leaves out the items of lists.
func (c *Coder) Size() int { return len(c.out) }

// NewReader returns a Coder that fills in what it is given.
func NewReader(r io.Reader) *Coder { return &Coder{in: bufio.NewReaderSize(r, flushSize)} }

// Reading tells the direction.
func (c *Coder) Reading() bool { return c.in != nil }

// Err returns the first error.
func (c *Coder) Err() error { return c.err }

// Fail records err, unless it is nil or there was one before.
func (c *Coder) Fail(err error) {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if c.err == nil {
		c.err = err
	}
}

// Integer is any integer type.
type Integer interface {
	~int | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// Int codes an integer. Small ones that are not negative are the shortest.
func Int[T Integer](c *Coder, v *T) {
	if !c.Reading() {
		c.out = binary.AppendUvarint(c.out, uint64(*v))
		return
	}
	*v = T(c.readNumber())
}

func (c *Coder) readNumber() uint64 {
	if c.err != nil {
		return 0
	}
	// Decoding from the buffer is several times as fast as reading byte by byte.
	window, _ := c.in.Peek(min(c.in.Buffered(), binary.MaxVarintLen64))
	if v, n := binary.Uvarint(window); n > 0 {
		_, _ = c.in.Discard(n) // They are buffered.
		return v
	}
	v, err := binary.ReadUvarint(c.in)
	if err != nil {
		c.Fail(err)
		return 0
	}
	return v
}

// Delta codes an integer as its difference from the last in a series, which it updates.
func Delta[T Integer](c *Coder, v, last *T) {
	difference := int64(*v) - int64(*last)
	zigzag := uint64(difference<<1 ^ difference>>63)
	Int(c, &zigzag)
	if c.Reading() {
		*v = T(int64(*last) + (int64(zigzag>>1) ^ -int64(zigzag&1)))
	}
	*last = *v
}

// Bool codes booleans.
func (c *Coder) Bool(values ...*bool) {
	for _, v := range values {
		var n uint8
		if *v {
			n = 1
		}
		if Int(c, &n); c.Reading() {
			*v = n != 0
		}
	}
}

// Flag writes a condition that is no field, or returns the one that was written.
func (c *Coder) Flag(v bool) bool {
	c.Bool(&v)
	return v
}

// String codes strings.
func (c *Coder) String(values ...*string) {
	for _, v := range values {
		if c.Reading() {
			*v = string(c.Bytes(nil))
		} else {
			c.out = append(binary.AppendUvarint(c.out, uint64(len(*v))), *v...)
		}
	}
}

// Bytes writes v, or returns what was written.
func (c *Coder) Bytes(v []byte) []byte {
	size := int64(len(v))
	if Int(c, &size); !c.Reading() {
		c.out = append(c.out, v...)
		return v
	}
	if size >= 0 && size <= flushSize {
		v = make([]byte, size)
		_, err := io.ReadFull(c.in, v)
		c.Fail(err)
		return v
	}
	var long bytes.Buffer // Grows with what arrives, not with what a damaged length claims.
	_, err := io.CopyN(&long, c.in, size)
	c.Fail(err)
	return long.Bytes()
}

// BytesLater writes as Bytes does, but leaves it to Flush to get the bytes.
func (c *Coder) BytesLater(get func() ([]byte, error)) {
	c.lists = append(c.lists, deferredList{len(c.out), func(c *Coder, spill func() error) error {
		v, err := get()
		if err != nil {
			return err
		}
		c.Bytes(v)
		return spill()
	}})
}

// Each codes a series of objects. Writing, it passes each of all to code. Reading, it passes new
// ones, which code puts in their place.
func Each[T any](c *Coder, all func(yield func(*T) bool), code func(*T)) {
	if c.Reading() {
		for c.Flag(false) {
			code(new(T))
		}
		return
	}
	for v := range all {
		c.Flag(true)
		code(v)
	}
	c.Flag(false)
}

// EachLater is Each for objects whose coded fields never change: writing freezes their list, and
// leaves the encoding to Flush. Reading passes each new object to code, and then to place.
func EachLater[T any, P interface {
	*T
	sorted.Item[P]
}](c *Coder, l *sorted.List[P], code func(*Coder, P), place func(P)) {
	if c.Reading() {
		Each(c, nil, func(v *T) {
			code(c, v)
			place(v)
		})
		return
	}
	if l.Len() > 0 {
		codeLater(c, freeze(c, l), func(c *Coder, item *P, _ *struct{}) {
			c.Flag(true)
			code(c, *item)
		})
	}
	c.Flag(false)
}

// Slice codes a slice.
func Slice[T any](c *Coder, s *[]T, code func(*T)) {
	for i := 0; c.Flag(i < len(*s)); i++ {
		if c.Reading() {
			*s = append(*s, *new(T))
		}
		code(&(*s)[i])
	}
}

// List codes a list of any length without delay: writing freezes it, and leaves the encoding to
// Flush. So code may read nothing that changes but *last, which it can use to keep what it knows
// of earlier items. List returns the frozen items, or nil when reading.
func List[T sorted.Item[T], S any](c *Coder, l *sorted.List[T], code func(c *Coder, item *T, last *S)) sorted.Frozen[T] {
	length := l.Len()
	if Int(c, &length); length == 0 {
		return nil
	}
	if c.Reading() {
		item, last := new(T), new(S)
		for ; length > 0 && c.err == nil; length-- {
			*item = *new(T)
			code(c, item, last)
			l.Append(*item)
		}
		return nil
	}
	frozen := freeze(c, l)
	codeLater(c, frozen, code)
	return frozen
}

func codeLater[T sorted.Item[T], S any](c *Coder, frozen sorted.Frozen[T], code func(c *Coder, item *T, last *S)) {
	c.lists = append(c.lists, deferredList{len(c.out), func(c *Coder, spill func() error) error {
		item, last := new(T), new(S)
		for *item = range frozen.All() {
			code(c, item, last)
			if err := spill(); err != nil {
				return err
			}
		}
		return nil
	}})
}

// Flush writes all that the Coder was given. Any goroutine may call it, and more than once.
func (c *Coder) Flush(w io.Writer) error {
	if c.err != nil {
		return c.err
	}
	pending := NewWriter(flushSize)
	spill := func() error {
		if len(pending.out) < flushSize {
			return nil
		}
		_, err := w.Write(pending.out)
		pending.out = pending.out[:0]
		return err
	}
	done := 0
	for _, list := range c.lists {
		pending.out = append(pending.out, c.out[done:list.offset]...)
		done = list.offset
		if err := list.encode(pending, spill); err != nil {
			return err
		}
	}
	_, err := w.Write(append(pending.out, c.out[done:]...))
	return err
}
