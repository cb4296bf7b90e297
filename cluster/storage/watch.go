package storage

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"warren/cluster/storage/disk"
	"warren/cluster/wake"
)

const (
	// watchTick is the unit in which operations age. Counting ticks instead of time keeps a
	// process that was frozen, or starved of the processor, from blaming its disk.
	watchTick = 100 * time.Millisecond
	// stuckAfter is how long an operation takes before it is stuck, and backgroundStuckAfter the same
	// for one that nobody waits for.
	stuckAfter, backgroundStuckAfter = time.Second, 5 * time.Second

	// SlowSync is the least that a slow sync takes.
	SlowSync = 100 * time.Millisecond
	// The log is slow once such syncs have taken slowFor together, and until
	// there has been none for slowLapses.
	slowFor, slowLapses = time.Second, 2 * time.Second
)

// Condition is how a disk is doing. The zero value is that of a sound one.
type Condition struct {
	Stuck      time.Duration // The age of the oldest operation that is stuck, those in the background last.
	Background bool          // No client waits for it.
	Operation  string        // Which one that is.
	ReadHangs  bool          // A read is stuck, be it that operation or another.
	Slow       time.Duration // What a sync of the log takes, while that is slow.
}

// Condition does not touch the disk.
func (s *Store) Condition() Condition { return s.watch.condition(time.Now()) }

// Ailing is ready when the Condition may no longer be that of a sound disk.
func (s *Store) Ailing() <-chan struct{} { return s.watch.ailing }

// Probe makes a small write and syncs it, for the caller to time.
func (s *Store) Probe() error {
	mark := &s.syncer.highWater
	if err := s.stopped(); err != nil {
		return err
	}
	if err := s.fail(mark.rewrite()); err != nil {
		return err
	}
	return mark.file.Sync()
}

// WorstSync returns the longest that a sync of the log or a probe has taken in the last second or
// two, or has taken so far.
func (s *Store) WorstSync() time.Duration { return s.watch.worstSync(time.Now()) }

// operation is one that is under way.
type operation struct {
	ticket uint64
	kind   disk.Op
	file   string
	began  time.Time // Only of a sync that commits wait for.
	age    time.Duration
}

func (o operation) background() bool {
	bulky := o.file == reserveName || o.file == scrubName || strings.HasSuffix(o.file, packSuffix) || strings.HasSuffix(o.file, snapshotSuffix)
	return o.kind == disk.Scan || o.kind == disk.Release || bulky && o.kind != disk.Read
}

func (o operation) stuck() bool {
	return o.age >= stuckAfter && (o.age >= backgroundStuckAfter || !o.background())
}

func (o operation) String() string {
	if o.file == "" {
		return fmt.Sprintf("a %s of the data directory", o.kind)
	}
	return fmt.Sprintf("a %s of %s", o.kind, o.file)
}

// watch is the disk.Observer that follows each of the store's operations by itself, so that
// those that succeed hide none that hangs.
type watch struct {
	begun, ailing wake.Signal

	mu      sync.Mutex
	tickets uint64
	pending []operation // The oldest first.
	worst   peak
	drag    drag
}

func (w *watch) Begin(kind disk.Op, file string) (uint64, error) {
	o := operation{kind: kind, file: file}
	if kind == disk.Sync && (file == highWaterName || strings.HasSuffix(file, logSuffix)) {
		o.began = time.Now()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tickets++
	o.ticket = w.tickets
	w.pending = append(w.pending, o)
	w.begun.Raise()
	return o.ticket, nil
}

func (w *watch) End(ticket uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	at := slices.IndexFunc(w.pending, func(o operation) bool { return o.ticket == ticket })
	o := w.pending[at]
	w.pending = slices.Delete(w.pending, at, at+1)
	if o.began.IsZero() {
		return
	}
	took := time.Since(o.began)
	now := o.began.Add(took)
	w.worst.note(took, now)
	if o.file != highWaterName {
		if w.drag.note(took, now); w.drag.slow(now) > 0 {
			w.ailing.Raise()
		}
	}
}

// tick ages the operations, and returns the oldest one, if there is any.
func (w *watch) tick() (oldest operation, found bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range w.pending {
		if w.pending[i].age += watchTick; w.pending[i].stuck() {
			w.ailing.Raise()
		}
	}
	if len(w.pending) == 0 {
		return oldest, false
	}
	return w.pending[0], true
}

func (w *watch) condition(now time.Time) Condition {
	w.mu.Lock()
	defer w.mu.Unlock()
	c := Condition{Slow: w.drag.slow(now)}
	for _, o := range w.pending {
		if o.stuck() && (c.Stuck == 0 || c.Background && !o.background()) {
			c.Stuck, c.Background, c.Operation = o.age, o.background(), o.String()
		}
		c.ReadHangs = c.ReadHangs || o.kind == disk.Read && o.stuck()
	}
	return c
}

func (w *watch) worstSync(now time.Time) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	worst := w.worst.at(now)
	for _, o := range w.pending {
		if !o.began.IsZero() {
			worst = max(worst, now.Sub(o.began))
		}
	}
	return worst
}

// watchdog ticks for as long as the disk is in use, and stops the store if an operation hangs.
func (s *Store) watchdog() {
	for busy := true; busy && s.rest(watchTick); {
		busy = s.checkStall()
	}
}

func (s *Store) checkStall() (busy bool) {
	oldest, busy := s.watch.tick()
	if oldest.age > s.options.StallTimeout {
		_ = s.fail(fmt.Errorf("the disk under %s %w for %v: %v hangs", s.dir, ErrStalled, s.options.StallTimeout, oldest))
	}
	return busy
}

// peak is the longest duration of the present second and of the one before.
type peak struct {
	since           time.Time
	present, before time.Duration
}

func (p *peak) at(now time.Time) time.Duration {
	switch elapsed := now.Sub(p.since); {
	case elapsed >= 2*time.Second:
		*p = peak{since: now}
	case elapsed >= time.Second:
		*p = peak{since: p.since.Add(time.Second), before: p.present}
	}
	return max(p.present, p.before)
}

func (p *peak) note(took time.Duration, now time.Time) {
	p.at(now)
	p.present = max(p.present, took)
}

// drag tells a log whose syncs are slow from one that has had a slow sync.
type drag struct {
	debt    time.Duration    // Slow syncs add to it, and quick ones wear it down.
	latest  [2]time.Duration // Of the slow ones.
	lastEnd time.Time
}

func (d *drag) note(took time.Duration, now time.Time) {
	if took < SlowSync {
		d.debt -= d.debt / 4
		return
	}
	if now.Sub(d.lastEnd) > took+5*slowLapses {
		d.debt = 0
	}
	d.debt = min(d.debt+min(took, slowFor/2), 2*slowFor)
	d.latest, d.lastEnd = [2]time.Duration{d.latest[1], took}, now
}

func (d *drag) slow(now time.Time) time.Duration {
	if d.debt < slowFor || now.Sub(d.lastEnd) > slowLapses {
		return 0
	}
	return min(d.latest[0], d.latest[1])
}
