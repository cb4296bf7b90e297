package faults_test

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/traffic"
)

func TestAMessageThatOutgrowsAFrameIsParked(t *testing.T) {
	node := start(t, 1).Nodes[0]
	for _, frameSize := range []int{frameMax, 4096} {
		// It fits with a few bytes to spare, which is too few for any header.
		padding := strings.Repeat(".", frameSize-50)
		for header, requeue := range map[string]bool{"x-death": false, "x-delivery-count": true} {
			queue := fmt.Sprint(header, frameSize)
			t.Run(queue, func(t *testing.T) {
				c := traffic.Dial(t, node.URL(), amqp.Config{FrameSize: frameSize})
				c.Declare(queue, amqp.Table{"x-queue-type": "quorum", "x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue})
				must(t, c.Qos(1, 0, false))
				deliveries := c.Subscribe(queue)
				c.PublishConfirmed("", queue, amqp.Publishing{Headers: amqp.Table{"padding": padding}, Body: []byte("large")})
				must(t, c.Receive(deliveries, "large", false).Reject(requeue))
				c.Send(queue, "next")
				c.Receive(deliveries, "next", false)

				contains(t, node.Call("GET", "/api/queues/%2F/amq.parked."+queue+"/messages", ""), `"frame_max"`)
				parked, ok, err := c.Get("amq.parked."+queue, true)
				must(t, err)
				if !ok || string(parked.Body) != "large" || parked.Headers["padding"] != padding {
					t.Fatalf("the parking queue gave %q", parked.Body)
				}
			})
		}
	}
}
