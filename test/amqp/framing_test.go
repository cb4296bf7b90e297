package amqp_test

import (
	"slices"
	"strings"
	"testing"

	wire "warren/amqpwire"
)

const noProperties = "\x00\x00"

// badFrames map what is sent, once channel 1 is open, to the close that it must cause.
type badFrames []struct {
	name   string
	frames []byte
	want   string
}

func (bs badFrames) run(t *testing.T) {
	tests := socketCases{}
	for _, b := range bs {
		tests[b.name] = func(s *socket) {
			s.ready()
			s.write(b.frames)
			s.closedWith(b.want)
		}
	}
	tests.run(t)
}

var (
	publish = method(1, &wire.BasicPublish{})
	qos     = method(1, &wire.BasicQos{})
	join    = slices.Concat[[]byte]
)

func body(payload string) []byte { return frame(wire.FrameBody, 1, payload) }

func TestBadFrames(t *testing.T) {
	badFrames{
		{"wrong end marker", append(slices.Clone(qos[:len(qos)-1]), 0), "connection 501..."},
		{"unknown frame type", frame(9, 1, ""), "connection 501..."},
		{"frame of 4 GiB", []byte("\x01\x00\x01\xff\xff\xff\xf0"), "connection 501..."},
		{"frame over the limit", join(publish, header(1, frameMax+1, noProperties), body(strings.Repeat("a", frameMax+1))), "connection 501..."},
		{"heartbeat on a channel", frame(wire.FrameHeartbeat, 1, ""), "connection 505..."},
		{"empty method", frame(wire.FrameMethod, 1, ""), "connection 501..."},
		{"truncated method", frame(wire.FrameMethod, 1, "\x00\x32\x00\x0a\x00\x00\x20q"), "connection 501..."},
		{"table longer than its frame", frame(wire.FrameMethod, 1, "\x00\x32\x00\x0a\x00\x00\x01q\x00\xff\xff\xff\xff"), "connection 501..."},
		{"server's method", method(1, &wire.BasicQosOk{}), "connection 503..."},
		{"channel opened twice", method(1, &wire.ChannelOpen{}), "connection 504..."},
		{"channel not open", method(2, &wire.BasicQos{}), "connection 504..."},
		{"close of a channel not open", method(2, &wire.ChannelClose{}), "connection 504..."},
		{"channel method on channel 0", method(0, &wire.BasicQos{}), "connection 504..."},
		{"connection method on a channel", method(1, &wire.ConnectionOpen{}), "connection 503..."},
		{"connection opened twice", method(0, &wire.ConnectionOpen{VirtualHost: "/"}), "connection 504..."},
		{"content on channel 0", header(0, 0, noProperties), "connection 505..."},
		{"header with no publish", header(1, 0, noProperties), "connection 505..."},
		{"body with no publish", body("a"), "connection 505..."},
		{"body for a header", join(publish, body("a")), "connection 505..."},
		{"method for a header", join(publish, qos), "connection 505..."},
		{"method for a body", join(publish, header(1, 1, noProperties), qos), "connection 505..."},
		{"header for a body", join(publish, header(1, 1, noProperties), header(1, 1, noProperties)), "connection 505..."},
		{"truncated header", join(publish, frame(wire.FrameHeader, 1, "\x00\x3c")), "connection 501..."},
		{"prefetch size", method(1, &wire.BasicQos{PrefetchSize: 5}), "connection 540 60/10 NOT_IMPLEMENTED - prefetch_size!=0 (5)"},
	}.run(t)
}

func TestBadPayloads(t *testing.T) {
	differs(t, "answers these with an internal error, a reset or nothing")
	badFrames{
		{"unknown method", frame(wire.FrameMethod, 1, "\x00\x3c\x00\xff"), "connection 5..."},
		{"unknown field type", frame(wire.FrameMethod, 1, "\x00\x32\x00\x0a\x00\x00\x01q\x00\x00\x00\x00\x03\x01a?"), "connection 50..."},
		{"body longer than announced", join(publish, header(1, 1, noProperties), body("ab")), "connection 50..."},
		{"truncated properties", join(publish, header(1, 0, "\x80\x00\x09a")), "connection 50..."},
		{"malformed headers", join(publish, header(1, 0, "\x20\x00\x00\x00\x00\x03\x01a?")), "connection 50..."},
		{"body of an exabyte", join(publish, header(1, 1<<60, noProperties)), "channel 406 60/40 PRECONDITION_FAILED - message size..."},
	}.run(t)
}

