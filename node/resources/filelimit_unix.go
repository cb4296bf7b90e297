//go:build unix

package resources

import "syscall"

// FileLimit returns how many files the process may have open, or zero if there is no limit.
func FileLimit() uint64 {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // It fails only for an unknown resource.
	return limit.Cur
}
