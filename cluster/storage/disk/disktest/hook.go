package disktest

import "warren/cluster/storage/disk"

// Hook is a disk.Observer that is called before each operation, and may delay it or make it fail.
type Hook func(op disk.Op, name string) error

// Begin implements disk.Observer.
func (h Hook) Begin(op disk.Op, name string) (uint64, error) { return 0, h(op, name) }

// End implements disk.Observer.
func (Hook) End(uint64) {}
