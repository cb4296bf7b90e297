package amqpwire

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
)

// MaxTableDepth is how deep tables and arrays may nest, counting the outermost table.
const MaxTableDepth = 64

// Table is a decoded field table. Its values are bool, int8, uint8, int16, uint16, int32,
// uint32, int64, float32, float64, [Decimal], string, []byte, []any, [Timestamp], Table and nil.
// Encoding also takes int, map[string]any, [RawTable] and [RawValue]; any other type is a
// mistake in the program, and panics.
type Table map[string]any

// Decimal is Value divided by ten to the power of Scale.
type Decimal struct {
	Scale uint8
	Value uint32
}

// Timestamp counts seconds since the Unix epoch.
type Timestamp uint64

// The type tags of field values, from RabbitMQ's errata to the specification.
const (
	tagBool      = 't'
	tagInt8      = 'b'
	tagUint8     = 'B'
	tagInt16     = 's'
	tagUint16    = 'u'
	tagInt32     = 'I'
	tagUint32    = 'i'
	tagInt64     = 'l'
	tagSpecInt64 = 'L' // Read and never written; py-amqp sends it.
	tagFloat32   = 'f'
	tagFloat64   = 'd'
	tagDecimal   = 'D'
	tagString    = 'S'
	tagBytes     = 'x'
	tagArray     = 'A'
	tagTimestamp = 'T'
	tagTable     = 'F'
	tagVoid      = 'V'
)

// AppendTable appends t's fields, with no length before them. Equal tables give equal bytes.
func AppendTable(dst []byte, t Table) []byte {
	if len(t) == 0 {
		return dst
	}
	for _, name := range slices.Sorted(maps.Keys(t)) {
		dst = appendValue(appendShortString(dst, name), t[name])
	}
	return dst
}

func appendSizedTable(dst []byte, t Table) []byte {
	dst, start := openSized(dst)
	return closeSized(AppendTable(dst, t), start)
}

func appendValue(dst []byte, value any) []byte {
	switch v := value.(type) {
	case string:
		return appendLongString(append(dst, tagString), v)
	case []byte:
		return appendLongString(append(dst, tagBytes), v)
	case Table:
		return appendSizedTable(append(dst, tagTable), v)
	case map[string]any:
		return appendSizedTable(append(dst, tagTable), v)
	case RawTable:
		return appendLongString(append(dst, tagTable), []byte(v))
	case RawValue:
		return v.appendTo(dst)
	case []any:
		dst, start := openSized(append(dst, tagArray))
		for _, element := range v {
			dst = appendValue(dst, element)
		}
		return closeSized(dst, start)
	case bool:
		return append(dst, tagBool, bit(v))
	case nil:
		return append(dst, tagVoid)
	}
	return appendNumber(dst, value)
}

func appendNumber(dst []byte, value any) []byte {
	switch v := value.(type) {
	case int8:
		return append(dst, tagInt8, byte(v))
	case uint8:
		return append(dst, tagUint8, v)
	case int16:
		return be.AppendUint16(append(dst, tagInt16), uint16(v))
	case uint16:
		return be.AppendUint16(append(dst, tagUint16), v)
	case int32:
		return be.AppendUint32(append(dst, tagInt32), uint32(v))
	case uint32:
		return be.AppendUint32(append(dst, tagUint32), v)
	case int64:
		return be.AppendUint64(append(dst, tagInt64), uint64(v))
	case int:
		return be.AppendUint64(append(dst, tagInt64), uint64(v))
	case float32:
		return be.AppendUint32(append(dst, tagFloat32), math.Float32bits(v))
	case float64:
		return be.AppendUint64(append(dst, tagFloat64), math.Float64bits(v))
	case Decimal:
		return be.AppendUint32(append(dst, tagDecimal, v.Scale), v.Value)
	case Timestamp:
		return be.AppendUint64(append(dst, tagTimestamp), uint64(v))
	}
	panic(fmt.Sprintf("amqpwire: a field table cannot hold a %T", value))
}

// Int returns a table's value if it is an integer of any width.
func Int(value any) (int64, bool) {
	switch v := value.(type) {
	case int8:
		return int64(v), true
	case uint8:
		return int64(v), true
	case int16:
		return int64(v), true
	case uint16:
		return int64(v), true
	case int32:
		return int64(v), true
	case uint32:
		return int64(v), true
	case int64:
		return v, true
	case int:
		return int64(v), true
	}
	return 0, false
}

// Equal reports whether two values of tables are the same but for the width of their numbers.
// A NaN equals itself, so that whatever was declared can be declared again.
func Equal(a, b any) bool {
	a, b = widen(a), widen(b)
	switch x := a.(type) {
	case float64:
		y, ok := b.(float64)
		return ok && (x == y || math.IsNaN(x) && math.IsNaN(y))
	case []byte:
		y, ok := b.([]byte)
		return ok && bytes.Equal(x, y)
	case []any:
		y, ok := b.([]any)
		return ok && slices.EqualFunc(x, y, Equal)
	case Table:
		y, ok := b.(Table)
		return ok && maps.EqualFunc(x, y, Equal)
	}
	return a == b
}

// widen gives one type to values that differ only in how they are held.
func widen(value any) any {
	switch v := value.(type) {
	case float32:
		return float64(v)
	case map[string]any:
		return Table(v)
	case RawTable:
		return RawValue{tagTable, v}.Decode()
	case RawValue:
		return widen(v.Decode())
	}
	if n, ok := Int(value); ok {
		return n
	}
	return value
}
