// Package network puts loopback proxies between the nodes of a cluster, so that a test can
// partition them without privileges.
//
// A cut holds bytes back, as TCP does while packets are lost, and hands them over when it heals.
package network

import (
	"errors"
	"net"
	"net/netip"
	"sync"
)

// Host says where one node is. Gossip is on the port after Real and Advertised.
type Host struct {
	Real       string   // The cluster address that the node binds.
	Advertised string   // The one that it tells its peers.
	Routes     []string // Where it dials each host, by index, instead of that host's Advertised.
}

// Cut stops one kind of traffic from one host to another, both given by index.
type Cut struct {
	From, To int
	// Dialled stops both directions of the connections that From makes, as a firewall would.
	// Otherwise all bytes from From to To stop, whoever made the connection.
	Dialled bool
}

// Network is safe for concurrent use.
type Network struct {
	hosts []Host
	tasks sync.WaitGroup

	mu        sync.Mutex
	changed   sync.Cond
	cuts      map[Cut]bool
	listeners map[int][]net.Listener // Of the hosts that are up.
	pipes     map[*pipe]bool
	relays    []net.PacketConn
}

// New returns a whole network in which every host is down.
func New(hosts []Host) (*Network, error) {
	n := &Network{hosts: hosts, cuts: map[Cut]bool{}, listeners: map[int][]net.Listener{}, pipes: map[*pipe]bool{}}
	n.changed.L = &n.mu
	for to, host := range hosts {
		relay, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(gossipAddr(host.Advertised)))
		if err != nil {
			n.Close()
			return nil, err
		}
		n.relays = append(n.relays, relay)
		n.tasks.Go(func() { n.relay(relay, to) })
	}
	return n, nil
}

func gossipAddr(clusterAddr string) netip.AddrPort {
	addr := netip.MustParseAddrPort(clusterAddr)
	return netip.AddrPortFrom(addr.Addr(), addr.Port()+1)
}

// Up opens the ports that lead to a host.
func (n *Network) Up(to int) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners[to] != nil {
		return nil
	}
	target := n.hosts[to]
	err := n.listen(gossipAddr(target.Advertised).String(), gossipAddr(target.Real).String(), anyone, to)
	for from, host := range n.hosts {
		if from != to {
			err = errors.Join(err, n.listen(host.Routes[to], target.Real, from, to))
		}
	}
	return err
}

// Down closes those ports, since peers prove a node's death by being refused.
func (n *Network) Down(to int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, listener := range n.listeners[to] {
		listener.Close()
	}
	delete(n.listeners, to)
}

// Cut adds to the cuts in force.
func (n *Network) Cut(cuts ...Cut) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, cut := range cuts {
		n.cuts[cut] = true
	}
}

// Heal ends all cuts.
func (n *Network) Heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.cuts)
	n.changed.Broadcast()
}

// Sever breaks the connections that a host has made, and drops what they held.
func (n *Network) Sever(from int) { n.closePipes(func(p *pipe) bool { return p.from == from }) }

func (n *Network) closePipes(doomed func(*pipe) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for p := range n.pipes {
		if doomed(p) {
			p.caller.Close()
			p.callee.Close()
			delete(n.pipes, p)
		}
	}
	n.changed.Broadcast()
}

// Close stops all proxies and waits for them.
func (n *Network) Close() {
	for to := range n.hosts {
		n.Down(to)
	}
	for _, relay := range n.relays {
		relay.Close()
	}
	n.closePipes(func(*pipe) bool { return true })
	n.tasks.Wait()
}
