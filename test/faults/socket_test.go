package faults_test

import (
	"bytes"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	wire "warren/amqpwire"
	"warren/test/harness"
)

const frameMax = 131072

// socket is a client that reads and writes only when a test tells it to. It also publishes far
// more cheaply than a library does.
type socket struct {
	net.Conn
	t      *testing.T
	frames *wire.Reader
}

func dial(t *testing.T, node *harness.Node) *socket {
	t.Helper()
	conn, err := net.Dial("tcp", node.AMQPAddr)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return &socket{conn, t, wire.NewReader(conn, frameMax)}
}

// handshake logs in as guest, with no heartbeats.
var handshake = slices.Concat([]byte(wire.ProtocolHeader),
	method(0, &wire.ConnectionStartOk{
		ClientProperties: wire.Table{"capabilities": wire.Table{"connection.blocked": true}},
		Mechanism:        "PLAIN", Response: "\x00guest\x00guest",
	}),
	method(0, &wire.ConnectionTuneOk{FrameMax: frameMax}),
	method(0, &wire.ConnectionOpen{VirtualHost: "/"}))

// logIn returns a socket with channel 1 open.
func logIn(t *testing.T, node *harness.Node) *socket {
	t.Helper()
	s := dial(t, node)
	s.write(handshake, method(1, &wire.ChannelOpen{}))
	s.await(wire.ChannelOpenOkID)
	return s
}

func method(channel uint16, m wire.Method) []byte { return wire.AppendMethodFrame(nil, channel, m) }

// message is the frames that publish a body to a queue on channel 1.
func message(queue string, body []byte) []byte {
	return wire.AppendContent(method(1, &wire.BasicPublish{RoutingKey: queue}), 1, frameMax, nil, body)
}

func (s *socket) write(frames ...[]byte) {
	s.t.Helper()
	must(s.t, s.SetWriteDeadline(time.Now().Add(harness.Patience)))
	_, err := s.Write(slices.Concat(frames...))
	must(s.t, err)
}

// repeat writes frames over and over, in the background, until the socket closes.
func (s *socket) repeat(frames []byte) {
	must(s.t, s.SetWriteDeadline(time.Time{}))
	piece := bytes.Repeat(frames, 1+(64<<10)/len(frames))
	go func() {
		for err := error(nil); err == nil; {
			_, err = s.Write(piece)
		}
	}()
}

// await skips frames up to one of the wanted methods. Any close that is not wanted fails the test.
func (s *socket) await(wanted ...wire.MethodID) wire.Method {
	s.t.Helper()
	for {
		must(s.t, s.SetReadDeadline(time.Now().Add(harness.Patience)))
		frame, err := s.frames.Next()
		if err != nil {
			s.t.Fatalf("waiting for %v: %v", wanted, err)
		}
		if frame.Type != wire.FrameMethod {
			continue
		}
		m, err := wire.ParseMethod(frame.Payload)
		must(s.t, err)
		switch {
		case slices.Contains(wanted, m.ID()):
			return m
		case m.ID() == wire.ChannelCloseID || m.ID() == wire.ConnectionCloseID:
			s.t.Fatalf("waiting for %v, got %+v", wanted, m)
		}
	}
}

// closedWith expects the channel or the connection to be closed with a reason that has these parts.
func (s *socket) closedWith(parts ...string) {
	s.t.Helper()
	contains(s.t, fmt.Sprintf("%+v", s.await(wire.ChannelCloseID, wire.ConnectionCloseID)), parts...)
}

// sync returns once all that was written has taken effect.
func (s *socket) sync() {
	s.t.Helper()
	s.write(method(1, &wire.BasicQos{}))
	s.await(wire.BasicQosOkID)
}

// fill declares a durable queue and commits count copies of a body to it.
func fill(t *testing.T, node *harness.Node, queue string, count int, body []byte) {
	t.Helper()
	s, one := logIn(t, node), message(queue, body)
	s.write(method(1, &wire.QueueDeclare{Queue: queue, Durable: true}))
	perWrite := 1 + (256<<10)/len(one)
	for piece := bytes.Repeat(one, perWrite); count > 0; count -= perWrite {
		s.write(piece[:min(count, perWrite)*len(one)])
	}
	s.sync()
}
