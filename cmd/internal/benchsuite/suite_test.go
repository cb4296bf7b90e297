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

func TestBrokersTakeTurnsAndOnlyASlowOneSharesNodesBetweenCorners(t *testing.T) {
	var events []string
	var runners []*runner
	for _, b := range []broker{{name: warrenColumn}, {name: rabbitMQColumn, slowStart: true}} {
		b.start = func(_ context.Context, nodes int) (*cluster, error) {
			events = append(events, "start "+b.name)
			stop := func() error { events = append(events, "stop"); return nil }
			return &cluster{urls: make([]string, nodes), processes: &processes{stop: stop}}, nil
		}
		runners = append(runners, &runner{settings: &settings{limit: time.Minute}, broker: b, results: results{}})
	}
	rows, _ := selectRows([]string{"1k", "rpc-*"})
	for i, r := range rows {
		rows[i].classicToo = false
		rows[i].measure = func(context.Context, *trial) error { events = append(events, r.name); return nil }
	}
	want := "start Warren, 1k, stop, start RabbitMQ, 1k, stop, " +
		"start Warren, rpc-1, stop, start RabbitMQ, rpc-1, start Warren, rpc-10, stop, rpc-10, stop"
	if err := runAll(t.Context(), runners, rows); err != nil || strings.Join(events, ", ") != want {
		t.Errorf("got %q, %v", events, err)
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

func TestPerfTestsRateLeavesOutTheWarmUp(t *testing.T) {
	const output = `id: test-1, time 1.001 s, sent: 900 msg/s, confirmed: 800 msg/s, nacked: 0 msg/s, received: 700 msg/s, min/median
id: test-1, time 2.001 s, sent: 2500 msg/s, confirmed: 2400 msg/s, nacked: 0 msg/s, received: 2000 msg/s, min/median
id: test-1, time 3.000 s, sent: 4500 msg/s, confirmed: 4400 msg/s, nacked: 0 msg/s, received: 4000 msg/s, min/median
id: test-1, receiving rate avg: 2233 msg/s
`
	if got, err := receivingRate(output, time.Second); got != 3000 || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := receivingRate(output, time.Minute); err == nil {
		t.Error("a run that ended in its warm-up gave a rate")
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
