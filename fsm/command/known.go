package command

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// ErrNewerFormat reports something that only a newer build can read. Skipping it would leave this
// replica different from those that understand it.
var ErrNewerFormat = errors.New("the log was written by a newer version of Warren")

// CheckKnown returns ErrNewerFormat unless this build knows the operation and the flags.
func (c *Command) CheckKnown() error {
	if c.Op < firstUnknownOp && c.Flags < firstUnknownFlag {
		return nil
	}
	return c.errUnknown()
}

func (c *Command) errUnknown() error {
	return fmt.Errorf("%w: it has operation %d with flags %#x", ErrNewerFormat, c.Op, c.Flags)
}

// Decode reads a protocol buffer. It returns ErrMalformed, or ErrNewerFormat for a field or a value
// of an enum that this build does not know.
func Decode(payload []byte, into proto.Message) error {
	if proto.Unmarshal(payload, into) != nil {
		return ErrMalformed
	}
	if m := into.ProtoReflect(); !knows(m) {
		return fmt.Errorf("%w: it has a %s with unknown fields", ErrNewerFormat, m.Descriptor().FullName())
	}
	return nil
}

func knows(m protoreflect.Message) bool {
	known := len(m.GetUnknown()) == 0
	m.Range(func(field protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		if !field.IsList() {
			known = known && knowsValue(field, v)
			return known
		}
		for i, list := 0, v.List(); known && i < list.Len(); i++ {
			known = knowsValue(field, list.Get(i))
		}
		return known
	})
	return known
}

func knowsValue(field protoreflect.FieldDescriptor, v protoreflect.Value) bool {
	if enum := field.Enum(); enum != nil {
		return enum.Values().ByNumber(v.Enum()) != nil
	}
	return field.Message() == nil || knows(v.Message())
}
