// Package migrate_test runs warren migrate between real brokers. The source is a second Warren,
// or the RabbitMQ whose AMQP URL is in WARREN_TEST_MIGRATE_FROM. All of its definitions are
// copied, so it should hold nothing else.
package migrate_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A move is two brokers and a queue, which exists at the source only.
type move struct {
	t              *testing.T
	from           string
	target         *harness.Node
	source, landed *amqp.Channel
	queue          string
}

func newMove(t *testing.T, arguments amqp.Table) *move {
	t.Parallel()
	m := &move{t: t, target: harness.Start(t, harness.Config{}).Nodes[0], queue: "jobs/" + rand.Text()}
	sourceURL := os.Getenv("WARREN_TEST_MIGRATE_FROM")
	if m.from = sourceURL; sourceURL == "" {
		node := harness.Start(t, harness.Config{}).Nodes[0]
		m.from, sourceURL = node.HTTPURL(), node.URL()
	}
	m.source, m.landed = m.open(sourceURL), m.open(m.target.URL())
	must(m.source.QueueDeclare(m.queue, true, false, false, false, arguments))
	t.Cleanup(func() { must(m.source.QueueDelete(m.queue, false, false, false)) })
	return m
}

func (m *move) open(url string) *amqp.Channel {
	conn := must(amqp.Dial(url))
	m.t.Cleanup(func() { conn.Close() })
	ch := must(conn.Channel())
	check(m.t, ch.Confirm(false))
	return ch
}

func (m *move) command(args ...string) harness.Command {
	return harness.Command{Args: append([]string{"migrate", "--from", m.from, "--to", m.target.HTTPURL(), "--messages", "--queue", m.queue}, args...)}
}

// run expects an exit code and some output.
func (m *move) run(code int, want string, args ...string) {
	m.t.Helper()
	p := harness.Run(m.t, m.command(args...))
	if p.Wait() != code || !strings.Contains(p.Output(), want) {
		m.t.Fatalf("exit code %d, want %d and %q in:\n%s", p.Wait(), code, want, p.Output())
	}
}

func (m *move) fill(count int) {
	confirms := make([]*amqp.DeferredConfirmation, count)
	for i := range confirms {
		confirms[i] = must(m.source.PublishWithDeferredConfirm("", m.queue, false, false, amqp.Publishing{Body: []byte(strconv.Itoa(i))}))
	}
	for _, confirm := range confirms {
		if !confirm.Wait() {
			m.t.Fatal("the source refused a message")
		}
	}
}

func (m *move) awaitCount(ch *amqp.Channel, enough func(int) bool) {
	m.t.Helper()
	harness.Eventually(m.t, "the queue's length", func() error {
		if q := must(ch.QueueDeclarePassive(m.queue, true, false, false, false, nil)); !enough(q.Messages) || q.Consumers > 0 {
			return fmt.Errorf("it is %d, with %d consumers", q.Messages, q.Consumers)
		}
		return nil
	})
}

func is(want int) func(int) bool { return func(n int) bool { return n == want } }

// drain returns the numbers in the target's queue.
func (m *move) drain() []int {
	numbers := make([]int, must(m.landed.QueueDeclarePassive(m.queue, true, false, false, false, nil)).Messages)
	deliveries := must(m.landed.Consume(m.queue, "", true, false, false, false, nil))
	for i := range numbers {
		numbers[i] = must(strconv.Atoi(string((<-deliveries).Body)))
	}
	return numbers
}

func (m *move) put(path, body string) {
	m.t.Helper()
	if status, reply, err := m.target.Request(http.MethodPut, path, body); err != nil || status >= http.StatusMultipleChoices {
		m.t.Fatalf("PUT %s: %d %s %v", path, status, reply, err)
	}
}

