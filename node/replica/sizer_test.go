package replica

import (
	"testing"
	"time"
)

func TestBatchesGrowWithSlowCommitsAndLargeMessages(t *testing.T) {
	for _, c := range []struct {
		commit              time.Duration
		size, bytes, flight int
	}{
		{100 * time.Microsecond, 1 << 10, 256 << 10, 3},
		{100 * time.Microsecond, 32 << 10, 512 << 10, 3},
		{100 * time.Microsecond, 1 << 20, 1 << 20, 3},
		{time.Millisecond, 1 << 10, 1000 << 10, 4},
		{time.Second, 1 << 10, 1 << 20, 6},
	} {
		var z sizer
		z.committed(c.commit)
		z.committed(time.Minute) // As under load, or across an election.
		z.adapt(1<<20, uint64(1<<20/c.size))
		if bytes := int(z.budget.Load()); bytes != c.bytes || z.flight() != c.flight {
			t.Errorf("%+v: %d batches of %d bytes", c, z.flight(), bytes)
		}
	}
}
