// Package broker holds what the Go examples share: finding a node, and the orders queue.
package broker

import (
	"cmp"
	"errors"
	"log"
	"os"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Orders is the queue between the publisher and the consumer.
const Orders = "orders"

// Dial connects to the first node in AMQP_URLS that answers.
func Dial() (*amqp.Connection, error) {
	var failures error
	for url := range strings.SplitSeq(cmp.Or(os.Getenv("AMQP_URLS"), "amqp://localhost"), ",") {
		conn, err := amqp.Dial(url)
		if err == nil {
			return conn, nil
		}
		failures = errors.Join(failures, err)
	}
	return nil, failures
}

// KeepRunning calls work with a channel that has declared Orders. Whenever work fails,
// it connects again and calls it again.
func KeepRunning(work func(*amqp.Channel) error) {
	for {
		log.Printf("reconnecting: %v", runOnce(work))
		time.Sleep(time.Second)
	}
}

func runOnce(work func(*amqp.Channel) error) error {
	conn, err := Dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	// Warren replicates every queue. The type makes RabbitMQ do so too.
	if _, err := ch.QueueDeclare(Orders, true, false, false, false, amqp.Table{"x-queue-type": "quorum"}); err != nil {
		return err
	}
	return work(ch)
}
