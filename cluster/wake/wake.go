// Package wake lets any goroutine wake a worker without waiting for it.
package wake

// Signal is what the worker receives from. Raising it again before the worker looks adds nothing.
type Signal chan struct{}

// New returns a signal that is not raised.
func New() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
