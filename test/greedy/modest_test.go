//go:build linux

package greedy_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
	"warren/test/traffic"
)

const modestQueue = "modest"

// modest is a well-behaved client. It sends itself one numbered message at a time, and connects
// again when it must. Each that is confirmed must arrive.
type modest struct {
	t        *testing.T
	received atomic.Int64
	blocked  atomic.Int64
	stop     func()
}

var errLost = errors.New("a confirmed message is missing")

func startModest(t *testing.T, cluster *harness.Cluster) *modest {
	traffic.Connect(t, cluster.Nodes[0]).Declare(modestQueue, nil)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	m := &modest{t: t, stop: func() { cancel(); <-done }}
	t.Cleanup(m.stop)
	go func() {
		defer close(done)
		for i := 0; pause(ctx, retryInterval); i++ {
			if err := m.visit(ctx, cluster.Nodes[i%len(cluster.Nodes)]); errors.Is(err, errLost) {
				t.Error(err)
			}
		}
	}()
	return m
}

func (m *modest) visit(ctx context.Context, node *harness.Node) error {
	conn, err := amqp.Dial(node.URL())
	if err != nil {
		return err
	}
	defer func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) }()
	blockings := conn.NotifyBlocked(make(chan amqp.Blocking))
	go func() {
		for b := range blockings {
			if b.Active {
				m.blocked.Add(1)
			}
		}
	}()
	ch, err := conn.Channel()
	if err == nil {
		err = ch.Confirm(false)
	}
	for err == nil && pause(ctx, 10*time.Millisecond) {
		err = m.roundTrip(ctx, ch)
	}
	return err
}

func (m *modest) roundTrip(ctx context.Context, ch *amqp.Channel) error {
	body := strconv.FormatInt(m.received.Load(), 10)
	confirm, err := ch.PublishWithDeferredConfirm("", modestQueue, false, false, amqp.Publishing{Body: []byte(body)})
	if err != nil {
		return err
	}
	if acked, err := confirm.WaitContext(ctx); !acked {
		return errors.Join(errors.New("not confirmed"), err)
	}
	for { // Past those that a lost connection has left behind.
		switch d, found, err := ch.Get(modestQueue, true); {
		case err != nil:
			return err
		case !found:
			return fmt.Errorf("%w: %s", errLost, body)
		case string(d.Body) == body:
			m.received.Add(1)
			return nil
		}
	}
}

// finish expects the client to be served now.
func (m *modest) finish() {
	before := m.received.Load()
	harness.Eventually(m.t, "the modest client to be served", func() error {
		if m.received.Load() == before {
			return fmt.Errorf("it is still at message %d", before)
		}
		return nil
	})
	m.stop()
	m.t.Logf("the modest client made %d round trips, and was blocked %d times", before, m.blocked.Load())
}
