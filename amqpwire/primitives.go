package amqpwire

import (
	"encoding/binary"
	"unicode/utf8"
)

// MaxShortString is the most bytes in a name, a routing key, a table key or a reply text.
const MaxShortString = 255

var be = binary.BigEndian

// A decoder reads values off a byte slice. Past the end it yields zeros and remembers the
// failure, so that a caller checks once, with done.
type decoder struct {
	rest   []byte
	failed bool
}

// done reports whether everything was well formed and nothing is left over.
func (d *decoder) done() bool { return !d.failed && len(d.rest) == 0 }

func (d *decoder) fail() { d.rest, d.failed = nil, true }

func (d *decoder) take(n uint32) []byte {
	if uint64(n) > uint64(len(d.rest)) {
		d.fail()
		return nil
	}
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) octet() uint8 {
	if b := d.take(1); len(b) == 1 {
		return b[0]
	}
	return 0
}

func (d *decoder) short() uint16 {
	if b := d.take(2); len(b) == 2 {
		return be.Uint16(b)
	}
	return 0
}

func (d *decoder) long() uint32 {
	if b := d.take(4); len(b) == 4 {
		return be.Uint32(b)
	}
	return 0
}

func (d *decoder) longlong() uint64 {
	if b := d.take(8); len(b) == 8 {
		return be.Uint64(b)
	}
	return 0
}

func (d *decoder) shortBytes() []byte { return d.take(uint32(d.octet())) }

func (d *decoder) longBytes() []byte { return d.take(d.long()) }

func (d *decoder) table() Table {
	t, err := RawTable(d.longBytes()).Decode()
	if err != nil {
		d.fail()
	}
	return t
}

// reuse returns b as a string, without allocating when old already equals it.
func reuse(old string, b []byte) string {
	if old == string(b) {
		return old
	}
	return string(b)
}

func bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// appendShortString cuts s to fit, between two UTF-8 characters.
func appendShortString[S string | []byte](dst []byte, s S) []byte {
	n := len(s)
	if n > MaxShortString {
		n = MaxShortString
		for n > MaxShortString-(utf8.UTFMax-1) && !utf8.RuneStart(s[n]) {
			n--
		}
	}
	return append(append(dst, byte(n)), s[:n]...)
}

func appendLongString[S string | []byte](dst []byte, s S) []byte {
	return append(be.AppendUint32(dst, uint32(len(s))), s...)
}

// openSized reserves a 32-bit length, for closeSized to fill in once the content follows it.
func openSized(dst []byte) (out []byte, contentStart int) {
	return append(dst, 0, 0, 0, 0), len(dst) + 4
}

func closeSized(dst []byte, contentStart int) []byte {
	be.PutUint32(dst[contentStart-4:], uint32(len(dst)-contentStart))
	return dst
}
