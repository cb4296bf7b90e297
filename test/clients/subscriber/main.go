// Subscriber holds all that is exclusive, prints what arrives, and leaves reconnecting to
// the recovery that is built into amqp091-go.
package main

import (
	"fmt"
	"log"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func main() {
	urls := strings.Split(os.Getenv("AMQP_URLS"), ",")
	recovery := &amqp.Recovery{
		ReconnectionConfig: &amqp.ReconnectionConfig{MaxRetryCount: 200, RetryInterval: time.Millisecond},
	}
	amqp.SetLogger(log.Default())
	conn, err := amqp.DialConfig(urls[0], amqp.Config{
		Recovery: recovery,
		Dial:     func(_, _ string) (net.Conn, error) { return dialAny(urls) },
	})
	check(err)
	ch, err := conn.Channel()
	check(err)
	check(ch.ExchangeDeclare("events", amqp.ExchangeFanout, false, true, false, false, nil))
	unnamed, err := ch.QueueDeclare("", false, true, true, false, nil)
	check(err)
	_, err = ch.QueueDeclare("named", false, false, true, false, nil)
	check(err)

	for label, queue := range map[string]string{"unnamed": unnamed.Name, "named": "named", "sole": "sole"} {
		check(ch.QueueBind(queue, "", "events", false, nil))
		events, err := ch.Consume(queue, "", true, label == "sole", false, false, nil)
		check(err)
		go func() {
			for event := range events {
				fmt.Printf("%s %s\n", label, event.Body)
			}
		}()
	}
	select {}
}

func dialAny(urls []string) (conn net.Conn, err error) {
	for _, url := range urls {
		uri, parseErr := amqp.ParseURI(url)
		check(parseErr)
		if conn, err = net.Dial("tcp", net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port))); err == nil {
			break
		}
	}
	return conn, err
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
