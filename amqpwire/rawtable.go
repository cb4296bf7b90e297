package amqpwire

import (
	"bytes"
	"iter"
	"math"
	"slices"
)

// RawTable is a field table as it was sent, without the length before it. Reading it allocates
// nothing. Of fields with one name, the first counts. Only Validate and Decode report malformed
// bytes; the other methods take the table to end there.
type RawTable []byte

// RawValue is one encoded value, and shares its table's memory.
type RawValue struct {
	tag  byte
	data []byte // Without the length, for the types that have one.
}

// hasLength reports whether a value of the type starts with its length.
func hasLength(tag byte) bool {
	return tag == tagString || tag == tagBytes || tag == tagArray || tag == tagTable
}

func (d *decoder) value() RawValue {
	v := RawValue{tag: d.octet()}
	switch v.tag {
	case tagVoid:
	case tagBool, tagInt8, tagUint8:
		v.data = d.take(1)
	case tagInt16, tagUint16:
		v.data = d.take(2)
	case tagInt32, tagUint32, tagFloat32:
		v.data = d.take(4)
	case tagDecimal:
		v.data = d.take(5)
	case tagInt64, tagSpecInt64, tagFloat64, tagTimestamp:
		v.data = d.take(8)
	default:
		if !hasLength(v.tag) {
			d.fail()
		}
		v.data = d.longBytes()
	}
	return v
}

// Validate checks the whole table, nested values included.
func (t RawTable) Validate() error { return RawValue{tagTable, t}.validate(MaxTableDepth) }

func (v RawValue) validate(depthLeft int) error {
	if v.tag != tagTable && v.tag != tagArray {
		return nil
	}
	if depthLeft == 0 {
		return Errorf(FrameError, "field table is nested more than %d deep", MaxTableDepth)
	}
	for d := (decoder{rest: v.data}); len(d.rest) > 0; {
		if v.tag == tagTable {
			d.shortBytes()
		}
		element := d.value()
		if d.failed {
			return Errorf(FrameError, "cannot decode field table")
		}
		if err := element.validate(depthLeft - 1); err != nil {
			return err
		}
	}
	return nil
}

// Decode returns a table, never nil, that shares no memory with t.
func (t RawTable) Decode() (Table, error) {
	if err := t.Validate(); err != nil {
		return nil, err
	}
	return t.decode(), nil
}

func (t RawTable) decode() Table {
	table := Table{}
	for name, v := range t.All() {
		if _, seen := table[string(name)]; !seen {
			table[string(name)] = v.Decode()
		}
	}
	return table
}

// All yields the fields in the order that they were sent.
func (t RawTable) All() iter.Seq2[[]byte, RawValue] {
	return func(yield func([]byte, RawValue) bool) {
		for d := (decoder{rest: t}); len(d.rest) > 0; {
			name, v := d.shortBytes(), d.value()
			if d.failed || !yield(name, v) {
				return
			}
		}
	}
}

// Get returns the named field's value.
func (t RawTable) Get(name string) (RawValue, bool) {
	for n, v := range t.All() {
		if string(n) == name {
			return v, true
		}
	}
	return RawValue{}, false
}

// With returns a copy that has the fields of set and lacks those named in remove. The other
// fields keep their order and their bytes.
func (t RawTable) With(set Table, remove ...string) RawTable {
	const roomPerField = 48
	out := make([]byte, 0, len(t)+roomPerField*len(set))
	for name, v := range t.All() {
		_, replaced := set[string(name)]
		if !replaced && !slices.Contains(remove, string(name)) {
			out = v.appendTo(appendShortString(out, name))
		}
	}
	return AppendTable(out, set)
}

func (v RawValue) appendTo(dst []byte) []byte {
	switch {
	case v.tag == 0: // What Get returns for a missing field.
		return append(dst, tagVoid)
	case hasLength(v.tag):
		return appendLongString(append(dst, v.tag), v.data)
	}
	return append(append(dst, v.tag), v.data...)
}

// Int returns the value if it is an integer of any width.
func (v RawValue) Int() (int64, bool) {
	switch v.tag {
	case tagInt8:
		return int64(int8(v.data[0])), true
	case tagUint8:
		return int64(v.data[0]), true
	case tagInt16:
		return int64(int16(be.Uint16(v.data))), true
	case tagUint16:
		return int64(be.Uint16(v.data)), true
	case tagInt32:
		return int64(int32(be.Uint32(v.data))), true
	case tagUint32:
		return int64(be.Uint32(v.data)), true
	case tagInt64, tagSpecInt64:
		return int64(be.Uint64(v.data)), true
	}
	return 0, false
}

// Bytes returns the value, uncopied, if it is a string or a byte array.
func (v RawValue) Bytes() ([]byte, bool) {
	if v.tag != tagString && v.tag != tagBytes {
		return nil, false
	}
	return v.data, true
}

// Elements yields the values of an array, and nothing for any other type.
func (v RawValue) Elements() iter.Seq[RawValue] {
	return func(yield func(RawValue) bool) {
		for d := (decoder{rest: v.data}); v.tag == tagArray && len(d.rest) > 0; {
			element := d.value()
			if d.failed || !yield(element) {
				return
			}
		}
	}
}

// Decode returns a copy of the value, as a [Table] would hold it.
func (v RawValue) Decode() any {
	switch v.tag {
	case tagString:
		return string(v.data)
	case tagBytes:
		return bytes.Clone(v.data)
	case tagTable:
		return RawTable(v.data).decode()
	case tagArray:
		elements := []any{}
		for element := range v.Elements() {
			elements = append(elements, element.Decode())
		}
		return elements
	case tagBool:
		return v.data[0] != 0
	}
	return v.decodeNumber()
}

func (v RawValue) decodeNumber() any {
	n, _ := v.Int()
	switch v.tag {
	case tagInt8:
		return int8(n)
	case tagUint8:
		return uint8(n)
	case tagInt16:
		return int16(n)
	case tagUint16:
		return uint16(n)
	case tagInt32:
		return int32(n)
	case tagUint32:
		return uint32(n)
	case tagInt64, tagSpecInt64:
		return n
	case tagFloat32:
		return math.Float32frombits(be.Uint32(v.data))
	case tagFloat64:
		return math.Float64frombits(be.Uint64(v.data))
	case tagDecimal:
		return Decimal{Scale: v.data[0], Value: be.Uint32(v.data[1:])}
	case tagTimestamp:
		return Timestamp(be.Uint64(v.data))
	}
	return nil
}
