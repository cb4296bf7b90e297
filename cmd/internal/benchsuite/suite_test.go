package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestRowsAreChosenByNamePatternAndGroup(t *testing.T) {
	rows, err := selectRows([]string{"rpc-*", "100b", "1k", "1k"})
	if want := []string{"1k", "100b", "rpc-1", "rpc-10"}; err != nil || !slices.Equal(rowNames(rows), want) {
		t.Errorf("got %v, %v", rowNames(rows), err)
	}
	if _, err := selectRows([]string{"2k"}); err == nil || !strings.Contains(err.Error(), `"2k"`) {
		t.Errorf("an unknown row gave %v", err)
	}
	all, _ := selectRows([]string{"all"})
	if names := slices.Compact(slices.Sorted(slices.Values(rowNames(all)))); len(names) != len(mainRows)+2*len(corners) {
		t.Errorf("the rows' names are not unique: %v", names)
	}
}

func TestSlowBrokerRestartsOnlyWhereARowNeedsIt(t *testing.T) {
	var starts, running, used int
	var spoiled bool
	slow := broker{name: rabbitMQColumn, slowStart: true, start: func(_ context.Context, nodes int) (*cluster, error) {
		starts, running, used, spoiled = starts+1, running+1, 0, false
		return &cluster{urls: make([]string, nodes), processes: &processes{stop: func() error { running--; return nil }}}, nil
	}}
	rows := slices.Clone(mainRows)
	for i, r := range rows {
		rows[i].measure = func(_ context.Context, trial *trial) error {
			if spoiled || r.fresh && used > 0 || len(trial.urls) != r.nodes() || running != 1 {
				t.Errorf("%s ran on unfit nodes", r.name)
			}
			used, spoiled = used+1, r.spoils
			return nil
		}
	}
	r := &runner{settings: &settings{limit: time.Minute}, broker: slow, results: results{}}
	if err := r.runAll(t.Context(), rows); err != nil || len(r.results[rabbitMQColumn]) != len(rows) {
		t.Fatalf("ran %d rows: %v", len(r.results[rabbitMQColumn]), err)
	}
	// One start for each of the three rows that weigh memory, and one for the single node.
	if starts != 4 || running != 0 {
		t.Errorf("started %d times, and left %d running", starts, running)
	}
}

func TestRatiosAreAboveOneWhereWarrenIsBetter(t *testing.T) {
	rows, _ := selectRows([]string{"1k", "100b", "paced"})
	all := results{
		warrenColumn: {
			"1k":    {Values: values{"rate": 90_000}},
			"100b":  {Values: values{"rate": 300_000}, Problem: "1 lost"},
			"paced": {Values: values{"median": 2, "p99": 20}},
		},
		rabbitMQColumn: {
			"1k":    {Values: values{"rate": 12_000}},
			"100b":  {Values: values{"rate": 15_000}},
			"paced": {Values: values{"median": 11}},
		},
	}
	want := "| Row | Figure | Warren | RabbitMQ | Ratio | Target | Met |\n|---|---|--:|--:|--:|--:|--:|\n" +
		"| `1k` | rate | 90,000/s | 12,000/s | 7.50 | 7 | yes |\n" +
		"| `100b` | rate | 300,000/s | 15,000/s | 20.0 | 15 | no |\n" +
		"| `paced` | median | 2.00 ms | 11.0 ms | 5.50 | 4 | yes |\n" +
		"| `paced` | p99 | 20.0 ms | - | - | 3 | - |\n"
	if got := markdown(all.table(rows)); got != want {
		t.Errorf("got\n%s", got)
	}
	if err := all.warrenFailures(); err == nil || !strings.HasSuffix(err.Error(), ": 100b") {
		t.Errorf("a lost message gave %v", err)
	}
}

func TestRowsThatNeedProcessesAreLeftOutOnNodesGivenByURL(t *testing.T) {
	rows, _ := selectRows([]string{"kill", "freeze", "conns", "backlog", "queues", "cold-*"})
	for _, r := range rows {
		trial := &trial{settings: &settings{limit: time.Minute}, cluster: &cluster{urls: make([]string, 3)}}
		if _, err := trial.measure(t.Context(), r); !errors.Is(err, errNeedsScript) {
			t.Errorf("%s gave %v", r.name, err)
		}
	}
}
