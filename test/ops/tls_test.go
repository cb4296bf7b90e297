package ops

import (
	"crypto/tls"
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
)

type secureNode struct {
	*harness.Node
	*authority
	amqps, https string
}

func startSecure(t *testing.T, args ...string) secureNode {
	n := secureNode{authority: newAuthority(t), amqps: harness.FreeAddr(t), https: harness.FreeAddr(t)}
	args = slices.Concat(args, n.serverFlags(), []string{"--amqps-addr", n.amqps, "--https-addr", n.https})
	n.Node = harness.Start(t, harness.Config{Args: args}).Nodes[0]
	return n
}

func (n secureNode) byPassword(config *tls.Config) error {
	return closing(amqp.DialTLS("amqps://guest:guest@"+n.amqps, config))
}

func (n secureNode) byCertificate(config *tls.Config) error {
	return closing(amqp.DialTLS_ExternalAuth("amqps://"+n.amqps, config))
}

func closing(conn *amqp.Connection, err error) error {
	if err != nil {
		return err
	}
	return conn.Close()
}

func refused(t *testing.T, what string, err error) {
	t.Helper()
	if err == nil {
		t.Errorf("%s was let in", what)
	}
}

func TestTLSWithOptionalClientCertificates(t *testing.T) {
	t.Parallel()
	n := startSecure(t)
	sh := shell{t: t}.with("WARREN_URL=https://" + n.https)
	sh.fails("--ca-file", "status")
	sh = sh.with("WARREN_CA_FILE=" + n.path("ca.crt"))
	sh.ok("users", "add", "robot", "--no-password", "--grant", "/")
	must(t, n.byPassword(n.client()))

	conn, err := amqp.DialTLS_ExternalAuth("amqps://"+n.amqps, n.client(n.issue("robot")))
	must(t, err)
	defer conn.Close()
	hasRow(t, sh.ok("connections", "--columns", "user,ssl,auth_mechanism"), "robot true EXTERNAL")

	refused(t, "EXTERNAL with no certificate", n.byCertificate(n.client()))
	refused(t, "a certificate that names no user", n.byCertificate(n.client(n.issue("nobody"))))
	refused(t, "another authority's certificate", n.byCertificate(n.client(newAuthority(t).issue("robot"))))
	refused(t, "an empty password", closing(amqp.DialTLS("amqps://robot:@"+n.amqps, n.client())))
	refused(t, "plain AMQP on the TLS port", closing(amqp.Dial("amqp://"+n.amqps)))
}

func TestTLSWithRequiredClientCertificates(t *testing.T) {
	t.Parallel()
	n := startSecure(t, "--tls-require-client-cert")
	refused(t, "a client with no certificate", n.byPassword(n.client()))
	must(t, n.byPassword(n.client(n.issue("app"))))

	sh := shell{t: t}.with("WARREN_URL=https://"+n.https, "WARREN_CA_FILE="+n.path("ca.crt"))
	sh.fails("no answer", "ready")
	sh.ok("status", "--cert-file", n.path("app.crt"), "--key-file", n.path("app.key"))
}

func TestARenewedCertificateNeedsNoRestart(t *testing.T) {
	t.Parallel()
	n := startSecure(t)
	conn, err := amqp.DialTLS("amqps://guest:guest@"+n.amqps, n.client())
	must(t, err)
	defer conn.Close()

	must(t, os.WriteFile(n.path("server.key"), []byte("halfway through a renewal"), 0o600))
	harness.Eventually(t, "the node to notice", func() error {
		must(t, n.byPassword(n.client()))
		if !strings.Contains(n.Output(), "keeping the old TLS certificate") {
			return errors.New("it has logged nothing")
		}
		return nil
	})

	renewed := n.issue("server")
	strict := n.client()
	strict.VerifyConnection = func(state tls.ConnectionState) error {
		if !state.PeerCertificates[0].Equal(renewed.Leaf) {
			return errors.New("the old certificate")
		}
		return nil
	}
	harness.Eventually(t, "the new certificate", func() error { return n.byPassword(strict) })
	must(t, expect(fetch(&http.Client{Transport: &http.Transport{TLSClientConfig: strict}}, "https://"+n.https+"/readyz")))
	_, err = conn.Channel()
	must(t, err)
}
