package chart

import (
	"slices"
	"testing"
	"time"
)

func secondsApart(seconds ...int64) (times []time.Time) {
	for _, s := range seconds {
		times = append(times, time.Unix(s, 0))
	}
	return times
}

func TestLayout(t *testing.T) {
	c := New("", secondsApart(0, 15, 30), Series{Values: []float64{0, 1500, 3000}}, Series{Values: []float64{0, 0, 0}})
	if want := "M500.0,1000 750.0,625 1000.0,250"; c.Lines[0].Path != want || c.Lines[0].Area != want+"V1000H500.0Z" || c.Lines[1].Path != "" {
		t.Errorf("the lines are %+v", c.Lines)
	}
	if !slices.Equal(c.YTicks, []string{"4k", "2k", "0"}) || !slices.Equal(c.XTicks, []string{"1 min ago", "30 s ago", "now"}) {
		t.Errorf("the ticks are %q and %q", c.YTicks, c.XTicks)
	}
}

func TestOldSamplesFallOff(t *testing.T) {
	c := New("", secondsApart(0, 100, 400), Series{Values: []float64{1, 1, 2}})
	if want := "M0.0,500 1000.0,0"; c.Lines[0].Path != want {
		t.Errorf("the path is %q, want %q", c.Lines[0].Path, want)
	}
}

func TestNoHistory(t *testing.T) {
	if c := New("", nil, Series{}); c.Lines[0].Path != "" || !slices.Equal(c.YTicks, []string{"2", "1", "0"}) {
		t.Errorf("the chart is %+v", c)
	}
}
