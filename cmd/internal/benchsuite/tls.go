package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"time"
)

// overTLS places clients on a new TLS port of the leader.
func overTLS(ctx context.Context, t *trial) ([]string, error) {
	if t.processes == nil {
		return nil, errNeedsScript
	}
	dir, err := os.MkdirTemp("", "warren-bench-")
	if err != nil {
		return nil, err
	}
	t.cleanups = append(t.cleanups, func() error { return os.RemoveAll(dir) })
	certFile, keyFile := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	if err := writeCertificate(certFile, keyFile); err != nil {
		return nil, err
	}
	u, err := url.Parse(t.urls[t.leaderNode])
	if err != nil {
		return nil, err
	}
	u.Scheme, u.RawQuery = "amqps", url.Values{"cacertfile": {certFile}}.Encode()
	u.Host, err = t.listenTLS(ctx, t.leaderNode, certFile, keyFile)
	return []string{u.String()}, err
}

// writeCertificate makes a self-signed certificate for loopback.
func writeCertificate(certFile, keyFile string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "warren-bench"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now(),
		NotAfter:    time.Now().Add(24 * time.Hour),
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	return errors.Join(certErr, keyErr,
		os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600),
		os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
}
