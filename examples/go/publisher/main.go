// Publisher sends numbered orders until it is stopped, and loses none when a node fails.
package main

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/examples/go/internal/broker"
)

const batchSize = 50

func main() {
	next := 1 // Moves on only after a confirm, so a batch in doubt is sent again.
	broker.KeepRunning(func(ch *amqp.Channel) error {
		if err := ch.Confirm(false); err != nil {
			return err
		}
		for {
			if err := publishBatch(ch, next); err != nil {
				return err
			}
			next += batchSize
			fmt.Println("confirmed up to", next-1)
			time.Sleep(20 * time.Millisecond) // Stands for the work of making orders.
		}
	})
}

func publishBatch(ch *amqp.Channel, first int) error {
	var confirms []*amqp.DeferredConfirmation
	for order := first; order < first+batchSize; order++ {
		message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(strconv.Itoa(order))}
		confirm, err := ch.PublishWithDeferredConfirm("", broker.Orders, false, false, message)
		if err != nil {
			return err
		}
		confirms = append(confirms, confirm)
	}
	for _, confirm := range confirms {
		if !confirm.Wait() {
			return errors.New("an order was not confirmed")
		}
	}
	return nil
}