func TestFraming(t *testing.T) {
	declare := func(s *socket) {
		s.ready()
		call[*wire.QueueDeclareOk](s, &wire.QueueDeclare{Queue: s.name("q"), Durable: true})
	}
	get := func(s *socket) (properties, body string) {
		call[*wire.BasicGetOk](s, &wire.BasicGet{Queue: s.name("q"), NoAck: true})
		return s.content()
	}
	framesOf := func(size uint32) func(s *socket) {
		return func(s *socket) {
			s.tuneOk.FrameMax = size
			s.frames.SetFrameMax(int(size))
			declare(s)
			sent := strings.Repeat("0123456789", 20_000)
			s.write(s.message("q", sent))
			s.send("q", sent) // In frames of the usual size.
			for range 2 {
				_, body := get(s)
				equal(s.t, "body intact", body == sent, true)
			}
		}
	}
	socketCases{
		"frames of 8192 bytes": framesOf(8192),
		"frames of 4096 bytes": func(s *socket) {
			differs(s.t, "refuses frames under 8192 bytes")
			framesOf(4096)(s)
		},
		"one byte at a time": func(s *socket) {
			declare(s)
			for _, b := range s.message("q", "slow") {
				s.write([]byte{b})
			}
			_, body := get(s)
			equal(s.t, "body", body, "slow")
		},
		"channels interleave inside a message": func(s *socket) {
			declare(s)
			s.write(method(2, &wire.ChannelOpen{}))
			expect[*wire.ChannelOpenOk](s)
			publish := &wire.BasicPublish{RoutingKey: s.name("q")}
			s.write(method(1, publish), method(2, publish), header(2, 2, noProperties), header(1, 2, noProperties),
				body("a"), frame(wire.FrameBody, 2, "b"), wire.AppendHeartbeat(nil), body("A"))
			_, first := get(s)
			s.write(frame(wire.FrameBody, 2, "B"))
			s.peer().holds("q", "bB")
			equal(s.t, "first", first, "aA")
		},
		"half a message is dropped with its socket": func(s *socket) {
			declare(s)
			whole := s.message("q", "whole")
			s.write(whole, whole[:len(whole)-1])
			observer := s.peer()
			observer.depth("q", 1)
			s.must(s.Close())
			s.send("q", "next")
			observer.holds("q", "whole next")
		},
		"properties keep their bytes": func(s *socket) {
			differs(s.t, "sorts the headers")
			declare(s)
			// An empty content type, and unsorted headers of types s (int16), l (int64) and x (bytes).
			const sent = "\xa0\x00" + "\x00" + "\x00\x00\x00\x18" +
				"\x01zs\xff\xfe" + "\x01al\xff\xff\xff\xff\xff\xff\xff\xfd" + "\x01mx\x00\x00\x00\x01\x80"
			s.write(method(1, &wire.BasicPublish{RoutingKey: s.name("q")}), header(1, 0, sent))
			properties, _ := get(s)
			equal(s.t, "properties", properties, sent)
		},
		"no-wait methods get no answer": func(s *socket) {
			s.ready()
			q, x, y := s.name("q"), s.name("x"), s.name("y")
			for _, m := range []wire.Method{
				&wire.ExchangeDeclare{Exchange: x, Type: "fanout", NoWait: true},
				&wire.ExchangeDeclare{Exchange: y, Type: "fanout", NoWait: true},
				&wire.ExchangeBind{Source: x, Destination: y, NoWait: true},
				&wire.QueueDeclare{Queue: q, Durable: true, NoWait: true},
				&wire.QueueBind{Exchange: y, NoWait: true},
				&wire.QueuePurge{NoWait: true},
				&wire.BasicConsume{ConsumerTag: "gone", NoWait: true},
				&wire.BasicCancel{ConsumerTag: "gone", NoWait: true},
				&wire.BasicConsume{ConsumerTag: "tag", NoWait: true},
				&wire.ConfirmSelect{NoWait: true},
			} {
				s.write(method(1, m))
			}
			call[*wire.QueueDeclareOk](s, &wire.QueueDeclare{Queue: q, Passive: true})
			s.route("x", "a")
			equal(s.t, "consumer", expect[*wire.BasicDeliver](s).ConsumerTag, "tag")
			s.content()
			s.write(method(1, &wire.BasicCancel{ConsumerTag: "tag", NoWait: true}),
				method(1, &wire.ExchangeUnbind{Source: x, Destination: y, NoWait: true}),
				method(1, &wire.ExchangeDelete{Exchange: x, NoWait: true}), method(1, &wire.QueueDelete{NoWait: true}),
				method(1, &wire.QueuePurge{Queue: q, NoWait: true}))
			s.closedWith("channel 404 50/30" + noQueue)
		},
		"pipelined calls are answered in order": func(s *socket) {
			s.ready()
			s.write(method(1, &wire.QueueDeclare{Exclusive: true}), method(1, &wire.BasicQos{}), method(1, &wire.BasicGet{}),
				method(1, &wire.ChannelFlow{Active: true}), method(1, &wire.TxSelect{}),
				method(1, &wire.AccessRequest{}), method(1, &wire.ChannelClose{}))
			expect[*wire.QueueDeclareOk](s)
			expect[*wire.BasicQosOk](s)
			expect[*wire.BasicGetEmpty](s)
			expect[*wire.ChannelFlowOk](s)
			expect[*wire.TxSelectOk](s)
			expect[*wire.AccessRequestOk](s)
			expect[*wire.ChannelCloseOk](s)
		},
		"the server gives consumer tags": func(s *socket) {
			declare(s)
			tag := call[*wire.BasicConsumeOk](s, &wire.BasicConsume{}).ConsumerTag
			equal(s.t, "form of "+tag, serverGivenName.MatchString(tag) && strings.HasPrefix(tag, "amq.ctag-"), true)
		},
		"channels are limited as agreed": func(s *socket) {
			s.tuneOk.ChannelMax = 1
			s.ready()
			s.write(method(2, &wire.ChannelOpen{}))
			s.closedWith("connection 530...")
		},
		"a failed channel ignores all until its close-ok, and can be reopened": func(s *socket) {
			declare(s)
			s.write(method(1, &wire.BasicAck{DeliveryTag: 1}))
			s.closedWith("channel 406 60/80...")
			s.write(s.message("q", "ignored"), method(1, &wire.BasicQos{}), method(1, &wire.ChannelCloseOk{}))
			call[*wire.ChannelOpenOk](s, &wire.ChannelOpen{})
			call[*wire.BasicGetEmpty](s, &wire.BasicGet{Queue: s.name("q")})
		},
		"closes may cross": func(s *socket) {
			s.ready()
			s.write(method(1, &wire.BasicGet{Queue: s.name("q")}))
			s.closedWith("channel 404 60/70" + noQueue)
			call[*wire.ChannelCloseOk](s, &wire.ChannelClose{})
			s.write(method(1, &wire.ChannelCloseOk{}))
			call[*wire.ChannelOpenOk](s, &wire.ChannelOpen{})
		},
		"a reopened channel starts afresh": func(s *socket) {
			declare(s)
			s.send("q", "a")
			for _, redelivered := range []bool{false, true} {
				got := call[*wire.BasicGetOk](s, &wire.BasicGet{Queue: s.name("q")})
				s.content()
				equal(s.t, "get", []any{got.DeliveryTag, got.Redelivered}, []any{uint64(1), redelivered})
				call[*wire.ChannelCloseOk](s, &wire.ChannelClose{})
				s.peer().depth("q", 1)
				call[*wire.ChannelOpenOk](s, &wire.ChannelOpen{})
			}
		},
		"a connection error ends at the close-ok": func(s *socket) {
			s.ready()
			s.write(method(1, &wire.ChannelFlow{}))
			s.closedWith("connection 540 20/20...")
			s.write(method(0, &wire.ConnectionCloseOk{}))
			s.hungUp()
		},
	}.run(t)
}

