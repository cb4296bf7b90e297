// Package api_test checks that Warren's HTTP API answers as RabbitMQ's does.
//
// The tests share one three-node cluster, and send each request to the next node. To prove the
// tests themselves right, run them on a RabbitMQ 4.2 that nothing else is using:
//
//	WARREN_TEST_URL=amqp://guest:guest@localhost:5672/ \
//	WARREN_TEST_HTTP_URL=http://guest:guest@localhost:15672 go test -count=1 ./test/api
package api_test

import (
	"flag"
	"os"
	"sync/atomic"
	"testing"

	"warren/test/harness"
)

// broker is where the nodes of one cluster are.
type broker struct {
	amqp, http []string
	turn       atomic.Int64
}

func brokerOf(nodes ...*harness.Node) *broker {
	b := new(broker)
	for _, node := range nodes {
		b.amqp, b.http = append(b.amqp, node.URL()), append(b.http, node.HTTPURL())
	}
	return b
}

func (b *broker) next(urls []string) string { return urls[int(b.turn.Add(1))%len(urls)] }

var (
	shared     *broker
	onRabbitMQ = os.Getenv("WARREN_TEST_URL") != ""
)

func TestMain(m *testing.M) {
	harness.Main(m, func(t harness.T) {
		if err := flag.Set("test.parallel", "8"); err != nil {
			t.Fatalf("%v", err)
		}
		if onRabbitMQ {
			shared = &broker{amqp: []string{os.Getenv("WARREN_TEST_URL")}, http: []string{os.Getenv("WARREN_TEST_HTTP_URL")}}
		} else {
			shared = brokerOf(harness.Start(t, harness.Config{Size: 3}).Nodes...)
		}
	})
}

// warrenOnly ends a test on RabbitMQ, from where Warren goes further or differs on purpose.
func warrenOnly(t *testing.T) {
	t.Helper()
	if onRabbitMQ {
		t.SkipNow()
	}
}
