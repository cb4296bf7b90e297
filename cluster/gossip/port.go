package gossip

import (
	"net"
	"sync"

	"github.com/hashicorp/memberlist"

	"warren/cluster/gate"
)

// gatedPort bounds the sockets that memberlist accepts. Each is for one short exchange, and keeps its place to the end.
type gatedPort struct {
	*memberlist.NetTransport
	streams chan net.Conn
	closed  chan struct{}
	close   func() error
}

func openPort(conf *memberlist.Config, sockets int) (*gatedPort, error) {
	plain, err := memberlist.NewNetTransport(&memberlist.NetTransportConfig{
		BindAddrs: []string{conf.BindAddr}, BindPort: conf.BindPort, Logger: conf.Logger,
	})
	if err != nil {
		return nil, err
	}
	p := &gatedPort{NetTransport: plain, streams: make(chan net.Conn), closed: make(chan struct{})}
	p.close = sync.OnceValue(func() error {
		defer close(p.closed) // Afterwards, as it waits for the socket that it is handing over.
		return plain.Shutdown()
	})
	go p.admit(gate.New(sockets))
	return p, nil
}

func (p *gatedPort) admit(g *gate.Gate) {
	for {
		select {
		case conn := <-p.NetTransport.StreamCh():
			socket := g.Enter(conn)
			select {
			case p.streams <- socket:
			case <-p.closed:
				socket.Close()
			}
		case <-p.closed:
			return
		}
	}
}

func (p *gatedPort) StreamCh() <-chan net.Conn { return p.streams }
func (p *gatedPort) Shutdown() error           { return p.close() }
