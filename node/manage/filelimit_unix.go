//go:build unix

package manage

import "syscall"

func fileLimit() uint64 {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // It fails only for an unknown resource.
	return limit.Cur
}
