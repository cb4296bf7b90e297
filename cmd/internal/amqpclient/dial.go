package amqpclient

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/amqpwire"
	"warren/cmd/internal/apiclient"
)

const (
	handshakeTimeout = 30 * time.Second
	largestFrame     = 128 << 10
)

// ParseURL reads an amqp:// or amqps:// URL. Its error never repeats the password.
func ParseURL(rawURL string) (amqp.URI, error) {
	uri, err := amqp.ParseURI(rawURL)
	if _, quotesURL := errors.AsType[*url.Error](err); quotesURL {
		err = errors.New("want amqp://USER:PASSWORD@HOST:PORT/VHOST, with special characters percent-encoded")
	}
	if err != nil {
		return uri, fmt.Errorf("bad broker URL: %w", err)
	}
	return uri, nil
}

// Dial connects and logs in. The connection ends when ctx does. An amqps URL may have the
// parameters cacertfile, certfile, keyfile and server_name_indication.
func Dial(ctx context.Context, rawURL string) (*Conn, error) {
	uri, err := ParseURL(rawURL)
	if err != nil {
		return nil, err
	}
	address := net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port))
	socket, err := dialSocket(ctx, address, uri)
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", address, err)
	}
	c := newConn(ctx, socket, address)
	timeout := time.AfterFunc(handshakeTimeout, func() { c.fail(errors.New("no answer to the AMQP handshake")) })
	defer timeout.Stop()
	if err := c.handshake(uri); err != nil {
		c.fail(err)
		return nil, c.Err()
	}
	go c.readLoop()
	return c, nil
}

func dialSocket(ctx context.Context, address string, uri amqp.URI) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: handshakeTimeout}
	if uri.Scheme != "amqps" {
		return dialer.DialContext(ctx, "tcp", address)
	}
	config, err := apiclient.Options{CAFile: uri.CACertFile, CertFile: uri.CertFile, KeyFile: uri.KeyFile}.TLS()
	if err != nil {
		return nil, err
	}
	config.ServerName = uri.ServerName
	return (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, "tcp", address)
}

var clientProperties = amqpwire.Table{
	"product": "warren",
	"capabilities": amqpwire.Table{
		"authentication_failure_close": true,
		"basic.nack":                   true,
		"connection.blocked":           true,
		"consumer_cancel_notify":       true,
		"publisher_confirms":           true,
	},
}

func (c *Conn) handshake(uri amqp.URI) error {
	c.out = append(c.out, amqpwire.ProtocolHeader...)
	if err := c.expect(&amqpwire.ConnectionStart{}); err != nil {
		return fmt.Errorf("no AMQP 0-9-1 greeting: %w", err)
	}
	c.send(0, &amqpwire.ConnectionStartOk{
		ClientProperties: clientProperties,
		Mechanism:        "PLAIN",
		Response:         "\x00" + uri.Username + "\x00" + uri.Password,
		Locale:           "en_US",
	})
	var tune amqpwire.ConnectionTune
	if err := c.expect(&tune); err != nil {
		return err
	}
	if tune.FrameMax > 0 {
		c.frameMax = int(min(tune.FrameMax, largestFrame))
	}
	if tune.ChannelMax > 0 {
		c.channelMax = int(tune.ChannelMax)
	}
	// No heartbeats: TCP keep-alives find a dead broker, and keep a quiet connection open.
	c.send(0, &amqpwire.ConnectionTuneOk{ChannelMax: tune.ChannelMax, FrameMax: uint32(c.frameMax)})
	c.send(0, &amqpwire.ConnectionOpen{VirtualHost: uri.Vhost})
	return c.expect(&amqpwire.ConnectionOpenOk{})
}

// expect writes what is buffered and reads the answer, before readLoop has started.
func (c *Conn) expect(answer amqpwire.Method) error {
	if err := c.Flush(); err != nil {
		return err
	}
	frame, err := c.reader.Next()
	if err != nil {
		return err
	}
	var refusal amqpwire.ConnectionClose
	if amqpwire.DecodeMethod(frame.Payload, &refusal) == nil {
		return c.closedByBroker(refusal.ReplyCode, refusal.ReplyText)
	}
	return amqpwire.DecodeMethod(frame.Payload, answer)
}
