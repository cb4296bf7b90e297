package gossip

import (
	"net/netip"
	"os"
	"slices"
	"strings"
)

// SilentSeeds returns the addresses to join at which Seek last found no node with the secret.
// A name counts as found once all of its IPv4 addresses are, or all of its IPv6 ones.
func (d *Directory) SilentSeeds() (silent []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, seed := range d.addrs.seeds {
		if !d.addrs.isOwn(seed) && !d.allAnswer(seed, netip.Addr.Is4) && !d.allAnswer(seed, netip.Addr.Is6) {
			silent = append(silent, seed.String())
		}
	}
	return silent
}

func (d *Directory) allAnswer(seed endpoint, inFamily func(netip.Addr) bool) bool {
	unanswered := func(ip netip.Addr) bool {
		own := ip == d.addrs.advertiseIP && seed.port == d.addrs.advertise.port // Behind NAT, it may not reach itself.
		return inFamily(ip) && !own && !d.answered[seed.gossipAt(ip)]
	}
	return slices.ContainsFunc(d.resolved[seed], inFamily) && !slices.ContainsFunc(d.resolved[seed], unanswered)
}

// isOwn knows the host's own name, since that often resolves to an address that the node is not bound to.
func (a *addresses) isOwn(seed endpoint) bool {
	host, _ := os.Hostname()
	return seed == a.advertise || strings.EqualFold(seed.host, host) && seed.port == a.bind.port
}

func (e endpoint) gossipAt(ip netip.Addr) netip.AddrPort { return netip.AddrPortFrom(ip, e.port+1) }
