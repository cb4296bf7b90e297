package harness

import "syscall"

// Windows cannot freeze a process by signal: sending these fails the test as unsupported.
const (
	freezeSignal = syscall.Signal(-1)
	thawSignal   = syscall.Signal(-1)
)
