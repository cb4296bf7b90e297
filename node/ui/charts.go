package ui

import (
	"slices"
	"time"

	"warren/fsm/view"
	"warren/node/rates"
	"warren/node/ui/chart"
)

// measure is a quantity that a chart can show.
type measure[Of any] struct {
	label, color string
	read         func(Of) float64
}

var (
	published  = measure[rates.Rates]{"Published", "blue", func(r rates.Rates) float64 { return r.Publish }}
	routed     = measure[rates.Rates]{"Routed", "green", func(r rates.Rates) float64 { return r.Route }}
	delivered  = measure[rates.Rates]{"Delivered", "green", func(r rates.Rates) float64 { return r.Deliver }}
	acked      = measure[rates.Rates]{"Acked", "violet", func(r rates.Rates) float64 { return r.Ack }}
	unroutable = measure[rates.Rates]{"Unroutable", "amber", func(r rates.Rates) float64 { return r.Unroutable }}

	depths = []measure[view.Depth]{
		{"Ready", "blue", func(d view.Depth) float64 { return float64(d.Ready) }},
		{"Unacked", "amber", func(d view.Depth) float64 { return float64(d.Unacked) }},
		{"Delayed", "violet", func(d view.Depth) float64 { return float64(d.Delayed) }},
	}
	deadLetters = measure[view.Depth]{"Dead letters", "green", func(d view.Depth) float64 { return float64(d.DeadLetters) }}
)

// smoothing is how many samples each point of a rate averages: single seconds are too jagged.
const smoothing = 3

// trafficCharts draws the rates and the depth of anything that holds messages.
func (r *request) trafficCharts(m view.Meter, now rates.Rates) []chart.Chart {
	history := r.service.History(m)
	return []chart.Chart{rateChart(history, now, published, delivered, acked), depthChart(history, m.Depth)}
}

func rateChart(history []rates.Sample, now rates.Rates, measures ...measure[rates.Rates]) chart.Chart {
	var series []chart.Series
	for _, m := range measures {
		values := make([]float64, len(history))
		for i := range history {
			recent := history[max(0, i+1-smoothing) : i+1]
			for _, sample := range recent {
				values[i] += m.read(sample.Rates) / float64(len(recent))
			}
		}
		series = append(series, chart.Series{Label: m.label, Color: m.color, Current: rate(m.read(now)), Values: values})
	}
	return chart.New("Messages per second", timesOf(history), series...)
}

func depthChart(history []rates.Sample, now view.Depth) chart.Chart {
	var series []chart.Series
	measures := depths
	if now.DeadLetters > 0 || slices.ContainsFunc(history, func(s rates.Sample) bool { return s.DeadLetters > 0 }) {
		measures = append(slices.Clip(depths), deadLetters)
	}
	for _, m := range measures {
		values := make([]float64, len(history))
		for i, sample := range history {
			values[i] = m.read(sample.Depth)
		}
		series = append(series, chart.Series{Label: m.label, Color: m.color, Current: count(int64(m.read(now))), Values: values})
	}
	return chart.New("Messages held", timesOf(history), series...)
}

func timesOf(history []rates.Sample) []time.Time {
	times := make([]time.Time, len(history))
	for i, sample := range history {
		times[i] = sample.Time
	}
	return times
}
