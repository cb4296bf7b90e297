package keys

import (
	"bytes"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"testing"
)

// ring takes one letter per secret, the node's own first.
func ring(t *testing.T, letters string) *Ring {
	var secrets []string
	for _, letter := range letters {
		secrets = append(secrets, strings.Repeat(string(letter), MinSecretLength))
	}
	r, err := Derive(secrets[0], secrets[1:])
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func handshake(t *testing.T, client, server *tls.Config) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	served := make(chan error)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			defer conn.Close()
			err = tls.Server(conn, server).Handshake()
		}
		served <- err
	}()
	conn, err := tls.Dial("tcp", listener.Addr().String(), client)
	if err == nil {
		defer conn.Close()
	}
	return errors.Join(err, <-served)
}

func TestEachEndMustAcceptTheOthersSecret(t *testing.T) {
	for _, c := range []struct {
		client, server string
		want           error
	}{
		{"a", "a", nil},
		{"ab", "a", nil},
		{"ba", "ab", nil},
		{"a", "b", errStranger},
		{"ba", "a", errStranger},
		{"a", "ba", errStranger},
	} {
		if err := handshake(t, ring(t, c.client).TLS(), ring(t, c.server).TLS()); !errors.Is(err, c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestClientNeedsACertificate(t *testing.T) {
	client := ring(t, "a").TLS()
	client.Certificates = nil
	if handshake(t, client, ring(t, "a").TLS()) == nil {
		t.Error("the server took a client that has no key")
	}
}

func TestGossipKeysFollowTheSecrets(t *testing.T) {
	ab, ba := ring(t, "ab").Gossip, ring(t, "ba").Gossip
	if len(ab[0]) != 32 || !bytes.Equal(ab[0], ba[1]) || bytes.Equal(ab[0], ab[1]) {
		t.Errorf("got %x and %x", ab, ba)
	}
}

func TestShortSecretIsRefusedWithoutBeingShown(t *testing.T) {
	short := strings.Repeat("é", MinSecretLength-1)
	if _, err := Derive(short, nil); err == nil || strings.Contains(err.Error(), short) {
		t.Errorf("got %v", err)
	}
}
