// Package chart lays out line charts of the last minutes, for a template to draw as SVG.
//
// Coordinates run from 0 to 1000 both ways, with the present at the right and zero at the bottom.
package chart

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

const extent = 1000

// Series is one quantity over time.
type Series struct {
	Label   string
	Color   string // A class of the style sheet.
	Current string
	Values  []float64 // One for each of the chart's times.
}

// Line is a series, laid out.
type Line struct {
	Series
	Path string // Empty until there are two values, and while all are zero.
	Area string
}

// Chart is ready to draw.
type Chart struct {
	Title  string
	Lines  []Line
	YTicks []string // From the top down, evenly spaced.
	XTicks []string // From the left, evenly spaced.
}

// New lays out series whose values were taken at the given times, oldest first.
func New(title string, times []time.Time, series ...Series) Chart {
	span, top := spanOf(times), 0.0
	for _, s := range series {
		for _, v := range s.Values {
			top = max(top, v)
		}
	}
	top = ceiling(top)
	c := Chart{
		Title:  title,
		YTicks: []string{short(top), short(top / 2), "0"},
		XTicks: []string{ago(span), ago(span / 2), "now"},
	}
	for _, s := range series {
		c.Lines = append(c.Lines, layOut(s, times, span, top))
	}
	return c
}

// spanOf widens with the history, so that the first seconds of a new node are not a sliver.
func spanOf(times []time.Time) time.Duration {
	for _, span := range []time.Duration{time.Minute, 2 * time.Minute, 3 * time.Minute, 4 * time.Minute} {
		if len(times) == 0 || times[len(times)-1].Sub(times[0]) <= span {
			return span
		}
	}
	return 5 * time.Minute
}

// ceiling returns a round number that is at least v, and whose half is whole and round too.
func ceiling(v float64) float64 {
	for scale := 1.0; ; scale *= 10 {
		for _, step := range []float64{2, 4, 6, 8, 10} {
			if v <= step*scale {
				return step * scale
			}
		}
	}
}

func layOut(s Series, times []time.Time, span time.Duration, top float64) Line {
	var points []string
	left := float64(extent)
	for i, at := range times {
		if age := times[len(times)-1].Sub(at); age <= span {
			x := extent * (1 - age.Seconds()/span.Seconds())
			left = min(left, x)
			points = append(points, fmt.Sprintf("%.1f,%.0f", x, extent*(1-s.Values[i]/top)))
		}
	}
	if len(points) < 2 || slices.Max(s.Values) == 0 {
		return Line{Series: s}
	}
	path := "M" + strings.Join(points, " ")
	return Line{s, path, fmt.Sprintf("%sV%dH%.1fZ", path, extent, left)}
}

func short(v float64) string {
	suffixes := []string{"", "k", "M", "G", "T"}
	power := min(int(math.Log10(v+0.5)/3), len(suffixes)-1)
	return strconv.FormatFloat(v/math.Pow(1000, float64(power)), 'f', -1, 64) + suffixes[power]
}

func ago(d time.Duration) string {
	if d < time.Minute {
		return fmt.Sprintf("%g s ago", d.Seconds())
	}
	return fmt.Sprintf("%g min ago", d.Minutes())
}
