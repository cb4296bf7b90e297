package fsm

import (
	"google.golang.org/protobuf/encoding/protowire"

	"warren/fsm/command"
	"warren/proto/adminpb"
)

// partBytes is how much of a large import is read and checked at a time. Any run of whole fields
// of a protocol buffer is a message of the same type, and definitions refer only to earlier ones.
var partBytes = 8 << 10

// fieldHeaderBytes is the most that a tag and a length take.
const fieldHeaderBytes = 15

// field returns the number of the message that data begins with, the size of its header, and its
// whole size, which data need not have.
func field(data []byte) (number protowire.Number, header, size int) {
	number, kind, tagSize := protowire.ConsumeTag(data)
	if tagSize < 0 || kind != protowire.BytesType {
		return 0, 0, 0
	}
	length, lengthSize := protowire.ConsumeVarint(data[tagSize:])
	if lengthSize < 0 || length > 1<<30 {
		return 0, 0, 0
	}
	return number, tagSize + lengthSize, tagSize + lengthSize + int(length)
}

// largePut returns where the definitions of a request are, if it puts more than a part of them.
func (m *Machine) largePut(payload Ref) (Ref, bool) {
	if !m.features.SplitWork || int(payload.Size) <= max(partBytes, fieldHeaderBytes) {
		return Ref{}, false
	}
	const put = 1
	head, _ := m.read(payload.Part(0, fieldHeaderBytes))
	number, header, size := field(head)
	return payload.Part(header, size-header), number == put && size == int(payload.Size)
}

// nextPart takes definitions from the start of some that are stored: one entry, or as many as fit.
func (m *Machine) nextPart(unread *Ref) (*adminpb.Definitions, error) {
	left := int(unread.Size)
	window, _ := m.read(unread.Part(0, min(left, partBytes+fieldHeaderBytes)))
	end := 0
	for end < min(len(window), partBytes) {
		_, _, size := field(window[end:])
		if size == 0 || end+size > left {
			size = left - end // Decoding tells what is wrong with it.
		}
		end += size
	}
	part := new(adminpb.Definitions)
	if data, ok := m.read(unread.Part(0, end)); !ok || !m.decode(data, part) {
		return nil, command.ErrMalformed
	}
	m.effort.steps -= 2 * end
	*unread = unread.Part(end, left-end)
	return part, nil
}
