package command

import (
	"bytes"
	"encoding/binary"
	"iter"
)

// Message is the payload of a Publish command. It stays where the log stored it, and queues
// hold references to it.
type Message struct {
	Exchange   []byte // At most 255 bytes.
	RoutingKey []byte // At most 255 bytes.
	MoreKeys   Keys   // From the CC and BCC headers.
	Properties []byte // As the publisher encoded them, less BCC. The node has validated them.
	Body       []byte
}

const messageLengthsSize = 1 + 1 + 4 + 4

func (m *Message) headSize() int {
	return messageLengthsSize + len(m.Exchange) + len(m.RoutingKey) + len(m.MoreKeys) + len(m.Properties)
}

func (m *Message) appendHead(dst []byte) []byte {
	dst = append(dst, byte(len(m.Exchange)), byte(len(m.RoutingKey)))
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(m.MoreKeys)))
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(m.Properties)))
	dst = append(dst, m.Exchange...)
	dst = append(dst, m.RoutingKey...)
	dst = append(dst, m.MoreKeys...)
	return append(dst, m.Properties...)
}

// Parse sets m to the message encoded in src.
func (m *Message) Parse(src []byte) error {
	if len(src) < messageLengthsSize {
		return ErrMalformed
	}
	exchangeEnd := messageLengthsSize + uint64(src[0])
	keyEnd := exchangeEnd + uint64(src[1])
	moreEnd := keyEnd + uint64(binary.LittleEndian.Uint32(src[2:]))
	propertiesEnd := moreEnd + uint64(binary.LittleEndian.Uint32(src[6:]))
	if propertiesEnd > uint64(len(src)) {
		return ErrMalformed
	}
	m.Exchange = src[messageLengthsSize:exchangeEnd]
	m.RoutingKey = src[exchangeEnd:keyEnd]
	m.MoreKeys = src[keyEnd:moreEnd]
	m.Properties = src[moreEnd:propertiesEnd]
	m.Body = src[propertiesEnd:]
	return nil
}

// Clone returns a copy that shares no memory with m.
func (m *Message) Clone() *Message {
	return &Message{
		bytes.Clone(m.Exchange), bytes.Clone(m.RoutingKey), bytes.Clone(m.MoreKeys),
		bytes.Clone(m.Properties), bytes.Clone(m.Body),
	}
}

// Keys is a list of routing keys, each behind a byte that gives its length.
type Keys []byte

// With appends a key of at most 255 bytes.
func (k Keys) With(key []byte) Keys {
	return append(append(k, byte(len(key))), key...)
}

// All yields the keys in order.
func (k Keys) All() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := k; len(rest) > 0; {
			end := 1 + int(rest[0])
			if end > len(rest) || !yield(rest[1:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}
