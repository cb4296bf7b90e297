package rates

import (
	"testing"
	"time"

	"warren/fsm/view"
)

type clocked struct {
	Recorder
	now time.Time
}

func meter(id any, published uint64, ready int64) view.Meter {
	return view.Meter{ID: id, Traffic: view.Traffic{Published: published}, Depth: view.Depth{Ready: ready}}
}

func (c *clocked) second(meters ...view.Meter) {
	for i := range meters {
		c.Record(&meters[i])
	}
	c.now = c.now.Add(time.Second)
	c.Finish(c.now)
}

func TestRatesFollowTheLastSeconds(t *testing.T) {
	var c clocked
	for i := range 10 {
		c.second(meter("old", 1000+20*uint64(i), 100-3*int64(i)))
		if r := c.Rates("old"); i > 0 && (r.Publish != 20 || r.Ready != -3) || i == 0 && r.Publish != 0 {
			t.Fatalf("second %d: %+v", i, r)
		}
	}
	c.second(meter("new", 50, 0))
	if got := c.Rates("new").Publish; got != 50/window || c.series["old"] != nil {
		t.Errorf("a new meter has the rate %v, or a deleted one is kept", got)
	}
	for range window {
		c.now = c.now.Add(time.Second)
		c.Repeat(c.now)
	}
	if got := c.Rates("new").Publish; got != 0 {
		t.Errorf("an idle meter has the rate %v", got)
	}
}

func TestHistorySumsMeters(t *testing.T) {
	var c clocked
	for i := range Kept + 50 {
		c.second(meter("a", uint64(i), int64(i)), meter("b", 2*uint64(i), 1))
	}
	history := c.History("a", "b")
	last := history[len(history)-1]
	if len(history) != Kept || last.Ready != Kept+50 || last.Rates.Publish != 3 || history[0].Rates.Publish != 3 || !last.Time.Equal(c.now) {
		t.Errorf("%d samples, from %+v to %+v", len(history), history[0], last)
	}
}

func TestOnlySomeBusyMetersKeepTheirHistoryUnasked(t *testing.T) {
	var c clocked
	run := func(from, to int) {
		for i := from; i < to; i++ {
			meters := make([]view.Meter, 2*maxDeep)
			for id := range meters {
				meters[id] = meter(id, uint64(i), 0)
			}
			c.second(meters...)
		}
	}
	run(0, 30)
	first, last := c.History(0), c.History(2*maxDeep-1)
	if len(first) != 29 || len(last) > window+1 || last[0].Rates.Publish != 1 {
		t.Fatalf("%d and %d samples, the oldest %+v", len(first), len(last), last[0])
	}
	run(30, 60)
	if got := len(c.History(2*maxDeep - 1)); got != len(last)+30 {
		t.Errorf("once asked for, it has %d samples", got)
	}
}

func TestPastTheLimitOnlyTotalsHaveRates(t *testing.T) {
	c := clocked{Recorder: Recorder{Limit: 1 << 20}}
	meters := make([]view.Meter, 10_000)
	for round := range uint64(20) {
		for i := range meters {
			meters[i] = meter(i, round, 0)
		}
		c.RecordTotal(new(meter("total", round, 0)))
		c.second(meters...)
	}
	size := 0
	for _, s := range c.series {
		size += seriesCost + len(s.changes)*readingCost
	}
	if size > c.Limit || c.Rates("total").Publish != 1 {
		t.Errorf("they take %d bytes, and the total's rate is %v", size, c.Rates("total").Publish)
	}
}
