// Consumer handles orders until it is stopped, and misses none when a node fails.
package main

import (
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/examples/go/internal/broker"
)

func main() {
	broker.KeepRunning(consume)
}

func consume(ch *amqp.Channel) error {
	if err := ch.Qos(100, 0, false); err != nil {
		return err
	}
	orders, err := ch.Consume(broker.Orders, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	for order := range orders {
		// The work comes before the ack, so after a failure an order may come twice.
		fmt.Printf("handled %s\n", order.Body)
		if err := order.Ack(false); err != nil {
			return err
		}
	}
	return errors.New("deliveries ended")
}
