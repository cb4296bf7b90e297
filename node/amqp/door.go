package amqp

import (
	"container/list"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"warren/amqpwire"
)

// minLoginTime is how long a client has for logging in even while others wait for its place.
const minLoginTime = 2 * time.Second

// What is claimed for an idle client: stack, socket and our own structures.
const (
	connectionCost = 10 << 10 // With one channel.
	tlsCost        = 40 << 10
	channelCost    = 512
)

// door counts a server's sockets, so that clients cannot use up its memory or its file descriptors.
type door struct {
	mu       sync.Mutex
	waiting  list.List // Of *visitor, the oldest first.
	admitted map[*visitor]*connection
}

// visitor is a socket from its accept to its close.
type visitor struct {
	socket net.Conn
	came   time.Time
	place  *list.Element // Nil once it is admitted.
	cost   int           // What it has claimed of the allowance.
}

// arrive gives a socket a place among those that have yet to log in. If there is none it takes
// the oldest's, or sockets that say nothing could keep everybody out.
func (d *door) arrive(socket net.Conn, places int) *visitor {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.waiting.Len() >= places {
		if oldest := d.waiting.Front().Value.(*visitor); time.Since(oldest.came) >= minLoginTime {
			d.waiting.Remove(oldest.place)
			go oldest.socket.Close() // Closing TLS writes, which may block.
			break
		}
		d.mu.Unlock()
		time.Sleep(time.Millisecond)
		d.mu.Lock()
	}
	v := &visitor{socket: socket, came: time.Now()}
	v.place = d.waiting.PushBack(v)
	return v
}

func (d *door) admit(c *connection) *amqpwire.Error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if limit := c.server.MaxConnections; len(d.admitted) >= limit {
		return amqpwire.Errorf(amqpwire.NotAllowed, "connection refused: node connection limit (%d) is reached", limit)
	}
	cost := connectionCost
	if c.tlsState() != nil {
		cost += tlsCost
	}
	if !c.claim(cost, 0) {
		return amqpwire.Errorf(amqpwire.NotAllowed,
			"connection refused: the node's --memory-limit has no room for more than its %d connections", len(d.admitted))
	}
	d.waiting.Remove(c.visitor.place)
	c.visitor.place = nil
	if d.admitted == nil {
		d.admitted = map[*visitor]*connection{}
	}
	d.admitted[c.visitor] = c
	return nil
}

func (d *door) connections() []*connection {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Values(d.admitted))
}

func (d *door) leave(c *connection) {
	v := c.visitor
	v.socket.Close()
	c.releaseClaim()
	d.mu.Lock()
	defer d.mu.Unlock()
	if v.place == nil {
		delete(d.admitted, v)
	} else {
		d.waiting.Remove(v.place)
	}
}

func (c *connection) claim(cost, spare int) bool {
	ok := c.server.Allowance.Sockets.Claim(cost, spare)
	if ok {
		c.visitor.cost += cost
	}
	return ok
}

// releaseClaim waits for the close to be applied, since the session keeps the connection and its
// channels until then. Or clients that come and go faster than that would pile up unpaid for.
func (c *connection) releaseClaim() {
	release := func() { c.server.Allowance.Sockets.Release(c.visitor.cost) }
	if c.root == nil || c.isReleased() {
		release()
		return
	}
	go func() {
		c.awaitRelease(nil)
		release()
	}()
}

// claimChannel pays for one more channel, unless it is the only one. It leaves room for new
// connections, one of which may be needed to drain a queue.
func (c *connection) claimChannel() error {
	if len(c.channels) > 0 && !c.claim(channelCost, int(c.server.Allowance.Sockets.Most()/32)) {
		return amqpwire.Errorf(amqpwire.NotAllowed, "channel refused: the node's --memory-limit has no room for more channels")
	}
	return nil
}

// releaseChannel undoes claimChannel, for a channel that has been removed.
func (c *connection) releaseChannel() {
	if len(c.channels) > 0 {
		c.visitor.cost -= channelCost
		c.server.Allowance.Sockets.Release(channelCost)
	}
}
