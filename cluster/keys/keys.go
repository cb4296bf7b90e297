// Package keys derives the gossip keys and the mutual TLS identity from the
// cluster secret.
//
// A node speaks with the keys of one secret and accepts those of several, so
// that the secret can be replaced by rolling restarts.
package keys

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

// MinSecretLength is the fewest characters that a secret may have.
const MinSecretLength = 16

var errStranger = errors.New("the peer has a different cluster secret")

// Ring holds the keys that a node uses and accepts.
type Ring struct {
	// Gossip has one AES-256 key per secret. The first one encrypts.
	Gossip [][]byte

	own      tls.Certificate
	accepted []ed25519.PublicKey
}

// Derive returns the keys of a node that uses secret and also accepts others.
func Derive(secret string, others []string) (*Ring, error) {
	ring := &Ring{}
	for i, s := range append([]string{secret}, others...) {
		if utf8.RuneCountInString(s) < MinSecretLength {
			return nil, fmt.Errorf("a cluster secret must have at least %d characters", MinSecretLength)
		}
		material, err := hkdf.Key(sha256.New, []byte(s), nil, "warren cluster keys 1", 32+ed25519.SeedSize)
		if err != nil {
			return nil, err
		}
		key := ed25519.NewKeyFromSeed(material[32:])
		ring.Gossip = append(ring.Gossip, material[:32])
		ring.accepted = append(ring.accepted, key.Public().(ed25519.PublicKey))
		if i == 0 {
			if ring.own, err = selfSign(key); err != nil {
				return nil, err
			}
		}
	}
	return ring, nil
}

func selfSign(key ed25519.PrivateKey) (tls.Certificate, error) {
	template := &x509.Certificate{}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

// TLS returns the configuration for either end of a connection between nodes.
//
// Each end pins the other's public key, of which the handshake proves
// possession. Names and dates play no part, so a wrong clock splits no cluster.
func (r *Ring) TLS() *tls.Config {
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{r.own},
		ClientAuth:                  tls.RequireAnyClientCert,
		InsecureSkipVerify:          true, // VerifyConnection takes the place of a chain.
		VerifyConnection:            r.verify,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}
}

func (r *Ring) verify(state tls.ConnectionState) error {
	presented := state.PeerCertificates[0].PublicKey
	if !slices.ContainsFunc(r.accepted, func(key ed25519.PublicKey) bool { return key.Equal(presented) }) {
		return errStranger
	}
	return nil
}
