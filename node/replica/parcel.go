package replica

import "warren/node/buffers"

const (
	// loneBytes is the size from which a parcel becomes a batch as it is, without being copied.
	loneBytes = maxFullBatch
	// headroom is kept before such a parcel for the batch's header.
	headroom = 64
)

// Parcel is a buffer for commands whose whole size is known beforehand, as a message's is.
type Parcel struct {
	Commands []byte // Append to it, up to the size that it was made for.
	lone     []byte // All the memory of one that has headroom.
}

// ParcelCost returns the memory that a parcel for size bytes takes.
func ParcelCost(size int) int {
	if size < loneBytes {
		return buffers.Size(size)
	}
	return headroom + size
}

// NewParcel returns an empty parcel for size bytes.
func NewParcel(size int) Parcel {
	if size < loneBytes {
		return Parcel{Commands: buffers.Grow(nil, size)}
	}
	lone := make([]byte, headroom+size)
	return Parcel{Commands: lone[headroom:headroom], lone: lone}
}

// Discard gives up a parcel that was not submitted.
func (p Parcel) Discard() {
	if p.lone == nil {
		buffers.Release(p.Commands)
	}
}

// behind returns the commands of a lone parcel with header before them.
func (p Parcel) behind(header []byte) []byte {
	batch := p.lone[headroom-len(header) : headroom+len(p.Commands)]
	copy(batch, header)
	return batch
}
