//go:build clients

package clients

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
)

// A subscriber binds three queues to the auto-delete exchange "events": an exclusive one with
// no name, the exclusive "named", and the durable "sole", which it consumes exclusively.
// It prints each event after the label of its queue, and has only its library to recover it.
var subscribers = map[string]func(*testing.T) harness.Command{
	"go":   func(t *testing.T) harness.Command { return goProgram(t, "test/clients/subscriber") },
	"java": func(t *testing.T) harness.Command { return amqpClient(t, "recovery.Subscriber") },
	"spring": func(t *testing.T) harness.Command {
		return java("spring-boot", newest(t, "SPRING_BOOT_VERSIONS"), "recovery.Subscriber")
	},
}

// retryWhenRefused gives Java a retry handler. Spring always retries. Go's recovery cannot:
// once refused, it binds a server-named queue under the old name for ever.
const retryWhenRefused = "RETRY_WHEN_REFUSED=1"

const lockedWhileDown = "RabbitMQ 4.2 keeps the exclusive queues of a dead node locked"

func TestExclusivesRecoverThroughAnotherNode(t *testing.T) {
	skipOnRabbitMQ(t, lockedWhileDown)
	group(t)
	for library, command := range subscribers {
		t.Run(library, func(t *testing.T) {
			b := newBroker(t)
			b.declare("sole")
			subscriber := b.start(command(t))
			awaitEvents(b, subscriber)
			whileDown(t, []*node{b.nodeOf(subscriber.user, b.nodes)}, func() { awaitEvents(b, subscriber) })
		})
	}
}

// The client sees its connection break and the broker does not, so it is rightly refused at first.
func TestExclusivesRecoverOnceTheOldConnectionIsGone(t *testing.T) {
	group(t)
	for _, library := range []string{"java", "spring"} {
		t.Run(library, func(t *testing.T) {
			b := newBroker(t)
			b.declare("sole")
			user, relay := b.newUser(), startRelay(t, b.nodes[0].amqpAddr)
			subscriber := b.startAs(user, with(subscribers[library](t), retryWhenRefused, "AMQP_URLS="+b.url(user, relay.addr())))
			awaitEvents(b, subscriber)

			closeOld := relay.abandon(b.nodes[1].amqpAddr)
			subscriber.await("a refusal", func() bool { return relay.carried("RESOURCE_LOCKED") })
			closeOld()
			awaitEvents(b, subscriber)
		})
	}
}

func TestAioPikaRecoversWhenItsNodeIsBack(t *testing.T) {
	b := newBroker(t)
	b.declare("sole")
	subscriber := b.start(python("-m", "robust_subscriber"))
	awaitEvents(b, subscriber)
	whileDown(t, b.nodes[:1], func() {})
	awaitEvents(b, subscriber)
}

// No library is as quick as this: it dials the moment the node is dead, and asks only once.
func TestExclusivesOfADeadNodeAreFreeAtOnce(t *testing.T) {
	skipOnRabbitMQ(t, lockedWhileDown)
	group(t)
	for owner, role := range []string{"leader", "follower"} {
		t.Run(role, func(t *testing.T) {
			b := newBroker(t)
			b.declare("sole")
			user := b.newUser()
			claimExclusives(t, b.url(user, b.nodes[owner].amqpAddr))
			whileDown(t, b.nodes[owner:owner+1], func() { claimExclusives(t, b.url(user, b.last().amqpAddr)) })
		})
	}
}

func claimExclusives(t *testing.T, url string) {
	t.Helper()
	conn, err := amqp.Dial(url)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	must(t, err)
	_, err = ch.QueueDeclare("named", false, false, true, false, nil)
	must(t, err)
	_, err = ch.Consume("sole", "", true, true, false, false, nil)
	must(t, err)
}

// awaitEvents publishes a new event again and again, until it comes out of all three queues.
func awaitEvents(b *broker, subscriber *program) {
	b.t.Helper()
	event := rand.Text()
	body := fmt.Sprintf(`{"routing_key": "", "properties": {"content_type": "text/plain"}, "payload": %q, "payload_encoding": "string"}`, event)
	for _, label := range []string{"unnamed", "named", "sole"} {
		subscriber.await("an event in the "+label+" queue", func() bool {
			// This fails while the exchange has yet to be declared.
			_ = b.last().call(http.MethodPost, "/api/exchanges/"+b.vhost+"/events/publish", body, nil)
			return strings.Contains("\n"+subscriber.Stdout(), "\n"+label+" "+event+"\n")
		})
	}
}
