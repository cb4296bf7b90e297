package gossip

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

const lookupTimeout = 2 * time.Second

// endpoint is a host, by name or number, and its cluster port.
type endpoint struct {
	host string
	port uint16
}

func (e endpoint) String() string { return net.JoinHostPort(e.host, strconv.Itoa(int(e.port))) }

// parseEndpoint reads "host:port", or a bare host if there is a default port.
func parseEndpoint(addr string, defaultPort uint16) (endpoint, error) {
	addr = strings.TrimSpace(addr)
	bare := strings.Trim(addr, "[]")
	if defaultPort != 0 && (!strings.Contains(bare, ":") || net.ParseIP(bare) != nil) {
		return endpoint{bare, defaultPort}, nil
	}
	host, portText, err := net.SplitHostPort(addr)
	if err != nil {
		return endpoint{}, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 || port == math.MaxUint16 {
		return endpoint{}, fmt.Errorf("address %s: the port must be from 1 to 65534, as gossip takes the next one", addr)
	}
	return endpoint{host, uint16(port)}, nil
}

func (e endpoint) wildcard() bool { return e.host == "" || net.ParseIP(e.host).IsUnspecified() }

// resolve returns the host's addresses, IPv4 first, or none if it has none yet.
func (e endpoint) resolve(ctx context.Context) []netip.Addr {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", e.host)
	var v4, v6 []netip.Addr
	for _, ip := range found {
		if ip = ip.Unmap(); ip.Is4() {
			v4 = append(v4, ip)
		} else {
			v6 = append(v6, ip)
		}
	}
	return append(v4, v6...)
}

// addresses is where a node listens, where its peers find it, and where it looks for them.
type addresses struct {
	bind, advertise     endpoint
	bindIP, advertiseIP netip.Addr
	seeds               []endpoint
}

func workOutAddresses(ctx context.Context, cfg Config) (a addresses, err error) {
	if a.bind, err = parseEndpoint(cfg.BindAddr, 0); err != nil {
		return a, fmt.Errorf("cluster address: %w", err)
	}
	for _, addr := range cfg.Join {
		seed, err := parseEndpoint(addr, a.bind.port)
		if err != nil {
			return a, fmt.Errorf("address to join: %w", err)
		}
		a.seeds = append(a.seeds, seed)
	}
	a.bindIP = netip.IPv4Unspecified()
	if !a.bind.wildcard() {
		ips := a.bind.resolve(ctx)
		if len(ips) == 0 {
			return a, fmt.Errorf("cluster address: cannot resolve %q", a.bind.host)
		}
		a.bindIP = ips[0]
	}
	return a, a.chooseAdvertised(ctx, cfg.AdvertiseAddr)
}

func (a *addresses) chooseAdvertised(ctx context.Context, given string) (err error) {
	if given == "" {
		a.advertiseIP = a.ownIP(ctx)
		a.advertise = endpoint{a.advertiseIP.String(), a.bind.port}
		return nil
	}
	if a.advertise, err = parseEndpoint(given, a.bind.port); err != nil {
		return fmt.Errorf("address to advertise: %w", err)
	}
	if a.advertise.wildcard() {
		return errors.New("the address to advertise must name one host")
	}
	if ips := a.advertise.resolve(ctx); len(ips) > 0 {
		a.advertiseIP = ips[0]
	} else {
		a.advertiseIP = a.ownIP(ctx) // A pod's name may appear in DNS only after it has started.
	}
	return nil
}

// ownIP is the bound address or, under a wildcard, the one that leads to the seeds.
func (a *addresses) ownIP(ctx context.Context) netip.Addr {
	if !a.bindIP.IsUnspecified() {
		return a.bindIP
	}
	allLocal := len(a.seeds) > 0
	for _, seed := range a.seeds {
		ips := seed.resolve(ctx)
		allLocal = allLocal && len(ips) > 0 && ips[0].IsLoopback()
		for _, ip := range ips {
			if source := sourceFor(ip); source.IsGlobalUnicast() {
				return source
			}
		}
	}
	if ip := firstInterfaceIP(); ip.IsValid() && !allLocal {
		return ip
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

// sourceFor asks the routing table. Connecting a UDP socket sends nothing.
func sourceFor(target netip.Addr) netip.Addr {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(target, 1)))
	if err != nil {
		return netip.Addr{}
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
}

func firstInterfaceIP() (first netip.Addr) {
	addrs, _ := net.InterfaceAddrs()
	for _, addr := range addrs {
		prefix, err := netip.ParsePrefix(addr.String())
		if ip := prefix.Addr(); err == nil && ip.IsGlobalUnicast() && (!first.IsValid() || ip.Is4() && first.Is6()) {
			first = ip
		}
	}
	return first
}
