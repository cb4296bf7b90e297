package network

import (
	"net"
	"slices"
)

// anyone is the caller of a connection for gossip, which cannot be told.
const anyone = -1

// pipe is one proxied connection.
type pipe struct {
	from, to       int
	caller, callee net.Conn
}

// listen is called under n.mu.
func (n *Network) listen(addr, target string, from, to int) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	n.listeners[to] = append(n.listeners[to], listener)
	n.tasks.Go(func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			n.connect(&pipe{from: from, to: to, caller: caller}, target)
		}
	})
	return nil
}

func (n *Network) connect(p *pipe, target string) {
	var err error
	if p.callee, err = net.Dial("tcp", target); err != nil {
		p.caller.Close()
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners[p.to] == nil {
		p.caller.Close()
		p.callee.Close()
		return
	}
	n.pipes[p] = true
	n.tasks.Go(func() { n.carry(p, p.callee, p.caller, Cut{From: p.from, To: p.to}) })
	n.tasks.Go(func() { n.carry(p, p.caller, p.callee, Cut{From: p.to, To: p.from}) })
}

// carry copies one direction of a pipe. A cut holds back the end of the stream too.
func (n *Network) carry(p *pipe, dst, src net.Conn, direction Cut) {
	defer n.closePipes(func(other *pipe) bool { return other == p })
	buffer := make([]byte, 32<<10)
	for {
		size, readErr := src.Read(buffer)
		n.mu.Lock()
		for n.pipes[p] && n.holds(p, direction) {
			n.changed.Wait()
		}
		n.mu.Unlock()
		if _, err := dst.Write(buffer[:size]); err != nil || readErr != nil {
			return
		}
	}
}

func (n *Network) holds(p *pipe, direction Cut) bool {
	if p.from != anyone {
		return n.cuts[direction] || n.cuts[Cut{From: p.from, To: p.to, Dialled: true}]
	}
	for cut := range n.cuts {
		if cut.From == p.to || cut.To == p.to {
			return true
		}
	}
	return false
}

// relay passes on the gossip datagrams for one host, knowing each sender by its port.
func (n *Network) relay(socket *net.UDPConn, to int) {
	buffer := make([]byte, 64<<10)
	for {
		size, sender, err := socket.ReadFromUDPAddrPort(buffer)
		if err != nil {
			return
		}
		from := slices.IndexFunc(n.hosts, func(h Host) bool { return gossipAddr(h.Real).Port() == sender.Port() })
		n.mu.Lock()
		dropped := n.cuts[Cut{From: from, To: to}] || n.cuts[Cut{From: from, To: to, Dialled: true}]
		n.mu.Unlock()
		if !dropped {
			_, _ = socket.WriteToUDPAddrPort(buffer[:size], gossipAddr(n.hosts[to].Real)) // Datagrams may be lost.
		}
	}
}
