package bench

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"warren/cmd/internal/amqpclient"
)

const (
	checkInterval    = 10 * time.Millisecond
	progressInterval = time.Second
)

// Options says where a run's clients connect, each list taken in turn, and who watches.
type Options struct {
	PublisherURLs []string
	ConsumerURLs  []string
	// Stop ends the publishing early. What was sent is still consumed and checked.
	Stop <-chan struct{}
	// Progress gets the figures of each second.
	Progress func(elapsed time.Duration, second Interval)
	// Midway runs after the warm-up, or between filling and draining a backlog.
	Midway func() error
}

// A run is the state that one workload's publishers and consumers share.
type run struct {
	Workload
	meter
	topology *Topology
	options  Options

	ctx            context.Context // Ends with the first failure.
	fail           context.CancelCauseFunc
	publishing     context.Context
	stopPublishing context.CancelFunc
	workers        sync.WaitGroup
	unfinished     atomic.Int32 // Publishers.

	conns      []*amqpclient.Conn
	publishers []*publisher
	consumers  []*consumer
	ledgers    []ledger
	reported   reading // The last that Progress got.
}

// Run puts the workload on its queues. Lost, repeated or reordered messages are no error here:
// see [Result.Faults].
func (t *Topology) Run(ctx context.Context, options Options) (*Result, error) {
	r := &run{Workload: t.workload, topology: t, options: options, meter: meter{epoch: time.Now()}}
	r.ctx, r.fail = context.WithCancelCause(ctx)
	r.publishing, r.stopPublishing = context.WithCancel(r.ctx)
	defer r.workers.Wait()
	defer r.fail(nil)

	if err := r.connect(); err != nil {
		return nil, err
	}
	measure := r.stream
	if r.Backlog > 0 {
		measure = r.fillAndDrain
	}
	r.reported = r.read()
	measured, err := measure()
	if err != nil {
		return nil, err
	}
	// Counted first: a consumer that closes hands its last, unacknowledged few to the others.
	result := r.result(measured)
	for _, conn := range r.conns {
		if err := conn.Close(); err != nil {
			return nil, err
		}
	}
	return result, nil
}

type client interface {
	open(*amqpclient.Conn) error
}

func (r *run) connect() error {
	r.ledgers = make([]ledger, r.Queues)
	for i := range r.ledgers {
		r.ledgers[i].byPublisher = make([]sequenceSet, r.Publishers)
	}
	for i := range r.Publishers {
		r.publishers = append(r.publishers, newPublisher(r, i))
	}
	for i := range r.Consumers {
		r.consumers = append(r.consumers, newConsumer(r, i))
	}
	if err := openAll(r, r.publishers, r.options.PublisherURLs); err != nil {
		return err
	}
	return openAll(r, r.consumers, r.options.ConsumerURLs)
}

func openAll[C client](r *run, clients []C, urls []string) error {
	for i, c := range clients {
		if i%r.Channels == 0 {
			conn, err := amqpclient.Dial(r.ctx, urls[i/r.Channels%len(urls)])
			if err != nil {
				return err
			}
			context.AfterFunc(conn.Context(), func() { r.failUnlessClosed(conn.Err()) })
			r.conns = append(r.conns, conn)
		}
		if err := c.open(r.conns[len(r.conns)-1]); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) failUnlessClosed(err error) {
	if err != nil && !errors.Is(err, amqpclient.ErrClosed) {
		r.fail(err)
	}
}

// wasSent reports whether some publisher sent a message with this stamp to this queue.
func (r *run) wasSent(s stamp, queue int) bool {
	return s.publisher < len(r.publishers) && s.sequence < r.publishers[s.publisher].sent.Load() &&
		(r.Exchange == "fanout" || s.publisher%r.Queues == queue)
}

// stream measures publishers and consumers side by side.
func (r *run) stream() (Interval, error) {
	first, second := r.startConsumers, func() error { return nil }
	if r.LateConsumers {
		first, second = second, first
	}
	if err := first(); err != nil {
		return Interval{}, err
	}
	start := r.read()
	r.startPublishers()
	if err := r.letRun(r.Warmup); err != nil {
		return Interval{}, err
	}
	if r.publishing.Err() == nil { // A run that is stopped in its warm-up has only that to show.
		start = r.startMeasuring()
	}
	if err := inTurn(second, r.midway, r.letRunForDuration); err != nil {
		return Interval{}, err
	}
	measured := r.read().since(start)
	r.stopPublishing()
	return measured, inTurn(r.awaitPublishers, r.awaitConsumers)
}

// fillAndDrain measures the publishers alone, and then the consumers.
func (r *run) fillAndDrain() (Interval, error) {
	start := r.read()
	r.startPublishers()
	if err := r.awaitPublishers(); err != nil {
		return Interval{}, err
	}
	fill := r.readAsOf(&r.lastPublish).since(start)
	if err := r.midway(); err != nil {
		return Interval{}, err
	}

	start = r.startMeasuring()
	if err := inTurn(r.startConsumers, r.awaitConsumers); err != nil {
		return Interval{}, err
	}
	drain := r.readAsOf(&r.lastArrival).since(start)
	// The time to delivery is left out: it says only how long the backlog lay there.
	fill.Seconds, fill.ConsumeRate = fill.Seconds+drain.Seconds, drain.ConsumeRate
	return fill, nil
}

func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) midway() error {
	if r.options.Midway == nil {
		return nil
	}
	return r.options.Midway()
}

