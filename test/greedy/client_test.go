//go:build linux

package greedy_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	wire "warren/amqpwire"
	"warren/test/harness"
)

const (
	frameMax      = 131072
	retryInterval = 100 * time.Millisecond
)

// client is one spell of a vice. Being refused or cut off is no fault, and only ends the spell.
type client struct {
	dice
	t     *testing.T
	ctx   context.Context
	end   func()
	node  *harness.Node
	vhost string

	listeners *sync.WaitGroup
}

func indulge(ctx context.Context, t *testing.T, v vice, node *harness.Node, d dice) {
	c := &client{dice: d, t: t, node: node, vhost: pick(d, vhosts...), listeners: new(sync.WaitGroup)}
	c.ctx, c.end = context.WithTimeout(ctx, time.Second+c.upTo(6*time.Second))
	v.act(c)
	<-c.ctx.Done()
	c.end()
	c.listeners.Wait()
	pause(ctx, retryInterval)
}

func (c *client) goesOn() bool { return c.ctx.Err() == nil }

// refused fails the test if either side has broken the protocol, since the vice then tests nothing.
func (c *client) refused(code wire.Code, text string) {
	if slices.Contains([]wire.Code{wire.FrameError, wire.SyntaxError, wire.CommandInvalid, wire.ChannelError, wire.InternalError}, code) {
		c.t.Errorf("a client was closed with %s", text)
	}
	time.AfterFunc(time.Second, c.end) // It holds on to what it has for a while.
}

// socket is a connection that lasts as long as its client, and waits for no answer.
type socket struct {
	conn    net.Conn // Nil if the node is down.
	client  *client
	pending []byte
}

var handshake = slices.Concat([]byte(wire.ProtocolHeader),
	wire.AppendMethodFrame(nil, 0, &wire.ConnectionStartOk{Mechanism: "PLAIN", Response: "\x00guest\x00guest"}),
	wire.AppendMethodFrame(nil, 0, &wire.ConnectionTuneOk{FrameMax: frameMax, ChannelMax: 2047}))

// connect returns a socket with channel 1 open.
func (c *client) connect() *socket {
	s := &socket{client: c, pending: slices.Clone(handshake)}
	if conn, err := new(net.Dialer).DialContext(c.ctx, "tcp", c.node.AMQPAddr); err == nil {
		s.conn = conn
		context.AfterFunc(c.ctx, func() { _ = conn.Close() })
	} else {
		c.end()
	}
	s.send(0, &wire.ConnectionOpen{VirtualHost: c.vhost})
	s.send(1, &wire.ChannelOpen{})
	return s
}

func (s *socket) send(channel uint16, methods ...wire.Method) {
	for _, m := range methods {
		s.pending = wire.AppendMethodFrame(s.pending, channel, m)
	}
	if len(s.pending) > 64<<10 {
		s.flush()
	}
}

func (s *socket) flush() {
	s.write(s.pending)
	s.pending = s.pending[:0]
}

func (s *socket) write(frames []byte) {
	if s.conn == nil {
		return
	}
	if _, err := s.conn.Write(frames); err != nil {
		s.client.end()
	}
}

// listen reads in the background, and answers each delivery as reply says, if that is given.
func (s *socket) listen(reply func(tag uint64) wire.Method) {
	if s.conn == nil {
		return
	}
	s.client.listeners.Go(func() {
		for frames := wire.NewReader(s.conn, frameMax); ; {
			frame, err := frames.Next()
			if err != nil {
				s.client.end()
				return
			}
			if frame.Type != wire.FrameMethod {
				continue
			}
			switch m, _ := wire.ParseMethod(frame.Payload); m := m.(type) {
			case *wire.ChannelClose:
				s.client.refused(m.ReplyCode, m.ReplyText)
			case *wire.ConnectionClose:
				s.client.refused(m.ReplyCode, m.ReplyText)
			case *wire.BasicDeliver:
				if reply != nil {
					s.write(wire.AppendMethodFrame(nil, frame.Channel, reply(m.DeliveryTag)))
				}
			}
		}
	})
}

// request makes a call to the HTTP API, and sometimes leaves the answer unread.
func (c *client) request(method, path, body string) {
	request, _ := http.NewRequestWithContext(c.ctx, method, c.node.HTTPURL()+path, strings.NewReader(body)) // Its parts are fixed.
	request.SetBasicAuth("guest", "guest")
	request.Header.Set("Content-Type", "application/json")
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		c.end()
		return
	}
	defer answer.Body.Close()
	if c.oneIn(10) {
		<-c.ctx.Done()
	}
	_, _ = io.Copy(io.Discard, answer.Body)
}
