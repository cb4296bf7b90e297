// Tutorials shows the six classic messaging patterns. It stops at the first error.
package main

import (
	"fmt"
	"log"
	"strconv"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/examples/go/internal/broker"
)

type tutorials struct{ ch *amqp.Channel }

func main() {
	conn := must(broker.Dial())
	defer conn.Close()
	t := tutorials{must(conn.Channel())}
	t.helloWorld()
	t.workQueue()
	t.publishSubscribe()
	t.routing()
	t.topics()
	t.rpc()
}

// The default exchange routes to the queue that the key names.
func (t tutorials) helloWorld() {
	inbox := t.consume(t.durableQueue("hello"))
	t.send("", "hello", "Hello, world")
	show("hello", inbox, 1)
}

// Consumers of one queue take turns.
func (t tutorials) workQueue() {
	queue := t.durableQueue("tasks")
	first, second := t.consume(queue), t.consume(queue)
	for task := 1; task <= 4; task++ {
		t.send("", queue, fmt.Sprint("task ", task))
	}
	show("first worker", first, 2)
	show("second worker", second, 2)
}

// A fanout exchange gives every queue a copy.
func (t tutorials) publishSubscribe() {
	t.exchange("news", amqp.ExchangeFanout)
	first, second := t.subscribe("news", ""), t.subscribe("news", "")
	t.send("news", "", "extra")
	show("first reader", first, 1)
	show("second reader", second, 1)
}

// A direct exchange matches the whole key.
func (t tutorials) routing() {
	t.exchange("logs", amqp.ExchangeDirect)
	pager := t.subscribe("logs", "error")
	t.send("logs", "info", "started")
	t.send("logs", "error", "disk full")
	show("pager", pager, 1)
}

// In a topic binding, * stands for one word and # for any number.
func (t tutorials) topics() {
	t.exchange("sensors", amqp.ExchangeTopic)
	heat, cellar := t.subscribe("sensors", "*.heat"), t.subscribe("sensors", "cellar.#")
	t.send("sensors", "cellar.door.north", "open")
	t.send("sensors", "attic.heat", "31 C")
	show("heat", heat, 1)
	show("cellar", cellar, 1)
}

// A request names the queue for its reply, and an ID that the reply repeats.
func (t tutorials) rpc() {
	requests := t.consume(t.durableQueue("squares"))
	replyQueue := t.privateQueue()
	replies := t.consume(replyQueue)
	check(t.ch.Publish("", "squares", false, false,
		amqp.Publishing{ReplyTo: replyQueue, CorrelationId: "square of 7", Body: []byte("7")}))

	request := <-requests
	n := must(strconv.Atoi(string(request.Body)))
	check(t.ch.Publish("", request.ReplyTo, false, false,
		amqp.Publishing{CorrelationId: request.CorrelationId, Body: []byte(strconv.Itoa(n * n))}))
	check(request.Ack(false))

	reply := <-replies
	fmt.Printf("%s: %s\n", reply.CorrelationId, reply.Body)
	check(reply.Ack(false))
}

func (t tutorials) exchange(name, kind string) {
	check(t.ch.ExchangeDeclare(name, kind, true, false, false, false, nil))
}

func (t tutorials) durableQueue(name string) string {
	return must(t.ch.QueueDeclare(name, true, false, false, false, nil)).Name
}

// privateQueue declares a queue that the broker names, and deletes with the connection.
func (t tutorials) privateQueue() string {
	return must(t.ch.QueueDeclare("", false, true, true, false, nil)).Name
}

func (t tutorials) subscribe(exchange, key string) <-chan amqp.Delivery {
	queue := t.privateQueue()
	check(t.ch.QueueBind(queue, key, exchange, false, nil))
	return t.consume(queue)
}

func (t tutorials) consume(queue string) <-chan amqp.Delivery {
	return must(t.ch.Consume(queue, "", false, false, false, false, nil))
}

func (t tutorials) send(exchange, key, body string) {
	check(t.ch.Publish(exchange, key, false, false, amqp.Publishing{Body: []byte(body)}))
}

func show(receiver string, inbox <-chan amqp.Delivery, count int) {
	for range count {
		message := <-inbox
		check(message.Ack(false))
		fmt.Printf("%s: %s\n", receiver, message.Body)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
