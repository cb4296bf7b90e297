package amqp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"time"

	"warren/amqpwire"
	"warren/fsm/command"
	"warren/node/version"
	"warren/proto/commandpb"
)

const (
	handshakeTimeout = 10 * time.Second
	// handshakeFrameSize bounds what a client can make the node allocate before it has logged in.
	handshakeFrameSize = 16 << 10

	maxChannels      = 2047
	maxFrameSize     = 131072
	heartbeatSeconds = 60
)

var capabilities = amqpwire.Table{
	"publisher_confirms":           true,
	"exchange_exchange_bindings":   true,
	"basic.nack":                   true,
	"consumer_cancel_notify":       true,
	"connection.blocked":           true,
	"consumer_priorities":          true,
	"authentication_failure_close": true,
	"per_consumer_qos":             true,
	"direct_reply_to":              true,
}

// admit reads the protocol header and waits for the replica to be current, so that a login sees
// the latest users. A node that is not ready hangs up here, since many clients take any later
// refusal for a wrong password and try no other node.
func (c *connection) admit(deadline time.Time) error {
	if err := c.readUntil(deadline); err != nil {
		return err
	}
	var header [len(amqpwire.ProtocolHeader)]byte
	if _, err := io.ReadFull(c.socket, header[:]); err != nil {
		return err
	}
	if !isSupportedHeader(string(header[:])) {
		_, err := io.WriteString(c.socket, amqpwire.ProtocolHeader)
		return errors.Join(fmt.Errorf("not an AMQP 0-9-1 client: it began with %q", header), err)
	}
	c.server.Replica.AwaitStart(c.ctx) // Scripts connect as soon as the port is open.
	session, err := c.server.Replica.Session()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithDeadline(c.ctx, deadline)
	defer cancel()
	if err := c.server.Replica.Sync(ctx); err != nil {
		return err
	}
	c.server.Replica.AwaitDepartures(ctx)
	c.session, c.source = session, session.NewSource()
	return nil
}

// isSupportedHeader also takes the header of 0-9, as RabbitMQ does: older py-amqp sends it.
func isSupportedHeader(header string) bool {
	return header == amqpwire.ProtocolHeader || header == "AMQP\x01\x01\x00\x09"
}

func (c *connection) handshake(deadline time.Time) error {
	c.writer.send(0, &amqpwire.ConnectionStart{
		VersionMinor: 9,
		ServerProperties: amqpwire.Table{
			"product":        "Warren",
			"version":        version.RabbitMQ,
			"warren_version": version.Version,
			"platform":       runtime.Version(),
			"cluster_name":   c.server.Replica.Access().ClusterName(),
			"capabilities":   capabilities,
		},
		Mechanisms: strings.Join(c.mechanisms(), " "),
		Locales:    "en_US",
	})
	var start amqpwire.ConnectionStartOk
	if err := c.expect(&start); err != nil {
		return err
	}
	offered, _ := start.ClientProperties["capabilities"].(amqpwire.Table)
	for name := range capabilities { // Only these are kept, since the client's table may be large.
		if offered[name] == true {
			c.client.capabilities = append(c.client.capabilities, name)
		}
	}
	if err := c.login(deadline, start.Mechanism, start.Response); err != nil {
		return err
	}

	c.writer.send(0, &amqpwire.ConnectionTune{ChannelMax: maxChannels, FrameMax: maxFrameSize, Heartbeat: heartbeatSeconds})
	var tune amqpwire.ConnectionTuneOk
	if err := c.expect(&tune); err != nil {
		return err
	}
	if err := c.tune(&tune); err != nil {
		return closeError{err, tune.ID()}
	}

	var open amqpwire.ConnectionOpen
	if err := c.expect(&open); err != nil {
		return err
	}
	if err := c.enter(open.VirtualHost); err != nil {
		return closeError{err, open.ID()}
	}
	return c.open(&start, &tune)
}

// expect reads the next method of the handshake into m.
func (c *connection) expect(m amqpwire.Method) error {
	frame, err := c.readFrame()
	for err == nil && frame.Type == amqpwire.FrameHeartbeat {
		frame, err = c.readFrame()
	}
	if err != nil {
		return err
	}
	if frame.Type != amqpwire.FrameMethod || frame.Channel != 0 {
		return amqpwire.Errorf(amqpwire.ChannelError, "expected '%v'", m.ID())
	}
	switch id, err := amqpwire.PeekMethod(frame.Payload); {
	case err != nil:
		return err
	case id == amqpwire.ConnectionCloseID:
		return errClosedByClient
	case id != m.ID():
		return closeError{amqpwire.Errorf(amqpwire.CommandInvalid, "expected '%v'", m.ID()), id}
	}
	return amqpwire.DecodeMethod(frame.Payload, m)
}

// tune takes a zero, which asks for no limit, as the server's own.
func (c *connection) tune(m *amqpwire.ConnectionTuneOk) *amqpwire.Error {
	m.ChannelMax, m.FrameMax = cmp.Or(m.ChannelMax, maxChannels), cmp.Or(m.FrameMax, maxFrameSize)
	const tooHigh = "negotiated %s = %d is higher than the maximum allowed value (%d)"
	switch {
	case m.FrameMax < amqpwire.FrameMinSize:
		return amqpwire.Errorf(amqpwire.NotAllowed,
			"negotiated frame_max = %d is lower than the minimum allowed value (%d)", m.FrameMax, amqpwire.FrameMinSize)
	case m.FrameMax > maxFrameSize:
		return amqpwire.Errorf(amqpwire.NotAllowed, tooHigh, "frame_max", m.FrameMax, maxFrameSize)
	case m.ChannelMax > maxChannels:
		return amqpwire.Errorf(amqpwire.NotAllowed, tooHigh, "channel_max", m.ChannelMax, maxChannels)
	}
	c.client.channelMax, c.client.heartbeat = m.ChannelMax, time.Duration(m.Heartbeat)*time.Second
	c.inlet.frameMax = int(m.FrameMax)
	c.writer.tune(int(m.FrameMax), c.client.heartbeat)
	return nil
}

func (c *connection) enter(vhost string) *amqpwire.Error {
	switch state := c.server.Replica.Access(); {
	case !state.HasVHost(vhost):
		return amqpwire.Errorf(amqpwire.NotAllowed, "vhost %s not found", vhost)
	case !state.MayEnter(c.client.user, vhost):
		return amqpwire.Errorf(amqpwire.NotAllowed, "access to vhost '%s' refused for user '%s'", vhost, c.client.user)
	}
	c.client.vhost = vhost
	return c.server.door.admit(c)
}

// open enters the connection in the state machine, which checks its limits and answers the client.
func (c *connection) open(start *amqpwire.ConnectionStartOk, tune *amqpwire.ConnectionTuneOk) (err error) {
	c.root = c.newChannel(0)
	c.commands, err = command.AppendProto(c.commands, command.OpenConnection, c.root.handle, &commandpb.Connection{
		Vhost:            c.client.vhost,
		User:             c.client.user,
		PeerAddr:         c.socket.RemoteAddr().String(),
		LocalAddr:        c.socket.LocalAddr().String(),
		Mechanism:        start.Mechanism,
		Tls:              c.tlsState() != nil,
		HeartbeatSeconds: uint32(tune.Heartbeat),
		FrameMax:         tune.FrameMax,
		ChannelMax:       uint32(tune.ChannelMax),
		ClientProperties: amqpwire.AppendTable(nil, start.ClientProperties),
		// py-amqp assumes of any product but RabbitMQ that basic.qos reaches running consumers.
		LiveQos: start.ClientProperties["product"] == "py-amqp",
	})
	return err
}
