package node

import (
	"crypto/tls"
	"fmt"
	"net"
	"slices"

	"warren/node/listen"
)

// ports are the node's listeners for clients.
type ports struct {
	amqp, http []net.Listener
	logged     []any // Each protocol and its address, for the log.
}

func openPorts(config *Config) (*ports, error) {
	var secure *tls.Config
	if config.usesTLS() {
		var err error
		if secure, err = listen.TLSConfig(config.TLS, config.Logger); err != nil {
			return nil, err
		}
	}
	p := new(ports)
	for _, port := range []struct {
		protocol, addr string
		options        listen.Options
		joins          *[]net.Listener
	}{
		{"amqp", config.AMQPAddr, listen.Options{Proxies: config.Proxies}, &p.amqp},
		{"amqps", config.AMQPSAddr, listen.Options{Proxies: config.Proxies, TLS: secure}, &p.amqp},
		{"http", config.HTTPAddr, listen.Options{Proxies: config.Proxies}, &p.http},
		{"https", config.HTTPSAddr, listen.Options{Proxies: config.Proxies, TLS: secure}, &p.http},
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
	}
	return p, nil
}

func (p *ports) close() {
	for _, listener := range slices.Concat(p.amqp, p.http) {
		listener.Close()
	}
}
