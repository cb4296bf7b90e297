// Package rates turns periodic readings of meters into rates and a short history.
//
// Only changes are stored, so an idle thing costs one reading however long it is watched.
package rates

import (
	"maps"
	"slices"
	"sort"
	"sync"
	"time"
	"unsafe"

	"warren/fsm/view"
)

const (
	// Kept is how many rounds of history there are.
	Kept = 300
	// window is how many rounds a rate is averaged over.
	window = 5
	// maxDeep bounds the changing meters that keep all rounds without having been asked for
	// their history. The others keep one window.
	maxDeep = 500

	// What a series takes, and each reading in it, with the spare room of their map and slice.
	seriesCost  = 128
	readingCost = int(unsafe.Sizeof(reading{})) * 3 / 2
)

// Rates are changes per second.
type Rates struct {
	Publish, Route, Confirm, Unroutable float64
	Deliver, Redeliver, Ack             float64
	Ready, Unacked, Messages            float64 // These may be negative.

	gain    view.Traffic
	seconds float64
}

// Of returns the rate of any count.
func (r Rates) Of(count func(*view.Traffic) uint64) float64 {
	if r.seconds == 0 {
		return 0
	}
	return float64(count(&r.gain)) / r.seconds
}

// Add adds rates that were measured over the same time.
func (r *Rates) Add(other Rates) {
	if other.seconds == 0 {
		return
	}
	r.gain.AddTraffic(&other.gain)
	r.seconds = other.seconds
	r.Ready += other.Ready
	r.Unacked += other.Unacked
	r.Messages += other.Messages
	r.Publish, r.Route = float64(r.gain.Published)/r.seconds, float64(r.gain.Routed)/r.seconds
	r.Confirm, r.Unroutable = float64(r.gain.Confirmed)/r.seconds, float64(r.gain.Unroutable)/r.seconds
	r.Deliver, r.Redeliver = float64(r.gain.Delivered)/r.seconds, float64(r.gain.Redelivered)/r.seconds
	r.Ack = float64(r.gain.Acked) / r.seconds
}

// Sample is one round's reading, and the rates since the round before.
type Sample struct {
	Time time.Time
	view.Meter
	Rates Rates
}

type reading struct {
	round int
	view.Traffic
	view.Depth
}

type series struct {
	changes   []reading // Never empty. The first also stands for all earlier rounds.
	seen      int       // The last round in which the meter was read.
	deep      bool
	forgotten int // The round before which changes have been dropped.
}

func (s *series) at(round int) reading {
	later := sort.Search(len(s.changes), func(i int) bool { return s.changes[i].round > round })
	return s.changes[max(later-1, 0)]
}

// Recorder keeps the readings. The zero Recorder is ready for use, by many readers and one
// goroutine that records.
type Recorder struct {
	// Limit is about the most memory that it takes, half of it for long histories. Meters for
	// which there is no room have no rates. Zero is no limit.
	Limit int

	mu     sync.Mutex
	times  []time.Time // Of the finished rounds that are kept, the last being round.
	round  int
	series map[any]*series
	deep   int

	size    int // Of the series as they are, but counting one window at most.
	leftOut int // The last round in which a meter found no room.
}

func (s *series) cost() int { return seriesCost + min(len(s.changes), window+2)*readingCost }

func (r *Recorder) full() bool { return r.Limit > 0 && r.size > r.Limit/2 }

// mayDeepen keeps half of the long histories for meters that are asked about.
func (r *Recorder) mayDeepen(asked bool) bool {
	affordable := r.Limit / 2 / (Kept * readingCost)
	if asked {
		return r.Limit == 0 || r.deep < affordable
	}
	return r.deep < maxDeep && (r.Limit == 0 || r.deep < affordable/2)
}

// Reset forgets everything. The next round only sets the base from which rates are measured.
func (r *Recorder) Reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.times, r.series, r.deep, r.size = nil, nil, 0, 0
}

// Record notes a reading in the round that Finish will end.
func (r *Recorder) Record(m *view.Meter) { r.record(m, false) }

// RecordTotal is Record for one of the few meters that must have rates however many others do.
func (r *Recorder) RecordTotal(m *view.Meter) { r.record(m, true) }

