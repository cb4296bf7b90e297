package amqp

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"warren/amqpwire"
	"warren/node/auth"
)

// tlsState is nil on a plain connection.
func (c *connection) tlsState() *tls.ConnectionState {
	if socket, ok := c.socket.(*tls.Conn); ok {
		return new(socket.ConnectionState())
	}
	return nil
}

func (c *connection) mechanisms() []string {
	if state := c.tlsState(); state != nil && len(state.VerifiedChains) > 0 {
		return []string{"PLAIN", "AMQPLAIN", "EXTERNAL"}
	}
	return []string{"PLAIN", "AMQPLAIN"}
}

func (c *connection) login(deadline time.Time, mechanism, response string) error {
	if !slices.Contains(c.mechanisms(), mechanism) {
		return closeError{
			amqpwire.Errorf(amqpwire.CommandInvalid, "unknown authentication mechanism '%s'", mechanism),
			amqpwire.ConnectionStartOkID,
		}
	}
	ctx, cancel := context.WithDeadline(c.ctx, deadline)
	defer cancel()
	err := c.authenticate(ctx, mechanism, response)
	if err == nil || ctx.Err() != nil {
		return err
	}
	if errors.Is(err, auth.ErrBusy) {
		return err // Hanging up lets the client try again.
	}
	c.server.Auth.LogRefusal(c.socket.RemoteAddr().String(), c.client.user, err)
	if !c.client.can("authentication_failure_close") {
		return err
	}
	detail := err.Error()
	if errors.Is(err, auth.ErrRefused) {
		detail = "For details see the broker logfile."
	}
	return amqpwire.Errorf(amqpwire.AccessRefused, "Login was refused using authentication mechanism %s. %s", mechanism, detail)
}

func (c *connection) authenticate(ctx context.Context, mechanism, response string) error {
	peer, _ := c.socket.RemoteAddr().(*net.TCPAddr)
	loopback := peer != nil && peer.IP.IsLoopback()
	var password string
	switch mechanism {
	case "EXTERNAL":
		c.client.user = c.tlsState().PeerCertificates[0].Subject.CommonName
		return c.server.Auth.External(c.client.user, loopback)
	case "PLAIN":
		fields := strings.SplitN(response, "\x00", 3) // The first is an identity to act as, which RabbitMQ ignores.
		if len(fields) != 3 {
			return errMalformedResponse
		}
		c.client.user, password = fields[1], fields[2]
	case "AMQPLAIN":
		fields, err := amqpwire.RawTable(response).Decode()
		if err != nil {
			return errMalformedResponse
		}
		c.client.user, _ = fields["LOGIN"].(string)
		password, _ = fields["PASSWORD"].(string)
	}
	return c.server.Auth.Password(ctx, c.client.user, password, loopback)
}

var errMalformedResponse = errors.New("the response is malformed")
