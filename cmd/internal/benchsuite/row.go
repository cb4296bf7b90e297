package main

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
)

// A row is one workload of the table.
type row struct {
	name    string
	figures []figure
	measure measurement

	oneNode    bool
	shares     bool // With other such rows, the nodes of a broker that is slow to start.
	classicToo bool // RabbitMQ runs it again with classic queues.
	warrenOnly bool // RabbitMQ lacks the feature, or would take very long.
	perfTest   bool
}

func (r row) nodes() int {
	if r.oneNode {
		return 1
	}
	return 3
}

// weighs reports whether the row measures the nodes' memory.
func (r row) weighs() bool {
	return slices.ContainsFunc(r.figures, func(f figure) bool { return f.name == resident.name })
}

// A measurement runs a load, and records its figures in the trial.
type measurement func(context.Context, *trial) error

// values holds what a row measured, by the figures' names.
type values map[string]float64

// A figure is one number that a row reports.
type figure struct {
	name, unit    string
	lowerIsBetter bool
	target        float64 // For the ratio.
}

var (
	rate        = figure{name: "rate", unit: "/s"}
	fill        = figure{name: "fill", unit: "/s"}
	drain       = figure{name: "drain", unit: "/s"}
	median      = figure{name: "median", unit: " ms", lowerIsBetter: true}
	p99         = figure{name: "p99", unit: " ms", lowerIsBetter: true}
	pause       = figure{name: "pause", unit: " ms", lowerIsBetter: true}
	confirmWait = figure{name: "wait", unit: " ms", lowerIsBetter: true}
	resident    = figure{name: "memory", unit: " MiB", lowerIsBetter: true}
)

func (f figure) times(target float64) figure {
	f.target = target
	return f
}

// ratio is above 1 where Warren is better.
func (f figure) ratio(warren, rabbitMQ float64) float64 {
	if f.lowerIsBetter {
		return rabbitMQ / warren
	}
	return warren / rabbitMQ
}

func want(figures ...figure) []figure { return figures }

// selectRows returns the rows that any pattern matches, in the order of the table.
func selectRows(patterns []string) ([]row, error) {
	all := slices.Concat(mainRows, cornerRows())
	chosen := make([]bool, len(all))
	for _, pattern := range patterns {
		found := false
		for i, r := range all {
			group := "corners"
			if i < len(mainRows) {
				group = "main"
			}
			if named, _ := path.Match(pattern, r.name); named || pattern == group || pattern == "all" {
				chosen[i], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("no row is called %q; there are %s", pattern, strings.Join(rowNames(all), " "))
		}
	}
	var rows []row
	for i, r := range all {
		if chosen[i] {
			rows = append(rows, r)
		}
	}
	return rows, nil
}

func rowNames(rows []row) []string {
	names := make([]string, len(rows))
	for i, r := range rows {
		names[i] = r.name
	}
	return names
}