func TestAMessageKeepsItsPropertiesAndKeyAndIsNotCopiedAgain(t *testing.T) {
	m := newMove(t, nil)
	other := must(m.landed.QueueDeclare("other", true, false, false, false, nil)).Name
	key := "key." + m.queue
	check(t, m.source.QueueBind(m.queue, key, "amq.direct", false, nil))
	sent := amqp.Publishing{
		Headers:     amqp.Table{"CC": []any{other}, "n": int16(7)},
		ContentType: "text/plain", DeliveryMode: amqp.Persistent, Priority: 3, CorrelationId: "c", ReplyTo: "r",
		MessageId: "m", Timestamp: time.Unix(1e9, 0), Type: "t", UserId: "guest", AppId: "a",
		Body: []byte(strings.Repeat("large ", 100_000)),
	}
	must(m.source.PublishWithDeferredConfirm("amq.direct", key, false, false, sent)).Wait()

	m.run(0, "Moved 1 message.")
	d, ok, err := m.landed.Get(m.queue, true)
	got := amqp.Publishing{
		Headers: d.Headers, ContentType: d.ContentType, DeliveryMode: d.DeliveryMode, Priority: d.Priority, CorrelationId: d.CorrelationId,
		ReplyTo: d.ReplyTo, MessageId: d.MessageId, Timestamp: d.Timestamp, Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
	}
	if !ok || d.RoutingKey != key || !reflect.DeepEqual(got, sent) {
		t.Errorf("got key %q, headers %v and %d bytes, %v", d.RoutingKey, d.Headers, len(d.Body), err)
	}
	if _, copied, _ := m.landed.Get(other, true); copied {
		t.Error("the CC header sent a copy to another queue")
	}
	if _, listing, _ := m.target.Request(http.MethodGet, "/api/exchanges", ""); strings.Contains(string(listing), "warren-migrate") {
		t.Error("the temporary exchange is still there")
	}

	must(m.landed.PublishWithDeferredConfirm("amq.direct", key, false, false, amqp.Publishing{})).Wait()
	m.awaitCount(m.landed, is(1)) // The binding came over too.
	m.awaitCount(m.source, is(0))
}

func TestADryRunChangesNothing(t *testing.T) {
	m := newMove(t, nil)
	m.fill(3)
	m.run(0, "Would move 3 messages", "--dry-run")
	m.awaitCount(m.source, is(3))
	if status, _, _ := m.target.Request(http.MethodGet, "/api/queues/%2F/"+url.PathEscape(m.queue), ""); status != http.StatusNotFound {
		t.Errorf("asking the target for the queue gave %d", status)
	}
}

func TestAnInterruptedRunCarriesOn(t *testing.T) {
	const count, window = 5000, 256
	for name, c := range map[string]struct {
		signal  os.Signal
		repeats int
	}{"interrupt": {os.Interrupt, 0}, "kill": {os.Kill, window}} {
		t.Run(name, func(t *testing.T) {
			arguments := amqp.Table{"x-queue-type": "quorum"}
			m := newMove(t, arguments)
			must(m.landed.QueueDeclare(m.queue, true, false, false, false, arguments))
			m.fill(count)

			first := harness.Spawn(t, m.command())
			m.awaitCount(m.landed, func(n int) bool { return n > 0 })
			if process, err := os.FindProcess(first.PID()); err == nil {
				_ = process.Signal(c.signal) // It may have finished.
			}
			first.Wait()
			m.awaitCount(m.source, func(int) bool { return true })
			m.run(0, "Moved")

			next, numbers := 0, m.drain()
			for _, n := range numbers {
				if n > next {
					t.Fatalf("%d came before %d", n, next)
				}
				next = max(next, n+1)
			}
			if next != count || len(numbers) > count+c.repeats {
				t.Errorf("%d messages arrived, up to number %d", len(numbers), next)
			}
			m.awaitCount(m.source, is(0))
		})
	}
}

func TestWhatTheTargetRefusesStaysAtTheSource(t *testing.T) {
	m := newMove(t, nil)
	m.fill(100)
	m.put("/api/policies/%2F/small", `{"pattern": "^jobs", "apply-to": "queues", "definition": {"max-length": 10, "overflow": "reject-publish"}}`)
	m.run(1, "the target refused a message")
	m.awaitCount(m.landed, is(10))
	m.awaitCount(m.source, func(n int) bool { return n >= 90 })
}

func TestAQueueWithConsumersIsLeftAlone(t *testing.T) {
	m := newMove(t, nil)
	m.fill(1)
	<-must(m.source.Consume(m.queue, "", false, false, false, false, nil))
	m.run(1, "stop them first")
}

func TestTheTargetsLoginSurvivesTheImport(t *testing.T) {
	m := newMove(t, nil)
	m.fill(1)
	m.put("/api/users/guest", `{"password": "p@ss/word", "tags": "administrator"}`)
	to := must(url.Parse(m.target.HTTPURL()))
	to.User = url.UserPassword("guest", "p@ss/word")
	p := harness.Run(t, harness.Command{
		Args: []string{"migrate", "--messages", "--queue", m.queue},
		Env:  []string{"WARREN_FROM=" + m.from, "WARREN_TO=" + to.String()},
	})
	if p.Wait() != 0 || !strings.Contains(p.Output(), "Moved 1 message.") || strings.Contains(p.Output(), "ss/word") {
		t.Error(p.Output())
	}
}

func TestMistakesAreNamed(t *testing.T) {
	m := newMove(t, nil)
	m.run(1, `no queue "missing"`, "--queue", "missing")
	m.from = m.target.HTTPURL()
	m.run(1, "the same cluster")
}
