// Package amqp_test checks that Warren speaks AMQP 0-9-1 as RabbitMQ does.
//
// The tests share one three-node cluster. To prove the tests themselves right, run them on
// RabbitMQ 4.2 with its management and consistent hash plugins:
//
//	WARREN_TEST_URL=amqp://guest:guest@localhost:5672/ \
//	WARREN_TEST_HTTP_URL=http://guest:guest@localhost:15672 go test -count=1 ./test/amqp
package amqp_test

import (
	"flag"
	"os"
	"reflect"
	"testing"
	"time"

	"warren/test/harness"
)

var (
	brokerURLs []string
	apiURL     = os.Getenv("WARREN_TEST_HTTP_URL")
	onRabbitMQ bool
)

func TestMain(m *testing.M) {
	harness.Main(m, func(t harness.T) {
		// The tests mostly wait, so far more than one per core can run.
		if err := flag.Set("test.parallel", "12"); err != nil {
			t.Fatalf("%v", err)
		}
		if url := os.Getenv("WARREN_TEST_URL"); url != "" {
			brokerURLs, onRabbitMQ = []string{url}, true
			return
		}
		for _, node := range harness.Start(t, harness.Config{Size: 3}).Nodes {
			brokerURLs = append(brokerURLs, node.URL())
			apiURL = "http://guest:guest@" + node.HTTPAddr
		}
	})
}

// differs marks a test of something that Warren does differently on purpose.
func differs(t *testing.T, rabbitMQ string) {
	t.Helper()
	if onRabbitMQ {
		t.Skip("RabbitMQ " + rabbitMQ)
	}
}

// cases are named tests that each get a client of their own.
type cases map[string]func(c *client)

func (cs cases) run(t *testing.T) {
	t.Parallel()
	for name, test := range cs {
		t.Run(name, func(t *testing.T) { test(connect(t)) })
	}
}

func equal[V any](t *testing.T, what string, got, want V) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

// await returns the next value from ch.
func await[V any](t *testing.T, what string, ch <-chan V) V {
	t.Helper()
	select {
	case v, open := <-ch:
		if !open {
			t.Fatalf("closed while waiting for %s", what)
		}
		return v
	case <-time.After(harness.Patience):
		t.Fatalf("gave up waiting for %s", what)
		panic("unreachable")
	}
}
