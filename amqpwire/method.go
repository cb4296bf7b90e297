package amqpwire

import "fmt"

const methodIDSize = 4

// MethodID names a method: its class in the upper 16 bits and its number in the lower.
type MethodID uint32

// Class returns the number of the method's class.
func (id MethodID) Class() uint16 { return uint16(id >> 16) }

// Method returns the method's number within its class.
func (id MethodID) Method() uint16 { return uint16(id) }

// String returns the specification's name, such as queue.declare.
func (id MethodID) String() string {
	if name, ok := methodNames[id]; ok {
		return name
	}
	return fmt.Sprintf("%d/%d", id.Class(), id.Method())
}

// Method is a pointer to one of this package's method structs.
type Method interface {
	ID() MethodID
	appendFields(dst []byte) []byte
	decodeFields(fields []byte) bool
}

// PeekMethod returns the ID that a method frame's payload starts with, known or not.
func PeekMethod(payload []byte) (MethodID, error) {
	if len(payload) < methodIDSize {
		return 0, Errorf(FrameError, "method frame of %d bytes is too short", len(payload))
	}
	return MethodID(be.Uint32(payload)), nil
}

// ParseMethod decodes a method frame's payload. The result shares no memory with it, and its
// tables are never nil.
func ParseMethod(payload []byte) (Method, error) {
	id, err := PeekMethod(payload)
	if err != nil {
		return nil, err
	}
	m := newMethod(id)
	if m == nil {
		return nil, Errorf(CommandInvalid, "unknown method %s", id)
	}
	if err := DecodeMethod(payload, m); err != nil {
		return nil, err
	}
	return m, nil
}

// DecodeMethod overwrites into with the method in payload, which must be of the same type.
// It keeps a string field that is already right, so reusing a struct avoids allocation.
func DecodeMethod(payload []byte, into Method) error {
	id, err := PeekMethod(payload)
	if err != nil {
		return err
	}
	if id != into.ID() {
		return Errorf(CommandInvalid, "expected '%s', got '%s'", into.ID(), id)
	}
	if !into.decodeFields(payload[methodIDSize:]) {
		return Errorf(FrameError, "cannot decode '%s'", id)
	}
	return nil
}

// AppendMethod appends the payload of a method frame. A short string that is too long is cut.
func AppendMethod(dst []byte, m Method) []byte {
	return m.appendFields(be.AppendUint32(dst, uint32(m.ID())))
}
