//go:build !linux

package disk

func (f osFile) Allocate(at, size int64) error { return writeNoise(f, at, size) }
