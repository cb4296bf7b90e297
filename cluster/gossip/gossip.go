// Package gossip finds the addresses of a cluster's nodes through memberlist.
//
// It decides nothing: membership belongs to Raft, and memberlist takes too long
// over a death to be of use in a failover. Gossip uses the port after the
// cluster port, by TCP and UDP.
package gossip

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
	"google.golang.org/protobuf/proto"

	"warren/cluster/liblog"
	"warren/proto/clusterpb"
)

// Config describes the local node. All addresses name cluster ports.
type Config struct {
	ID            string
	BindAddr      string
	AdvertiseAddr string   // Worked out if empty.
	Join          []string // A host without a port takes the port of BindAddr.
	Keys          [][]byte // The first one encrypts.
	Sockets       int      // See gate.New.
	Logger        *slog.Logger
	// Found is told of each new process of another node. It must not block.
	Found func(id string)
}

// Directory knows where the other nodes are.
type Directory struct {
	id    string
	addrs addresses
	found func(id string)
	list  *memberlist.Memberlist

	mu      sync.Mutex
	alive   map[string]*clusterpb.Card // By memberlist's name for a process.
	latest  map[string]*clusterpb.Card // By node ID. It outlives the process.
	joining map[netip.AddrPort]bool
	// What Seek last found.
	resolved map[endpoint][]netip.Addr
	answered map[netip.AddrPort]bool
}

// Open binds the gossip port. It contacts nobody until Seek is called.
func Open(ctx context.Context, cfg Config) (*Directory, error) {
	addrs, err := workOutAddresses(ctx, cfg)
	if err != nil {
		return nil, err
	}
	card, err := proto.Marshal(&clusterpb.Card{Id: cfg.ID, Addr: addrs.advertise.String(), Started: time.Now().UnixNano()})
	if err != nil {
		return nil, err
	}
	if len(card) > memberlist.MetaMaxSize {
		return nil, fmt.Errorf("the address to advertise is too long, at %d bytes", len(addrs.advertise.host))
	}
	d := &Directory{
		id: cfg.ID, addrs: addrs, found: cfg.Found,
		alive:   map[string]*clusterpb.Card{},
		latest:  map[string]*clusterpb.Card{},
		joining: map[netip.AddrPort]bool{},

		resolved: map[endpoint][]netip.Addr{},
		answered: map[netip.AddrPort]bool{},
	}
	conf := memberlist.DefaultLANConfig()
	// Memberlist rejects a known name on a new address until it has declared the
	// old holder dead. With a name per process there is nothing to wait for.
	conf.Name = cfg.ID + "-" + rand.Text()[:8]
	conf.BindAddr, conf.BindPort = addrs.bindIP.String(), int(addrs.bind.port)+1
	conf.AdvertiseAddr, conf.AdvertisePort = addrs.advertiseIP.String(), int(addrs.advertise.port)+1
	conf.TCPTimeout = 2 * time.Second
	conf.GossipInterval = 500 * time.Millisecond // Seek does what is urgent, and an idle node should sleep.
	conf.EnableCompression = false
	conf.Logger = liblog.Memberlist(cfg.Logger)
	conf.Delegate, conf.Events = cardDelegate(card), events{d}
	if conf.Keyring, err = memberlist.NewKeyring(cfg.Keys, cfg.Keys[0]); err != nil {
		return nil, err
	}
	if conf.Transport, err = openPort(conf, cfg.Sockets); err != nil {
		return nil, fmt.Errorf("gossip port %d, the one after the cluster port: %w", conf.BindPort, err)
	}
	if d.list, err = memberlist.Create(conf); err != nil {
		return nil, errors.Join(err, conf.Transport.Shutdown())
	}
	return d, nil
}

// Close stops gossiping.
func (d *Directory) Close() error { return d.list.Shutdown() }

// Addr returns the last known cluster address of a node, or "".
func (d *Directory) Addr(id string) string {
	if id == d.id {
		return d.addrs.advertise.String()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.latest[id].GetAddr()
}

// Peers returns the sorted IDs of the other nodes that seem to be running.
func (d *Directory) Peers() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	holders := map[string]*clusterpb.Card{}
	for _, card := range d.alive {
		if card.Started > holders[card.Addr].GetStarted() {
			holders[card.Addr] = card // An address has room for one process.
		}
	}
	delete(holders, d.addrs.advertise.String())
	ids := map[string]bool{}
	for _, card := range holders {
		ids[card.Id] = true
	}
	return slices.Sorted(maps.Keys(ids))
}

// Seek trades knowledge with the seeds, resolved afresh, and with the given
// nodes where they were last seen. Memberlist itself never calls a node again
// that it has given up on. Seek returns when all have answered or ctx is done.
func (d *Directory) Seek(ctx context.Context, ids []string) {
	targets := slices.Clone(d.addrs.seeds)
	for _, id := range ids {
		if last, err := parseEndpoint(d.Addr(id), 0); err == nil && id != d.id {
			targets = append(targets, last)
		}
	}
	var wg sync.WaitGroup
	for _, target := range targets {
		wg.Go(func() {
			ips := target.resolve(ctx)
			d.mu.Lock()
			d.resolved[target] = ips
			d.mu.Unlock()
			for _, ip := range ips {
				wg.Go(func() { d.join(target.gossipAt(ip)) })
			}
		})
	}
	done := make(chan struct{})
	go func() { wg.Wait(); close(done) }()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func (d *Directory) join(addr netip.AddrPort) {
	d.mu.Lock()
	busy := d.joining[addr]
	d.joining[addr] = true
	d.mu.Unlock()
	if busy {
		return
	}
	_, err := d.list.Join([]string{addr.String()}) // Nodes start in any order, and the caller seeks again.
	d.mu.Lock()
	delete(d.joining, addr)
	d.answered[addr] = err == nil
	d.mu.Unlock()
}

// update records that a process has come or gone.
func (d *Directory) update(node *memberlist.Node, alive bool) {
	card := &clusterpb.Card{}
	if proto.Unmarshal(node.Meta, card) != nil || card.Id == d.id {
		return
	}
	d.mu.Lock()
	if alive {
		d.alive[node.Name] = card
	} else {
		delete(d.alive, node.Name)
	}
	// The youngest process speaks for a node. If a clock went back, that is the
	// wrong one only until memberlist finds it dead.
	var youngest *clusterpb.Card
	for _, other := range d.alive {
		if other.Id == card.Id && other.Started > youngest.GetStarted() {
			youngest = other
		}
	}
	news := youngest != nil && youngest != d.latest[card.Id]
	if news {
		d.latest[card.Id] = youngest
	}
	d.mu.Unlock()
	if news {
		d.found(card.Id)
	}
}

type events struct{ *Directory }

func (e events) NotifyJoin(node *memberlist.Node)   { e.update(node, true) }
func (e events) NotifyUpdate(node *memberlist.Node) { e.update(node, true) }
func (e events) NotifyLeave(node *memberlist.Node)  { e.update(node, false) }

// cardDelegate gossips the node's card and nothing else.
type cardDelegate []byte

func (c cardDelegate) NodeMeta(int) []byte           { return c }
func (cardDelegate) NotifyMsg([]byte)                {}
func (cardDelegate) GetBroadcasts(int, int) [][]byte { return nil }
func (cardDelegate) LocalState(bool) []byte          { return nil }
func (cardDelegate) MergeRemoteState([]byte, bool)   {}
