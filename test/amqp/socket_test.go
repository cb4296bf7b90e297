package amqp_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	wire "warren/amqpwire"
	"warren/test/harness"
)

// frameMax is what the broker proposes.
const frameMax = 131072

// socket is a client that sends whatever frames a test gives it.
type socket struct {
	*scene
	net.Conn
	frames *wire.Reader

	// What the handshake sends, which a test may change first.
	startOk wire.ConnectionStartOk
	tuneOk  wire.ConnectionTuneOk
	open    wire.ConnectionOpen
}

// socketCases are named tests that each get a socket on which nothing has been sent.
type socketCases map[string]func(s *socket)

func (cs socketCases) run(t *testing.T) {
	t.Parallel()
	for name, test := range cs {
		t.Run(name, func(t *testing.T) { test(newScene(t).socket()) })
	}
}

func (s *scene) socket() *socket {
	s.t.Helper()
	uri, err := amqp.ParseURI(s.nextURL())
	s.must(err)
	conn, err := net.Dial("tcp", net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port)))
	s.must(err)
	s.t.Cleanup(func() { _ = conn.Close() })
	s.must(conn.SetDeadline(time.Now().Add(harness.Patience)))
	capabilities := wire.Table{"authentication_failure_close": true, "consumer_cancel_notify": true}
	return &socket{
		scene: s, Conn: conn, frames: wire.NewReader(conn, frameMax),
		startOk: wire.ConnectionStartOk{
			ClientProperties: wire.Table{"capabilities": capabilities},
			Mechanism:        "PLAIN", Response: uri.PlainAuth().Response(), Locale: "en_US",
		},
		tuneOk: wire.ConnectionTuneOk{ChannelMax: 2047, FrameMax: frameMax},
		open:   wire.ConnectionOpen{VirtualHost: uri.Vhost},
	}
}

// greet, logIn, tune and ready each take the handshake from its start to one step further.
func (s *socket) greet() *wire.ConnectionStart {
	s.t.Helper()
	s.write([]byte(wire.ProtocolHeader))
	return expect[*wire.ConnectionStart](s)
}

func (s *socket) logIn() {
	s.t.Helper()
	s.greet()
	s.write(method(0, &s.startOk))
}

func (s *socket) tune() {
	s.t.Helper()
	s.logIn()
	expect[*wire.ConnectionTune](s)
	s.write(method(0, &s.tuneOk), method(0, &s.open))
}

// ready leaves channel 1 open.
func (s *socket) ready() {
	s.t.Helper()
	s.tune()
	expect[*wire.ConnectionOpenOk](s)
	call[*wire.ChannelOpenOk](s, &wire.ChannelOpen{})
}

func method(channel uint16, m wire.Method) []byte { return wire.AppendMethodFrame(nil, channel, m) }

func frame(kind wire.FrameType, channel uint16, payload string) []byte {
	return wire.AppendFrame(nil, wire.Frame{Type: kind, Channel: channel, Payload: []byte(payload)})
}

// header is a content header frame that announces a body, with encoded properties.
func header(channel uint16, bodySize uint64, properties string) []byte {
	const basicClassAndWeight = "\x00\x3c\x00\x00"
	return frame(wire.FrameHeader, channel, basicClassAndWeight+string(binary.BigEndian.AppendUint64(nil, bodySize))+properties)
}

// message is all the frames that publish a body to a queue on channel 1.
func (s *socket) message(queue, body string) []byte {
	return wire.AppendContent(method(1, &wire.BasicPublish{RoutingKey: s.name(queue)}), 1, int(s.tuneOk.FrameMax), nil, []byte(body))
}

// write sends frames in one piece.
func (s *socket) write(frames ...[]byte) {
	s.t.Helper()
	_, err := s.Write(slices.Concat(frames...))
	s.must(err)
}

// read returns the next frame, which must be of the given type.
func (s *socket) read(kind wire.FrameType) wire.Frame {
	s.t.Helper()
	for {
		f, err := s.frames.Next()
		s.must(err)
		if f.Type == kind {
			f.Payload = bytes.Clone(f.Payload)
			return f
		}
		if f.Type != wire.FrameHeartbeat {
			s.t.Fatalf("got a frame of type %d, not %d: %q", f.Type, kind, f.Payload)
		}
	}
}

// expect returns the next method, which must be an M.
func expect[M wire.Method](s *socket) M {
	s.t.Helper()
	got, err := wire.ParseMethod(s.read(wire.FrameMethod).Payload)
	s.must(err)
	m, ok := got.(M)
	if !ok {
		s.t.Fatalf("got %#v, want a %T", got, m)
	}
	return m
}

// call sends a method on channel 1 and returns the answer, which must be an M.
func call[M wire.Method](s *socket, request wire.Method) M {
	s.t.Helper()
	s.write(method(1, request))
	return expect[M](s)
}

// content reads the frames that follow a deliver, get-ok or return.
func (s *socket) content() (properties, body string) {
	s.t.Helper()
	size, raw, err := wire.ParseContentHeader(s.read(wire.FrameHeader).Payload)
	s.must(err)
	for uint64(len(body)) < size {
		body += string(s.read(wire.FrameBody).Payload)
	}
	return string(raw), body
}

// closedWith is as client.closedWith.
func (s *socket) closedWith(want string) {
	s.t.Helper()
	m := expect[wire.Method](s)
	got, ok := describeClose(m)
	if !ok {
		s.t.Fatalf("got %#v, want %s", m, want)
	}
	matches(s.t, s.short(got), want)
}

// hungUp expects the broker to close the socket, with no more frames but heartbeats.
func (s *socket) hungUp() {
	s.t.Helper()
	f, err := s.frames.Next()
	for err == nil && f.Type == wire.FrameHeartbeat {
		f, err = s.frames.Next()
	}
	if err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		s.t.Fatalf("the broker did not hang up: %q, %v", f.Payload, err)
	}
}
