package amqp_test

import (
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	wire "warren/amqpwire"
)

func TestHandshake(t *testing.T) {
	const loginRefused = "connection 403 0/0 ACCESS_REFUSED - Login was refused using authentication mechanism PLAIN. " +
		"For details see the broker logfile."
	wrongHeader := func(header string) func(s *socket) {
		return func(s *socket) {
			s.write([]byte(header))
			answer := make([]byte, len(wire.ProtocolHeader))
			_, err := io.ReadFull(s, answer)
			s.must(err)
			equal(s.t, "answer", string(answer), wire.ProtocolHeader)
			s.hungUp()
		}
	}
	refusedLogin := func(response string) func(s *socket) {
		return func(s *socket) {
			s.startOk.Response = response
			s.logIn()
			s.closedWith(loginRefused)
		}
	}
	refusedTune := func(tuneOk wire.ConnectionTuneOk, field string) func(s *socket) {
		return func(s *socket) {
			differs(s.t, "hangs up without saying why")
			s.tuneOk = tuneOk
			s.tune()
			s.closedWith("connection 530 10/31 NOT_ALLOWED - negotiated " + field + "...")
		}
	}
	socketCases{
		"offers what clients look for": func(s *socket) {
			start := s.greet()
			equal(s.t, "protocol", []any{start.VersionMajor, start.VersionMinor, start.Locales}, []any{uint8(0), uint8(9), "en_US"})
			for _, mechanism := range []string{"PLAIN", "AMQPLAIN"} {
				equal(s.t, mechanism, slices.Contains(strings.Fields(start.Mechanisms), mechanism), true)
			}
			for _, name := range []string{"product", "version", "platform", "cluster_name"} {
				value, _ := start.ServerProperties[name].(string)
				equal(s.t, "has a "+name, value != "", true)
			}
			equal(s.t, "capabilities", start.ServerProperties["capabilities"], any(wire.Table{
				"publisher_confirms": true, "exchange_exchange_bindings": true, "basic.nack": true,
				"consumer_cancel_notify": true, "connection.blocked": true, "consumer_priorities": true,
				"authentication_failure_close": true, "per_consumer_qos": true, "direct_reply_to": true,
			}))
			s.write(method(0, &s.startOk))
			equal(s.t, "tune", *expect[*wire.ConnectionTune](s), wire.ConnectionTune{ChannelMax: 2047, FrameMax: frameMax, Heartbeat: 60})
		},
		"names Warren, and the RabbitMQ level": func(s *socket) {
			differs(s.t, "names itself")
			properties := s.greet().ServerProperties
			equal(s.t, "identity", []any{properties["product"], properties["version"]}, []any{"Warren", "4.2.0"})
		},
		"takes AMQPLAIN": func(s *socket) {
			login := strings.Split(s.startOk.Response, "\x00")
			s.startOk.Mechanism = "AMQPLAIN"
			s.startOk.Response = string(wire.AppendTable(nil, wire.Table{"LOGIN": login[1], "PASSWORD": login[2]}))
			s.ready()
		},
		"takes everything in one write": func(s *socket) {
			s.write([]byte(wire.ProtocolHeader), method(0, &s.startOk), method(0, &s.tuneOk), method(0, &s.open), method(1, &wire.ChannelOpen{}))
			expect[*wire.ConnectionStart](s)
			expect[*wire.ConnectionTune](s)
			expect[*wire.ConnectionOpenOk](s)
			expect[*wire.ChannelOpenOk](s)
		},
		"answers HTTP with its protocol": func(s *socket) {
			differs(s.t, "answers with AMQP 1.0")
			wrongHeader("GET / HTTP/1.1\r\n\r\n")(s)
		},
		"answers a future one with its own": wrongHeader("AMQP\x00\x00\x09\x02"),
		"refuses a wrong password":          refusedLogin("\x00guest\x00wrong"),
		"refuses an unknown user":           refusedLogin("\x00nobody\x00guest"),
		"hangs up on an old client's wrong password": func(s *socket) {
			s.startOk.ClientProperties, s.startOk.Response = nil, "\x00guest\x00wrong"
			s.logIn()
			s.hungUp()
		},
		"refuses an unknown virtual host": func(s *socket) {
			s.open.VirtualHost = "nowhere"
			s.tune()
			s.closedWith("connection 530 10/40 NOT_ALLOWED - vhost nowhere not found")
		},
		"refuses tiny frames":   refusedTune(wire.ConnectionTuneOk{ChannelMax: 1, FrameMax: 1024}, "frame_max"),
		"refuses larger frames": refusedTune(wire.ConnectionTuneOk{ChannelMax: 1, FrameMax: frameMax + 1}, "frame_max"),
		"refuses more channels": refusedTune(wire.ConnectionTuneOk{ChannelMax: 2048, FrameMax: frameMax}, "channel_max"),
		"ends with a close from the client": func(s *socket) {
			s.ready()
			s.write(method(0, &wire.ConnectionClose{ReplyCode: 200, ReplyText: "OK"}))
			expect[*wire.ConnectionCloseOk](s)
		},
	}.run(t)
}

func TestHeartbeats(t *testing.T) {
	socketCases{
		"keep an idle connection open": func(s *socket) {
			s.tuneOk.Heartbeat = 2
			s.ready()
			for start := time.Now(); time.Since(start) < 7*time.Second; {
				s.read(wire.FrameHeartbeat)
				s.write(wire.AppendHeartbeat(nil))
			}
			call[*wire.BasicQosOk](s, &wire.BasicQos{})
		},
		"when missed end the connection and free its messages": func(s *socket) {
			observer := s.peer()
			observer.filled("a")
			s.tuneOk.Heartbeat = 1
			s.ready()
			start := time.Now()
			call[*wire.BasicGetOk](s, &wire.BasicGet{Queue: s.name("q")})
			s.content()
			s.hungUp()
			notBefore(s.t, start, 1000)
			observer.holds("q", "a*")
		},
	}.run(t)
}
