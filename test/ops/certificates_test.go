package ops

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// authority issues certificates as PEM files.
type authority struct {
	t    *testing.T
	dir  string
	root tls.Certificate
}

func newAuthority(t *testing.T) *authority {
	a := &authority{t: t, dir: t.TempDir()}
	a.root = a.issue("ca")
	a.issue("server")
	return a
}

func (a *authority) path(name string) string { return filepath.Join(a.dir, name) }

func (a *authority) serverFlags() []string {
	return []string{"--tls-cert", a.path("server.crt"), "--tls-key", a.path("server.key"), "--tls-client-ca", a.path("ca.crt")}
}

// issue writes NAME.crt and NAME.key. The first certificate signs itself and all later ones.
func (a *authority) issue(name string) tls.Certificate {
	public, key, err := ed25519.GenerateKey(nil)
	must(a.t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		BasicConstraintsValid: true, IsCA: a.root.Leaf == nil,
	}
	parent, signer := a.root.Leaf, a.root.PrivateKey
	if template.IsCA {
		parent, signer = template, key
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, parent, public, signer)
	must(a.t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(a.t, err)
	certFile, keyFile := a.path(name+".crt"), a.path(name+".key")
	must(a.t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600))
	must(a.t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	issued, err := tls.LoadX509KeyPair(certFile, keyFile)
	must(a.t, err)
	return issued
}

// client trusts the authority, and presents a certificate if given one, whoever signed it.
func (a *authority) client(presented ...tls.Certificate) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	config.RootCAs.AddCert(a.root.Leaf)
	if len(presented) > 0 {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &presented[0], nil }
	}
	return config
}
