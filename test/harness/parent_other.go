//go:build !linux

package harness

import "syscall"

// dieWithParent has no equivalent here, so only the test's cleanups end the child.
func dieWithParent() *syscall.SysProcAttr { return nil }