func (r *run) startPublishers() {
	r.unfinished.Store(int32(len(r.publishers)))
	for _, p := range r.publishers {
		r.workers.Go(func() {
			r.failUnlessClosed(p.publish())
			r.lastPublish.Store(int64(r.now()))
			r.unfinished.Add(-1)
		})
	}
}

func (r *run) startConsumers() error {
	for _, c := range r.consumers {
		if err := c.start(); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) letRun(d time.Duration) error {
	start := r.now()
	return r.await(func() bool { return r.now()-start >= d || r.publishing.Err() != nil })
}

func (r *run) letRunForDuration() error {
	if r.Duration == 0 {
		return r.await(func() bool { return r.publishing.Err() != nil })
	}
	return r.letRun(r.Duration)
}

func (r *run) awaitPublishers() error {
	stalled := r.stallDetector()
	if err := r.await(func() bool { return r.unfinished.Load() == 0 || stalled() }); err != nil || r.unfinished.Load() == 0 {
		return err
	}
	for _, conn := range r.conns {
		if reason, blocked := conn.Blocked(); blocked {
			return fmt.Errorf("the broker has blocked publishing: %q", reason)
		}
	}
	return fmt.Errorf("the broker has taken no message for %s", r.Patience)
}

func (r *run) awaitConsumers() error {
	stalled := r.stallDetector()
	return r.await(func() bool { return r.missing() == 0 || stalled() })
}

// missing counts the deliveries that are still owed.
func (r *run) missing() int64 {
	if r.Consumers == 0 {
		return 0
	}
	return max((r.published.Load()-r.nacked.Load())*r.copies()-r.consumed.total.Load(), 0)
}

// stallDetector returns a function that reports whether nothing has moved for too long.
func (r *run) stallDetector() func() bool {
	var last int64
	lastChange := r.now()
	return func() bool {
		if moved := r.published.Load() + r.confirmed.total.Load() + r.consumed.total.Load(); moved != last {
			last, lastChange = moved, r.now()
		}
		return r.now()-lastChange > r.Patience+r.Delay
	}
}

// await reports progress and obeys Stop until done holds or the run fails.
func (r *run) await(done func() bool) error {
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	for r.ctx.Err() == nil && !done() {
		select {
		case <-r.options.Stop:
			r.stopPublishing()
			r.options.Stop = nil
		case <-ticker.C:
		}
		if r.options.Progress != nil && r.now()-r.reported.at >= progressInterval {
			now := r.read()
			r.options.Progress(now.at, now.since(r.reported))
			r.reported = now
		}
	}
	return context.Cause(r.ctx)
}

func (r *run) result(measured Interval) *Result {
	return &Result{
		Interval:     measured,
		LongestPause: milliseconds(time.Duration(r.longestPause.Load())),
		Published:    r.published.Load(),
		Consumed:     r.consumed.total.Load(),
		Nacked:       r.nacked.Load(),
		Lost:         r.missing(),
		Duplicated:   r.duplicated.Load(),
		Reordered:    r.reordered.Load(),
		Corrupted:    r.corrupted.Load(),
	}
}