func (r *Recorder) record(m *view.Meter, total bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := reading{r.round + 1, m.Traffic, m.Depth}
	s := r.series[m.ID]
	switch {
	case s != nil:
		r.size -= s.cost()
	case now == reading{round: now.round}:
		return
	case r.full() && !total:
		r.leftOut = now.round
		return
	default:
		s = r.start(m.ID, now)
	}
	s.seen = now.round
	if last := s.changes[len(s.changes)-1]; last.Traffic != now.Traffic || last.Depth != now.Depth {
		if r.full() && !total && !s.deep {
			delete(r.series, m.ID)
			r.leftOut = now.round
			return
		}
		s.changes = append(s.changes, now)
		r.setDeep(s, s.deep || r.mayDeepen(total))
	}
	r.trim(s)
	r.size += s.cost()
}

func (r *Recorder) start(id any, now reading) *series {
	base := reading{round: r.round} // It has counted up from nothing since the last round.
	if len(r.times) == 0 || r.leftOut >= r.round {
		base = now
	}
	if r.series == nil {
		r.series = map[any]*series{}
	}
	r.series[id] = &series{changes: []reading{base}}
	return r.series[id]
}

func (r *Recorder) setDeep(s *series, deep bool) {
	if deep && !s.deep {
		r.deep++
	} else if s.deep && !deep {
		r.deep--
	}
	s.deep = deep
}

func (r *Recorder) trim(s *series) {
	oldest := r.round - window
	if s.deep {
		oldest = r.round - Kept
	}
	for len(s.changes) > 1 && s.changes[1].round <= oldest {
		s.changes, s.forgotten = s.changes[1:], s.changes[1].round
		if len(s.changes) == 1 {
			s.changes = slices.Clone(s.changes) // Frees the rest.
			r.setDeep(s, false)
		}
	}
}

// Finish ends a round in which every meter was recorded, and forgets those that were not.
func (r *Recorder) Finish(now time.Time) {
	r.mu.Lock()
	maps.DeleteFunc(r.series, func(_ any, s *series) bool {
		gone := s.seen <= r.round
		r.setDeep(s, s.deep && !gone)
		if gone {
			r.size -= s.cost()
		}
		return gone
	})
	r.mu.Unlock()
	r.Repeat(now)
}

// Repeat ends a round in which nothing has changed.
func (r *Recorder) Repeat(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.round++
	r.times = append(r.times[max(len(r.times)-Kept, 0):], now)
}

// Rates returns a meter's rates over the last few rounds.
func (r *Recorder) Rates(id any) Rates {
	r.mu.Lock()
	defer r.mu.Unlock()
	s, last := r.series[id], len(r.times)-1
	if s == nil || last < 1 {
		return Rates{}
	}
	span := min(window, last)
	return between(s.at(r.round-span), s.at(r.round), r.times[last].Sub(r.times[last-span]))
}

// History returns the sums of some meters for each round that is kept, oldest first.
func (r *Recorder) History(ids ...any) []Sample {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.times) == 0 {
		return nil
	}
	samples := make([]Sample, len(r.times)-1)
	first := r.round - len(samples) + 1
	known := 0 // The index of the first sample that no meter has forgotten.
	for i := range samples {
		samples[i].Time = r.times[i+1]
	}
	for _, id := range ids {
		s := r.series[id]
		if s == nil {
			continue
		}
		known = max(known, s.forgotten+1-first)
		r.setDeep(s, len(s.changes) > 1 && (s.deep || r.mayDeepen(true)))
		for i := range samples {
			now := s.at(first + i)
			samples[i].Add(&view.Meter{Traffic: now.Traffic, Depth: now.Depth})
			samples[i].Rates.Add(between(s.at(first+i-1), now, r.times[i+1].Sub(r.times[i])))
		}
	}
	return samples[min(known, len(samples)):]
}

func between(a, b reading, elapsed time.Duration) (rates Rates) {
	change := Rates{gain: b.Traffic, seconds: elapsed.Seconds()}
	before := a.Counts()
	for i, count := range change.gain.Counts() {
		*count -= min(*count, *before[i]) // A sum of counters falls when one of them is deleted.
	}
	change.Ready = float64(b.Ready-a.Ready) / change.seconds
	change.Unacked = float64(b.Unacked-a.Unacked) / change.seconds
	change.Messages = float64(b.Messages()-a.Messages()) / change.seconds
	rates.Add(change)
	return rates
}
