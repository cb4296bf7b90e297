package harness

import "syscall"

// dieWithParent covers a test binary that panics, times out or is killed, and so runs no cleanups.
// A group of its own leaves a terminal's Ctrl-C to the parent.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
