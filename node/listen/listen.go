// Package listen opens the ports that clients use, with TLS and the PROXY protocol on request.
package listen

import (
	"crypto/tls"
	"fmt"
	"net"

	"github.com/pires/go-proxyproto"
	"golang.org/x/net/netutil"
)

// Options say what wraps a port.
type Options struct {
	TLS *tls.Config // Nil for a plain port.
	// Proxies are the addresses and CIDR ranges of load balancers. They must send a PROXY header.
	// Nobody else's is read, or a client could claim to come from loopback.
	Proxies []string
	// MaxSockets, if not zero, makes further clients wait until one has left.
	MaxSockets int
}

// TCP listens on addr.
func TCP(addr string, options Options) (net.Listener, error) {
	policy, err := proxyproto.PolicyFromRanges(options.Proxies, proxyproto.REQUIRE, proxyproto.SKIP)
	if err != nil {
		return nil, fmt.Errorf("--proxy-protocol-from: %w", err)
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	if options.MaxSockets > 0 {
		listener = netutil.LimitListener(listener, options.MaxSockets)
	}
	if len(options.Proxies) > 0 {
		listener = &proxyproto.Listener{Listener: listener, ConnPolicy: policy}
	}
	if options.TLS != nil {
		listener = tls.NewListener(listener, options.TLS)
	}
	return listener, nil
}
