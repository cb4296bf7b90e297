package bench

import (
	"fmt"
	"sync/atomic"
	"time"
)

// Interval holds the figures of a stretch of time. Rates are messages a second.
type Interval struct {
	Seconds     float64  `json:"seconds"`
	PublishRate float64  `json:"publish_rate"`
	ConsumeRate float64  `json:"consume_rate"`
	Confirm     *Latency `json:"confirm_latency_ms,omitempty"`  // From publish to confirm or commit.
	Delivery    *Latency `json:"delivery_latency_ms,omitempty"` // From publish to delivery.
}

// Result holds the measured interval, and counts for the whole run.
type Result struct {
	Interval
	LongestPause float64 `json:"longest_pause_ms"` // Between deliveries, after the warm-up.
	Published    int64   `json:"published"`
	Consumed     int64   `json:"consumed"`
	Nacked       int64   `json:"nacked"`
	Lost         int64   `json:"lost"`
	Duplicated   int64   `json:"duplicated"`
	Reordered    int64   `json:"reordered"`
	Corrupted    int64   `json:"corrupted"` // Of the wrong size, in the wrong queue, or never sent.
}

// Faults returns nil if every message was taken, and arrived once and in order.
func (r *Result) Faults() error {
	if r.Nacked+r.Lost+r.Duplicated+r.Reordered+r.Corrupted == 0 {
		return nil
	}
	return fmt.Errorf("of %d messages, %d were nacked, %d lost, %d duplicated, %d reordered and %d corrupted",
		r.Published, r.Nacked, r.Lost, r.Duplicated, r.Reordered, r.Corrupted)
}

// A meter holds a run's clock and counts, for all its goroutines.
type meter struct {
	epoch time.Time

	published, nacked                      atomic.Int64
	duplicated, reordered, corrupted       atomic.Int64
	confirmed, consumed                    histogram
	lastPublish, lastArrival, longestPause atomic.Int64 // Of time.Duration.
}

func (m *meter) now() time.Duration { return time.Since(m.epoch) }

// noteArrival ends a pause between deliveries, and returns the time.
func (m *meter) noteArrival() time.Duration {
	now := m.now()
	previous := raise(&m.lastArrival, int64(now))
	raise(&m.longestPause, int64(now)-previous)
	return now
}

func raise(value *atomic.Int64, to int64) (previous int64) {
	for {
		if previous = value.Load(); previous >= to || value.CompareAndSwap(previous, to) {
			return previous
		}
	}
}

// A reading is a meter's state at one moment.
type reading struct {
	at                  time.Duration
	published           int64
	confirmed, consumed distribution
}

func (m *meter) read() reading {
	return reading{m.now(), m.published.Load(), m.confirmed.snapshot(), m.consumed.snapshot()}
}

// readAsOf dates a reading back to the last event, which polling notices late.
func (m *meter) readAsOf(event *atomic.Int64) reading {
	r := m.read()
	r.at = time.Duration(event.Load())
	return r
}

// startMeasuring forgets the pauses so far, and returns the reading to measure from.
func (m *meter) startMeasuring() reading {
	m.noteArrival()
	m.longestPause.Store(0)
	return m.read()
}

func (r reading) since(earlier reading) Interval {
	seconds := (r.at - earlier.at).Seconds()
	if seconds <= 0 {
		return Interval{}
	}
	_, confirm := r.confirmed.since(earlier.confirmed)
	consumed, delivery := r.consumed.since(earlier.consumed)
	return Interval{
		Seconds:     seconds,
		PublishRate: float64(r.published-earlier.published) / seconds,
		ConsumeRate: float64(consumed) / seconds,
		Confirm:     confirm,
		Delivery:    delivery,
	}
}
