package gossip

import (
	"net/netip"
	"os"
	"slices"
	"strings"
)

// Seeds says at how many of the addresses to join Seek last found a node with the secret, and at
// which it found none. A name that does not resolve counts as one address.
func (d *Directory) Seeds() (found int, silent []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, seed := range d.addrs.seeds {
		if d.addrs.isOwn(seed) {
			found++
			continue
		}
		ips := d.oneFamily(seed)
		if len(ips) == 0 {
			silent = append(silent, seed.String())
		}
		for _, ip := range ips {
			if d.answers(seed, ip) {
				found++
			} else {
				silent = append(silent, netip.AddrPortFrom(ip, seed.port).String())
			}
		}
	}
	return found, silent
}

// oneFamily returns a seed's IPv4 or IPv6 addresses, whichever answer, since a node may have one of each.
func (d *Directory) oneFamily(seed endpoint) []netip.Addr {
	ips := slices.Clone(d.resolved[seed])
	sample := max(0, slices.IndexFunc(ips, func(ip netip.Addr) bool { return d.answers(seed, ip) }))
	return slices.DeleteFunc(ips, func(ip netip.Addr) bool { return ip.Is4() != d.resolved[seed][sample].Is4() })
}

func (d *Directory) answers(seed endpoint, ip netip.Addr) bool {
	own := ip == d.addrs.advertiseIP && seed.port == d.addrs.advertise.port // Behind NAT, it may not reach itself.
	return own || d.answered[seed.gossipAt(ip)]
}

// isOwn knows the host's own name, since that often resolves to an address that the node is not bound to.
func (a *addresses) isOwn(seed endpoint) bool {
	host, _ := os.Hostname()
	return seed == a.advertise || strings.EqualFold(seed.host, host) && seed.port == a.bind.port
}

func (e endpoint) gossipAt(ip netip.Addr) netip.AddrPort { return netip.AddrPortFrom(ip, e.port+1) }
