//go:build !windows

package mesh

import (
	"errors"
	"syscall"
)

func isRefusal(err error) bool { return errors.Is(err, syscall.ECONNREFUSED) }
