package amqp

import (
	"container/list"
	"net"
	"sync"
	"time"

	"warren/amqpwire"
)

// minLoginTime is how long a client has for logging in even while others wait for its place.
const minLoginTime = 2 * time.Second

// door counts a server's sockets, so that clients cannot use up its memory or its file descriptors.
type door struct {
	mu       sync.Mutex
	waiting  list.List // Of *visitor, the oldest first.
	admitted int
}

// visitor is a socket from its accept to its close.
type visitor struct {
	socket net.Conn
	came   time.Time
	place  *list.Element // Nil once it is admitted.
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

func (d *door) admit(v *visitor, limit int) *amqpwire.Error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.admitted >= limit {
		return amqpwire.Errorf(amqpwire.NotAllowed, "connection refused: node connection limit (%d) is reached", limit)
	}
	d.waiting.Remove(v.place)
	v.place = nil
	d.admitted++
	return nil
}

func (d *door) leave(v *visitor) {
	v.socket.Close()
	d.mu.Lock()
	defer d.mu.Unlock()
	if v.place == nil {
		d.admitted--
	} else {
		d.waiting.Remove(v.place)
	}
}
