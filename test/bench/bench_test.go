// Package bench_test runs each mode of warren bench on a real broker.
package bench_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"

	"warren/test/harness"
)

func TestQueuesAreRemovedThroughAnotherNodeIfOneDies(t *testing.T) {
	cluster := harness.Start(t, harness.Config{Size: 3})
	dying, other := cluster.Followers()[0], cluster.Leader()
	p := harness.Spawn(t, harness.Command{Args: []string{"bench", dying.URL(), other.URL(), "--duration=0", "--rate=10"}})
	harness.Eventually(t, "the run to show progress", func() error {
		if p.Stderr() == "" {
			return errors.New("it has printed nothing")
		}
		return nil
	})
	if dying.Kill(); p.Wait() == 0 {
		t.Error("a run that lost its node succeeded")
	}
	if _, listing, err := other.Request(http.MethodGet, "/api/queues", ""); err != nil || strings.Contains(string(listing), "warren-bench") {
		t.Errorf("it left %s, %v", listing, err)
	}
}

func TestEveryModeDeliversAllAndLeavesNothing(t *testing.T) {
	node := harness.Start(t, harness.Config{}).Nodes[0]
	for flags, deliveries := range map[string]int{
		"--size=0":                                                              60,
		"--size=200000 --window=2 --prefetch=1":                                 60,
		"--queues=3 --channels=2 --consumers=7":                                 60,
		"--exchange=fanout --queues=3":                                          180,
		"--exchange=topic --bindings=20":                                        60,
		"--exchange=headers --queues=2":                                         60,
		"--transaction=7 --get":                                                 60,
		"--window=0 --auto-ack --transient":                                     60,
		"--priorities=5 --queue-type=classic":                                   60,
		"--dead-letter --headers=3 --rate=10000":                                60,
		"--delay=10ms --expiration=1h":                                          60,
		"--message-ids --publishers=7 --queue-arg=x-message-deduplication=true": 60,
	} {
		args := append([]string{"bench", node.URL(), "--json", "--backlog=60"}, strings.Fields(flags)...)
		p := harness.Run(t, harness.Command{Args: args})
		var result struct{ Published, Consumed int }
		if p.Wait() != 0 || json.Unmarshal([]byte(p.Stdout()), &result) != nil || result.Published != 60 || result.Consumed != deliveries {
			t.Errorf("%s: %s", flags, p.Output())
		}
	}
	for _, path := range []string{"/api/queues", "/api/exchanges"} {
		if _, listing, err := node.Request(http.MethodGet, path, ""); err != nil || strings.Contains(string(listing), "warren-bench") {
			t.Errorf("%s has %s, %v", path, listing, err)
		}
	}
}
