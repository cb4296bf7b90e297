package traffic

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Crowd binds queues with a prefix to amq.fanout, and fills them until a node with little memory
// blocks that.
func Crowd(t *testing.T, url, prefix string) {
	t.Helper()
	conn, ch := openChannel(t, url)
	defer conn.Close()
	for i := range 200 {
		_, err := ch.QueueDeclare(fmt.Sprint(prefix, i), true, false, false, false, nil)
		require(t, err)
		require(t, ch.QueueBind(fmt.Sprint(prefix, i), "", "amq.fanout", false, nil))
	}
	UntilBlocked(t, url, "amq.fanout", "")
}

// UntilBlocked publishes empty messages, and leaves its connection blocked until the node ends.
func UntilBlocked(t *testing.T, url, exchange, key string) {
	t.Helper()
	conn, ch := openChannel(t, url)
	blocked := conn.NotifyBlocked(make(chan amqp.Blocking, 1000))
	require(t, ch.Confirm(false))
	for range 400 {
		var last *amqp.DeferredConfirmation
		for range 50 {
			var err error
			last, err = ch.PublishWithDeferredConfirm(exchange, key, false, false, amqp.Publishing{})
			require(t, err)
		}
		select {
		case <-last.Done():
		case <-blocked:
			return
		}
	}
	t.Fatal("the publisher was never blocked")
}

func openChannel(t *testing.T, url string) (*amqp.Connection, *amqp.Channel) {
	t.Helper()
	conn, err := amqp.Dial(url)
	require(t, err)
	ch, err := conn.Channel()
	require(t, err)
	return conn, ch
}

func require(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
