package replica

import (
	"cmp"
	"sync/atomic"
	"time"
)

const (
	// With three batches in flight, one can travel and one be applied while the followers sync
	// another. Slow disks or distant nodes need more.
	minFlight, maxFlight = 3, 6

	minFullBatch, maxFullBatch = 256 << 10, 1 << 20
	// Large messages cost little for their size, so a batch has room for this many.
	largeMessages = 16
	// maxBatchEnqueues shrinks the budget while messages fan out widely, so that no entry holds
	// up apply for long.
	maxBatchEnqueues = 1 << 16
	// restingBatchBytes is the budget after small entries, when the fan-out to come is unknown.
	restingBatchBytes = 128 << 10
)

// sizer learns from what batches cost how large the next may be, and how many may be in flight.
// The batcher's lock guards it.
type sizer struct {
	// A batch ends with the command that takes it past the budget, which may be read without the lock.
	budget   atomic.Int64
	quickest time.Duration // That any batch has taken: the fixed cost of a commit.
}

func (z *sizer) committed(latency time.Duration) {
	z.quickest = min(cmp.Or(z.quickest, latency), latency)
}

// adapt sets the budget after an entry that caused so many enqueues.
func (z *sizer) adapt(entryBytes int, enqueues uint64) {
	if enqueues == 0 {
		z.budget.Store(max(z.budget.Load(), int64(min(2*entryBytes, z.fullBatch()))))
		return
	}
	affordable := int(uint64(entryBytes) * maxBatchEnqueues / enqueues)
	full := max(z.fullBatch(), min(entryBytes/int(enqueues)*largeMessages, maxFullBatch))
	z.budget.Store(int64(max(1, min(affordable, full, max(restingBatchBytes, 16*entryBytes)))))
}

// fullBatch is large enough for its bytes to cost several times what any commit does. Larger, it
// would only hold up the acks and the quiet queues behind it.
func (z *sizer) fullBatch() int {
	const bytesPerMicrosecond = 1 << 10
	return int(min(max(minFullBatch, z.quickest.Microseconds()*bytesPerMicrosecond), maxFullBatch))
}

// lightLoad is how many bytes add little to the cost of a commit.
func (z *sizer) lightLoad() int { return z.fullBatch() / 8 }

func (z *sizer) flight() int { return int(min(minFlight+z.quickest.Milliseconds(), maxFlight)) }
