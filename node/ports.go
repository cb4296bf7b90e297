package node

import (
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"warren/node/listen"
	"warren/node/manage"
	"warren/node/resources"
)

// ports are the node's listeners for clients.
type ports struct {
	amqp, http, metrics []net.Listener
	logged              []any // Each protocol and its address, for the log.
	described           []manage.Listener
	secure              *tls.Config
}

func openPorts(config *Config) (*ports, error) {
	var secure *tls.Config
	if config.usesTLS() {
		var err error
		if secure, err = listen.TLSConfig(config.TLS, config.Logger); err != nil {
			return nil, err
		}
	}
	p, httpSockets := &ports{secure: secure}, resources.SocketLimits(config.Limits).PerHTTPPort
	for _, port := range []struct {
		protocol, addr string
		options        listen.Options
		joins          *[]net.Listener
	}{
		{"amqp", config.AMQPAddr, listen.Options{Proxies: config.Proxies}, &p.amqp},
		{"amqps", config.AMQPSAddr, listen.Options{Proxies: config.Proxies, TLS: secure}, &p.amqp},
		{"http", config.HTTPAddr, listen.Options{Proxies: config.Proxies, MaxSockets: httpSockets}, &p.http},
		{"https", config.HTTPSAddr, listen.Options{Proxies: config.Proxies, TLS: secure, MaxSockets: httpSockets}, &p.http},
		{"metrics", config.MetricsAddr, listen.Options{MaxSockets: httpSockets}, &p.metrics},
	} {
		if port.addr == "" {
			continue
		}
		listener, err := listen.TCP(port.addr, port.options)
		if err != nil {
			p.close()
			return nil, fmt.Errorf("cannot open --%s-addr: %w", port.protocol, err)
		}
		*port.joins = append(*port.joins, listener)
		p.logged = append(p.logged, port.protocol, listener.Addr().String())
		bound := listener.Addr().(*net.TCPAddr)
		protocol := strings.NewReplacer("amqps", "amqp/ssl", "metrics", "http/prometheus").Replace(port.protocol)
		p.described = append(p.described, manage.Listener{Protocol: protocol, IP: bound.IP.String(), Port: bound.Port})
	}
	return p, nil
}

func (p *ports) close() {
	for _, listener := range slices.Concat(p.amqp, p.http, p.metrics) {
		listener.Close()
	}
}

// certificateExpiry returns the zero time if no port uses TLS.
func (p *ports) certificateExpiry() time.Time {
	if p.secure == nil {
		return time.Time{}
	}
	current, _ := p.secure.GetConfigForClient(nil) // It falls back on the last good one.
	return current.Certificates[0].Leaf.NotAfter
}
