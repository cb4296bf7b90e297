//go:build !linux

package disk

import "errors"

func (f osFile) Allocate(at, size int64) error { return writeNoise(f, at, size) }

func (osFile) Evict() error { return nil }

func readDirect(string, []byte, int64) (int, error) { return 0, errors.ErrUnsupported }
