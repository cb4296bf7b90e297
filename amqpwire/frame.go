package amqpwire

// ProtocolHeader is what a client sends first, and what a server answers to anything else.
const ProtocolHeader = "AMQP\x00\x00\x09\x01"

// FrameType says what a frame's payload holds.
type FrameType uint8

// The frame types.
const (
	FrameMethod    FrameType = 1
	FrameHeader    FrameType = 2
	FrameBody      FrameType = 3
	FrameHeartbeat FrameType = 8
)

const (
	// FrameOverhead is the number of bytes in a frame besides its payload.
	FrameOverhead = framePrefixSize + 1
	// FrameMinSize is the lowest frame limit that peers may agree on.
	FrameMinSize = 4096

	framePrefixSize = 7 // Type, channel and payload size.
	frameEnd        = 0xCE

	basicClass        = 60
	contentPrefixSize = 12 // Class, weight and body size.
)

// Frame is one unit of the wire.
type Frame struct {
	Type    FrameType
	Channel uint16
	Payload []byte
}

func openFrame(dst []byte, t FrameType, channel uint16) (out []byte, payloadStart int) {
	return append(dst, byte(t), byte(channel>>8), byte(channel), 0, 0, 0, 0), len(dst) + framePrefixSize
}

func closeFrame(dst []byte, payloadStart int) []byte {
	return append(closeSized(dst, payloadStart), frameEnd)
}

// AppendFrame appends a frame whose payload is already encoded.
func AppendFrame(dst []byte, f Frame) []byte {
	dst, start := openFrame(dst, f.Type, f.Channel)
	return closeFrame(append(dst, f.Payload...), start)
}

// AppendMethodFrame appends m as a whole frame.
func AppendMethodFrame(dst []byte, channel uint16, m Method) []byte {
	dst, start := openFrame(dst, FrameMethod, channel)
	return closeFrame(AppendMethod(dst, m), start)
}

// AppendHeartbeat appends a heartbeat frame.
func AppendHeartbeat(dst []byte) []byte {
	return AppendFrame(dst, Frame{Type: FrameHeartbeat})
}

// AppendContent appends a message's header frame, and its body in frames of at most frameMax
// bytes (0 for no limit). The properties are encoded, flags first; nil stands for none.
func AppendContent(dst []byte, channel uint16, frameMax int, properties, body []byte) []byte {
	dst = AppendContentHeader(dst, channel, properties, len(body))
	for len(body) > 0 {
		dst, body = AppendBodyFrame(dst, channel, frameMax, body)
	}
	return dst
}

// ContentHeaderOverhead is what a content header frame takes beside its properties.
const ContentHeaderOverhead = FrameOverhead + 2 + 2 + 8

// AppendContentHeader appends the first frame of [AppendContent].
func AppendContentHeader(dst []byte, channel uint16, properties []byte, bodySize int) []byte {
	dst, start := openFrame(dst, FrameHeader, channel)
	dst = be.AppendUint64(append(dst, 0, basicClass, 0, 0), uint64(bodySize))
	if len(properties) == 0 {
		dst = be.AppendUint16(dst, 0)
	}
	return closeFrame(append(dst, properties...), start)
}

// AppendBodyFrame appends as much of body as one frame holds, and returns the rest.
func AppendBodyFrame(dst []byte, channel uint16, frameMax int, body []byte) (out, rest []byte) {
	n := len(body)
	if frameMax > FrameOverhead {
		n = min(n, frameMax-FrameOverhead)
	}
	return AppendFrame(dst, Frame{Type: FrameBody, Channel: channel, Payload: body[:n]}), body[n:]
}

// ParseContentHeader splits a header frame's payload. The properties are a part of it, and
// are left for [ParseProperties] to check.
func ParseContentHeader(payload []byte) (bodySize uint64, properties []byte, err error) {
	if len(payload) < contentPrefixSize+propertyFlagsSize {
		return 0, nil, Errorf(FrameError, "content header of %d bytes is too short", len(payload))
	}
	if class := be.Uint16(payload); class != basicClass {
		return 0, nil, Errorf(UnexpectedFrame, "expected content header for class %d, got one for class %d instead", basicClass, class)
	}
	return be.Uint64(payload[4:]), payload[contentPrefixSize:], nil
}
