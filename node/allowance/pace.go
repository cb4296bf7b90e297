package allowance

import (
	"sync/atomic"
	"time"
)

const (
	// MinRate is how many bytes a second a client must move, if it holds what others need.
	MinRate = 512 << 10
	// Grace is how far it may fall behind that.
	Grace = 3 * time.Second
)

var origin = time.Now()

// Pace measures how far a client has fallen behind MinRate. Only the time between Begin and End
// counts, which is when the node waits for the client.
type Pace struct {
	debt time.Duration
	due  atomic.Int64 // Since origin. Zero unless the node is waiting.
}

// Begin starts the clock.
func (p *Pace) Begin() { p.due.Store(int64(time.Since(origin)-p.debt) | 1) }

// End stops the clock, once the client has moved n bytes.
func (p *Pace) End(n int) {
	p.debt = min(max(0, p.Lag()-time.Duration(n)*time.Second/MinRate), Grace)
	p.due.Store(0)
}

// Forgive starts afresh.
func (p *Pace) Forgive() { p.debt = 0 }

// Lag returns how far behind the client is, if the node is waiting for it. Any goroutine may call it.
func (p *Pace) Lag() time.Duration {
	if due := p.due.Load(); due != 0 {
		return time.Since(origin) - time.Duration(due)
	}
	return 0
}
