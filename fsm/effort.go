package fsm

import (
	"cmp"
	"errors"
	"math"

	"warren/fsm/sorted"
)

// effort bounds the bulk work of one proposal, so that a million messages expiring in one queue
// hold up no other. It is a count and not a time, since every replica must stop at the same
// message. A unit is about what it takes to drop one.
type effort struct {
	moves   int // For taking messages out of queues and exchanges.
	letters int // For routing dead letters.
	steps   int // For all else: delivering, settling, declaring and taking apart.
}

// fullEffort is spent in a few milliseconds.
var fullEffort = effort{moves: 16384, letters: 16384, steps: 32768}

const (
	searchCost  = 3  // For reaching into the middle of a long list.
	wakeCost    = 8  // For looking at a sleeper, which may turn out to have nothing to do.
	objectCost  = 16 // For making or removing a queue, exchange, binding, consumer or channel.
	commandCost = 4  // What any command may spend for free, so that only bulk cuts a batch short.
)

// errUnfinished is returned by a command that has run out of effort. It is applied again later,
// and must go on from where it has left the state.
var errUnfinished = errors.New("not finished")

// errHeld is returned by a command that needs what unfinished work holds. It has changed nothing.
var errHeld = errors.New("held by unfinished work")

func finished(done bool) error {
	if done {
		return nil
	}
	return errUnfinished
}

func (m *Machine) renewEffort() {
	m.effort = fullEffort
	m.effort.steps = m.mostSteps()
}

func (m *Machine) mostSteps() int {
	if m.features.SplitWork {
		return fullEffort.steps
	}
	return endless
}

const endless = math.MaxInt / 2

// spend reports whether any steps were left. It may overdraw, so that every turn gets somewhere.
func (e *effort) spend(steps int) bool {
	if e.steps <= 0 {
		return false
	}
	e.steps -= steps
	return true
}

// readCost is for a message that must be read from storage and routed.
func readCost(ref Ref) int { return 16 + int(ref.Size/1024) }

// earn pays for a death that a client's own command may cause, so that the work cannot pile up
// under a steady load.
func (e *effort) earn(ref Ref) {
	e.moves += 1 + searchCost + readCost(ref)
	e.letters += readCost(ref)
}

// drain calls remove with the first value of a map until there is none, and reports whether it got
// that far. Each call takes the value out, or reports that the effort is spent.
func drain[K cmp.Ordered, V any](values *sorted.Map[K, V], remove func(V) bool) bool {
	for v, ok := values.First(); ok; v, ok = values.First() {
		if !remove(v) {
			return false
		}
	}
	return true
}

// walk visits the values of a map from the key at cursor, and reports whether it reached the end.
// If visit reports that the effort is spent, the next walk begins with the same value.
func walk[K cmp.Ordered, V any](values *sorted.Map[K, V], cursor *K, key func(V) K, visit func(V) bool) bool {
	var v V
	var ok bool
	for v = range values.From(*cursor) {
		ok = true
		break
	}
	for ; ok; v, ok = values.After(*cursor) {
		if *cursor = key(v); !visit(v) {
			return false
		}
	}
	*cursor = *new(K)
	return true
}
