package listen

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"
)

// reloadInterval is how stale the files may be when a client connects.
const reloadInterval = time.Second

// TLSFiles name PEM files.
type TLSFiles struct {
	Cert, Key string
	ClientCA  string // Clients may present a certificate that it has signed.

	RequireClientCert bool
}

// TLSConfig returns a configuration that follows the files, so that a renewed certificate needs no
// restart. While they cannot be loaded, as halfway through a renewal, the last good ones serve.
func TLSConfig(files TLSFiles, logger *slog.Logger) (*tls.Config, error) {
	current, err := files.load()
	if err != nil {
		return nil, err
	}
	var (
		mu      sync.Mutex
		loaded  = time.Now()
		failing bool
	)
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(loaded) < reloadInterval {
			return current, nil
		}
		renewed, err := files.load()
		if err == nil {
			current = renewed
		} else if !failing {
			logger.Warn("keeping the old TLS certificate", "error", err)
		}
		loaded, failing = time.Now(), err != nil
		return current, nil
	}}, nil
}

func (f TLSFiles) load() (*tls.Config, error) {
	switch {
	case f.Cert == "" || f.Key == "":
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	case f.RequireClientCert && f.ClientCA == "":
		return nil, errors.New("--tls-require-client-cert needs --tls-client-ca")
	}
	certificate, err := tls.LoadX509KeyPair(f.Cert, f.Key)
	if err != nil {
		return nil, fmt.Errorf("load --tls-cert %s and --tls-key %s: %w", f.Cert, f.Key, err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	if f.ClientCA == "" {
		return config, nil
	}
	authorities, err := os.ReadFile(f.ClientCA)
	if err != nil {
		return nil, fmt.Errorf("--tls-client-ca: %w", err)
	}
	config.ClientCAs, config.ClientAuth = x509.NewCertPool(), tls.VerifyClientCertIfGiven
	if !config.ClientCAs.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("--tls-client-ca: %s holds no PEM certificate", f.ClientCA)
	}
	if f.RequireClientCert {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return config, nil
}
