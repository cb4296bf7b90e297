package amqp_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/amqpwire"
	"warren/test/harness"
)

// scene keeps one test's queues and exchanges apart from every other's. Tests use short
// names such as "q", and the scene adds and removes a unique prefix.
type scene struct {
	t         *testing.T
	prefix    string
	names     map[string]bool
	node      int
	publisher *client
}

// scenes spreads the tests' first connections over the nodes.
var scenes atomic.Int64

func newScene(t *testing.T) *scene {
	t.Parallel()
	s := &scene{t: t, prefix: "t" + rand.Text()[:8] + "-", names: map[string]bool{}, node: int(scenes.Add(1))}
	if onRabbitMQ {
		t.Cleanup(s.deleteAll)
	}
	return s
}

// name returns the broker's name for a test's short one.
func (s *scene) name(short string) string {
	if queue, ok := strings.CutPrefix(short, "amq.parked."); ok {
		return "amq.parked." + s.name(queue)
	}
	if short == "" || strings.HasPrefix(short, "amq.") {
		return short
	}
	s.names[s.prefix+short] = true
	return s.prefix + short
}

// short removes the prefix from every name in a text.
func (s *scene) short(text string) string { return strings.ReplaceAll(text, s.prefix, "") }

// nextURL takes the nodes in turn.
func (s *scene) nextURL() string {
	s.node++
	return brokerURLs[s.node%len(brokerURLs)]
}

func (s *scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *scene) deleteAll() {
	conn, err := amqp.Dial(s.nextURL())
	s.must(err)
	defer conn.Close()
	for name := range s.names {
		ch, err := conn.Channel()
		s.must(err)
		// An exclusive queue may still be locked, and is about to go by itself.
		_ = ch.ExchangeDelete(name, false, false)
		_, _ = ch.QueueDelete(name, false, false, false)
	}
}

// client is a channel. Its methods do not return the broker's refusals: a test claims one
// with closedWith, and any that is left unclaimed fails the test.
type client struct {
	*scene
	*amqp.Channel
	conn   *amqp.Connection
	socket net.Conn
	closes chan string
	err    error
}

// connect starts a parallel test with one client.
func connect(t *testing.T) *client { return newScene(t).peer() }

// peer opens another connection, to the next node.
func (s *scene) peer() *client {
	s.t.Helper()
	return s.dial(s.nextURL())
}

func (s *scene) dial(url string) *client {
	s.t.Helper()
	closes := make(chan string, 16)
	var socket net.Conn
	conn, err := amqp.DialConfig(url, amqp.Config{Dial: func(network, addr string) (_ net.Conn, err error) {
		socket, err = amqp.DefaultDial(harness.Patience)(network, addr)
		return tap(socket, closes), err
	}})
	s.must(err)
	s.t.Cleanup(func() {
		_ = conn.Close() // The test or the broker may have closed it.
		for len(closes) > 0 {
			s.t.Errorf("the broker closed the %s", s.short(<-closes))
		}
	})
	return (&client{scene: s, conn: conn, socket: socket, closes: closes}).sibling()
}

// sibling opens another channel on the same connection.
func (c *client) sibling() *client {
	c.t.Helper()
	ch, err := c.conn.Channel()
	c.must(err)
	other := &client{scene: c.scene, Channel: ch, conn: c.conn, socket: c.socket, closes: c.closes}
	c.t.Cleanup(func() {
		if other.err != nil {
			c.t.Errorf("a call failed: %v", other.err)
		}
	})
	return other
}

// note keeps the first error for closedWith to claim.
func (c *client) note(err error) {
	if c.err == nil {
		c.err = err
	}
}

// closedWith expects the broker to close the channel or connection, as describeClose puts it.
// A want that ends in "..." need only start the description.
func (c *client) closedWith(want string) {
	c.t.Helper()
	matches(c.t, c.closed(), want)
}

// closed waits for the broker's close, and claims it.
func (c *client) closed() string {
	c.t.Helper()
	c.err = nil
	return c.short(await(c.t, "a close", c.closes))
}

// crash drops the connection with no goodbye.
func (c *client) crash() { c.must(c.socket.Close()) }

func matches(t *testing.T, got, want string) {
	t.Helper()
	if start, open := strings.CutSuffix(want, "..."); got != want && (!open || !strings.HasPrefix(got, start)) {
		t.Fatalf("\n got %s\nwant %s", got, want)
	}
}

// tappedConn copies what it reads to a pipe.
type tappedConn struct {
	net.Conn
	copies *io.PipeWriter
}

func (c tappedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	_, _ = c.copies.Write(p[:n]) // Fails only once the tap has stopped.
	if err != nil {
		c.copies.Close()
	}
	return n, err
}

// tap reports each close that the broker sends, since amqp091-go hides the method that
// caused it.
func tap(socket net.Conn, closes chan<- string) net.Conn {
	copied, copies := io.Pipe()
	go func() {
		defer copied.Close()
		frames := amqpwire.NewReader(copied, frameMax)
		for frame, err := frames.Next(); err == nil; frame, err = frames.Next() {
			if frame.Type != amqpwire.FrameMethod {
				continue
			}
			method, _ := amqpwire.ParseMethod(frame.Payload) // amqp091-go reports a bad one.
			if description, ok := describeClose(method); ok {
				closes <- description
			}
		}
	}()
	return tappedConn{socket, copies}
}

// describeClose gives a close as "channel 404 50/10 NOT_FOUND - ...".
func describeClose(method amqpwire.Method) (string, bool) {
	const format = "%s %d %d/%d %s"
	switch m := method.(type) {
	case *amqpwire.ChannelClose:
		return fmt.Sprintf(format, "channel", m.ReplyCode, m.ClassID, m.MethodID, m.ReplyText), true
	case *amqpwire.ConnectionClose:
		return fmt.Sprintf(format, "connection", m.ReplyCode, m.ClassID, m.MethodID, m.ReplyText), true
	}
	return "", false
}