func TestOldClients(t *testing.T) {
	consume := func(s *socket) {
		call[*wire.BasicConsumeOk](s, &wire.BasicConsume{Queue: s.name("q")})
	}
	receives := func(s *socket, want string) {
		s.t.Helper()
		expect[*wire.BasicDeliver](s)
		_, body := s.content()
		equal(s.t, "body", body, want)
	}
	socketCases{
		"are not sent a cancel": func(s *socket) {
			s.startOk.ClientProperties = nil
			s.ready()
			s.peer().queue("q")
			consume(s)
			call[*wire.QueueDeleteOk](s, &wire.QueueDelete{Queue: s.name("q")})
			call[*wire.QueueDeclareOk](s, &wire.QueueDeclare{Exclusive: true})
		},
		"may recover with no answer": func(s *socket) {
			s.peer().filled("a")
			s.ready()
			consume(s)
			receives(s, "a")
			s.write(method(1, &wire.BasicRecoverAsync{Requeue: true}))
			receives(s, "a")
		},
		"py-amqp can raise a running consumer's prefetch": func(s *socket) {
			differs(s.t, "never changes a running consumer's prefetch")
			observer := s.peer()
			observer.filled("a b c")
			s.startOk.ClientProperties["product"] = "py-amqp"
			s.ready()
			call[*wire.BasicQosOk](s, &wire.BasicQos{PrefetchCount: 1})
			consume(s)
			receives(s, "a")
			s.write(method(1, &wire.BasicQos{PrefetchCount: 2}))
			observer.depth("q", 1)
		},
	}.run(t)
}
