package bench

import (
	"math/bits"
	"sync/atomic"
	"time"
)

// Each doubling of time is split into 2^precisionBits buckets, so a bucket is under 2% wide.
const (
	precisionBits = 6
	bucketCount   = (64 - precisionBits) << precisionBits
)

// A histogram counts events by how long they took, from any goroutine.
type histogram struct {
	total   atomic.Int64
	buckets [bucketCount]atomic.Int64
}

func bucketOf(d time.Duration) int {
	n := uint64(max(d, 0))
	shift := max(bits.Len64(n)-precisionBits-1, 0)
	return shift<<precisionBits + int(n>>shift)
}

// bucketMiddle is the inverse of bucketOf.
func bucketMiddle(bucket int) time.Duration {
	shift := max(bucket>>precisionBits-1, 0)
	return time.Duration(bucket-shift<<precisionBits)<<shift + 1<<shift/2
}

func (h *histogram) add(d time.Duration, count int64) {
	h.buckets[bucketOf(d)].Add(count)
	h.total.Add(count)
}

func (h *histogram) snapshot() distribution {
	d := make(distribution, bucketCount)
	for i := range d {
		d[i] = h.buckets[i].Load()
	}
	return d
}

// A tally feeds a histogram from one goroutine. Messages travel in bursts that share their
// times, so it adds each burst at once.
type tally struct {
	into  *histogram
	took  time.Duration
	count int64
}

func (t *tally) add(took time.Duration) {
	if took != t.took {
		t.flush()
		t.took = took
	}
	t.count++
}

func (t *tally) flush() {
	if t.count > 0 {
		t.into.add(t.took, t.count)
		t.count = 0
	}
}

// A distribution is a histogram's counts at one moment.
type distribution []int64

// Latency holds percentiles in milliseconds, each within 1%.
type Latency struct {
	Median float64 `json:"median"`
	P95    float64 `json:"p95"`
	P99    float64 `json:"p99"`
	P999   float64 `json:"p99.9"`
	Max    float64 `json:"max"`
}

// since sums up the events that came after an earlier distribution. With none, latency is nil.
func (d distribution) since(earlier distribution) (count int64, latency *Latency) {
	for i := range d {
		count += d[i] - earlier[i]
	}
	if count == 0 {
		return 0, nil
	}
	permille := func(p int64) float64 {
		bucket := -1
		for left := (count*p + 999) / 1000; left > 0; left -= d[bucket] - earlier[bucket] {
			bucket++
		}
		return milliseconds(bucketMiddle(bucket))
	}
	return count, &Latency{permille(500), permille(950), permille(990), permille(999), permille(1000)}
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
