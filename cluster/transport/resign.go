package transport

import (
	"errors"
	"sync/atomic"
)

var (
	errResigned = errors.New("this node has given up the lead")
	errBarred   = errors.New("this node's disk is too sick for it to lead")
)

// abstention keeps a node from leading without the help of Raft's main loop, which may be
// waiting for the disk.
type abstention struct {
	vacated atomic.Uint64 // The latest term whose leader has resigned.
	barred  atomic.Bool
}

// Vacate records that the leader of a term has resigned. If that is this node, it sends no more
// appends or heartbeats, so that followers which are not told find it silent.
func (a *abstention) Vacate(term uint64) {
	for old := a.vacated.Load(); old < term && !a.vacated.CompareAndSwap(old, term); {
		old = a.vacated.Load()
	}
}

// Vacant reports whether the leader of a term has resigned.
func (a *abstention) Vacant(term uint64) bool { return term > 0 && a.vacated.Load() == term }

// Bar chooses whether the node refuses nominations and asks for no votes. It still gives them.
func (a *abstention) Bar(on bool) { a.barred.Store(on) }

// Barred returns what Bar was last given.
func (a *abstention) Barred() bool { return a.barred.Load() }
