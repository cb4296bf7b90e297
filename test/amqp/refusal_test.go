package amqp_test

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// refusals map each action to the close that it must cause. Clients match on the code, on
// the class and method, and on the text, so all are RabbitMQ's.
type refusals []struct {
	name string
	do   func(c *client)
	want string
}

func (rs refusals) run(t *testing.T) {
	t.Parallel()
	for _, r := range rs {
		t.Run(r.name, func(t *testing.T) {
			c := connect(t)
			r.do(c)
			c.closedWith(r.want)
			if strings.HasPrefix(r.want, "channel") {
				c.sibling().sync()
			}
		})
	}
}

const (
	noQueue         = " NOT_FOUND - no queue 'q' in vhost '/'"
	noExchange      = " NOT_FOUND - no exchange 'x' in vhost '/'"
	noLastQueue     = " NOT_FOUND - no previously declared queue"
	defaultExchange = " ACCESS_REFUSED - operation not permitted on the default exchange"
	exclusiveUse    = "channel 403 60/20 ACCESS_REFUSED - queue 'q' in vhost '/' in exclusive use"
	locked          = " RESOURCE_LOCKED - cannot obtain exclusive access to locked queue 'q' in vhost '/'. " +
		"It could be originally declared on another connection or the exclusive property value " +
		"does not match that of the original declaration."
)

func TestMissingThings(t *testing.T) {
	refusals{
		{"passive queue", func(c *client) { c.queue("q", passive) }, "channel 404 50/10" + noQueue},
		{"passive exchange", func(c *client) { c.exchange("x", "direct", passive) }, "channel 404 40/10" + noExchange},
		{"purge", func(c *client) { c.purge("q") }, "channel 404 50/30" + noQueue},
		{"get", func(c *client) { c.poll("q") }, "channel 404 60/70" + noQueue},
		{"consume", func(c *client) { c.consume("q") }, "channel 404 60/20" + noQueue},
		{"publish", func(c *client) { c.post("x", "", text("")) }, "channel 404 60/40" + noExchange},
		{"bind a queue", func(c *client) { c.bind("amq.direct", "q", "") }, "channel 404 50/20" + noQueue},
		{"bind to an exchange", func(c *client) { c.boundQueue("x", "q", "") }, "channel 404 50/20" + noExchange},
		{"bind with both", func(c *client) { c.bind("x", "q", "") }, "channel 404 50/20" + noExchange},
		{"bind a source", func(c *client) { c.bindExchange("x", "amq.direct", "") }, "channel 404 40/30" + noExchange},
		{"bind a destination", func(c *client) { c.bindExchange("amq.direct", "x", "") }, "channel 404 40/30" + noExchange},
		{"get from the last queue", func(c *client) { c.poll("") }, "channel 404 60/70" + noLastQueue},
		{"bind the last queue", func(c *client) { c.bind("amq.direct", "", "") }, "channel 404 50/20" + noLastQueue},
		{"delete the last queue", func(c *client) { c.deleteQueue("") }, "channel 404 50/40" + noLastQueue},
		{
			"passive with no name", func(c *client) { c.queue("q"); c.queue("", passive) },
			"channel 404 50/10 NOT_FOUND - no queue '' in vhost '/'",
		},
		{
			"a name too long for the text", func(c *client) { c.queue(strings.Repeat("a", 240), passive) },
			"channel 404 50/10 NOT_FOUND - no queue 'aaaaaaaaaa...",
		},
	}.run(t)
}

func TestReservedNames(t *testing.T) {
	refusals{
		{"declare the default", func(c *client) { c.exchange("", "direct") }, "channel 403 40/10" + defaultExchange},
		{"probe the default", func(c *client) { c.exchange("", "direct", passive) }, "channel 403 40/10" + defaultExchange},
		{"delete the default", func(c *client) { c.deleteExchange("") }, "channel 403 40/20" + defaultExchange},
		{"bind to the default", func(c *client) { c.boundQueue("", "q", "k") }, "channel 403 50/20" + defaultExchange},
		{"unbind from the default", func(c *client) { c.unbind("", "q", "k") }, "channel 403 50/50" + defaultExchange},
		{"default as source", func(c *client) { c.bindExchange("", "amq.direct", "k") }, "channel 403 40/30" + defaultExchange},
		{"default as destination", func(c *client) { c.bindExchange("amq.direct", "", "k") }, "channel 403 40/30" + defaultExchange},
		{
			"declare a queue", func(c *client) { c.queue("amq.q") },
			"channel 403 50/10 ACCESS_REFUSED - queue name 'amq.q' contains reserved prefix 'amq.*'",
		},
		{
			"declare an exchange", func(c *client) { c.exchange("amq.x", "direct") },
			"channel 403 40/10 ACCESS_REFUSED - exchange name 'amq.x' contains reserved prefix 'amq.*'",
		},
		{
			"delete a built-in exchange", func(c *client) { c.deleteExchange("amq.direct") },
			"channel 403 40/20 ACCESS_REFUSED - deletion of system exchange 'amq.direct' in vhost '/' not allowed",
		},
		{
			"change a built-in exchange", func(c *client) { c.exchange("amq.direct", "fanout") },
			"channel 406 40/10 PRECONDITION_FAILED - inequivalent arg 'type' for exchange 'amq.direct' in vhost '/': " +
				"received 'fanout' but current is 'direct'",
		},
	}.run(t)
}

func TestExclusiveAccess(t *testing.T) {
	onLocked := func(do func(c *client)) func(c *client) {
		return func(c *client) { c.peer().queue("q", exclusive); do(c) }
	}
	refusals{
		{"declare", onLocked(func(c *client) { c.queue("q", exclusive) }), "channel 405 50/10" + locked},
		{"passive", onLocked(func(c *client) { c.queue("q", passive) }), "channel 405 50/10" + locked},
		{"bind", onLocked(func(c *client) { c.bind("amq.direct", "q", "") }), "channel 405 50/20" + locked},
		{"unbind", func(c *client) {
			owner := c.peer()
			owner.queue("q", exclusive)
			owner.bind("amq.direct", "q", "k")
			c.unbind("amq.direct", "q", "no such binding")
			c.must(c.Qos(1, 0, false))
			c.unbind("amq.direct", "q", "k")
		}, "channel 405 50/50" + locked},
		{"purge", onLocked(func(c *client) { c.purge("q") }), "channel 405 50/30" + locked},
		{"delete", onLocked(func(c *client) { c.deleteQueue("q") }), "channel 405 50/40" + locked},
		{"consume", onLocked(func(c *client) { c.consume("q") }), "channel 405 60/20" + locked},
		{"get", onLocked(func(c *client) { c.poll("q") }), "channel 405 60/70" + locked},
		{"lock a shared queue", func(c *client) { c.queue("q"); c.queue("q", exclusive) }, "channel 405 50/10" + locked},
		{"share a locked queue", func(c *client) { c.queue("q", exclusive); c.queue("q") }, "channel 405 50/10" + locked},
		{"consume alone, too late", func(c *client) { c.queue("q"); c.peer().consume("q"); c.consume("q", exclusive) }, exclusiveUse},
		{"join an exclusive consumer", func(c *client) { c.queue("q"); c.peer().consume("q", exclusive); c.consume("q") }, exclusiveUse},
		{"consume alone from single active", func(c *client) { c.queue("q", singleActive); c.consume("q", exclusive) }, exclusiveUse},
	}.run(t)
}

func TestFailedPreconditions(t *testing.T) {
	const failed = " PRECONDITION_FAILED - "
	publishing := func(message amqp.Publishing) func(c *client) {
		return func(c *client) { c.post("", "q", message) }
	}
	declaring := func(kind string, a args) func(c *client) {
		return func(c *client) { c.exchange("x", kind, a) }
	}
	binding := func(kind, key string, a args) func(c *client) {
		return func(c *client) { c.exchange("x", kind); c.boundQueue("x", "q", key, a) }
	}
	refusals{
		{"exchange type", declaring("nope", nil), "channel 406 40/10" + failed + "unknown exchange type 'nope'"},
		{
			"alternate exchange", declaring("direct", args{"alternate-exchange": 1}),
			"channel 406 40/10" + failed + "invalid type 'signedint' for arg 'alternate-exchange' in exchange 'x' in vhost '/'",
		},
		{
			"hash property", declaring(consistentHash, args{"hash-property": "colour"}),
			"channel 406 40/10" + failed + "Unsupported property: colour",
		},
		{
			"hash property and header", declaring(consistentHash, args{"hash-property": "message_id", "hash-header": "h"}),
			"channel 406 40/10" + failed + "hash-header and hash-property are mutually exclusive",
		},
		{"hash weight a word", binding(consistentHash, "a", nil), "channel 406 50/20" + failed + "The binding key must be..."},
		{"hash weight zero", binding(consistentHash, "0", nil), "channel 406 50/20" + failed + "The binding key must be..."},
		{"x-match value", binding("headers", "", args{"x-match": "some"}), "channel 406 50/20" + failed + "Invalid x-match field..."},
		{"x-match type", binding("headers", "", args{"x-match": 1}), "channel 406 50/20" + failed + "Invalid x-match field..."},
		{
			"exchange in use", func(c *client) { binding("direct", "", nil)(c); c.deleteExchange("x", ifUnused) },
			"channel 406 40/20" + failed + "exchange 'x' in vhost '/' in use",
		},
		{
			"queue in use", func(c *client) { c.queue("q"); c.peer().consume("q"); c.deleteQueue("q", ifUnused) },
			"channel 406 50/40" + failed + "queue 'q' in vhost '/' in use",
		},
		{
			"queue not empty", func(c *client) { c.filled("a"); c.deleteQueue("q", ifEmpty) },
			"channel 406 50/40" + failed + "queue 'q' in vhost '/' not empty",
		},
		{
			"consumer priority", func(c *client) { c.queue("q"); c.consume("q", args{"x-priority": "high"}) },
			"channel 406 60/20" + failed + "invalid arg 'x-priority' for queue 'q' in vhost '/'...",
		},
		{
			"another user's ID", publishing(amqp.Publishing{UserId: "bob"}),
			"channel 406 60/40" + failed + "user_id property set to 'bob' but authenticated user was 'guest'",
		},
		{"expiration a word", publishing(expiring("", "soon")), "channel 406 60/40" + failed + "invalid expiration 'soon'..."},
		{"expiration negative", publishing(expiring("", "-1")), "channel 406 60/40" + failed + "invalid expiration '-1'..."},
		{"expiration a fraction", publishing(expiring("", "1.5")), "channel 406 60/40" + failed + "invalid expiration '1.5'..."},
		{"CC a string", publishing(withHeaders("", amqp.Table{"CC": "a"})), "channel 406 60/40" + failed + "invalid message..."},
		{"BCC a number", publishing(withHeaders("", amqp.Table{"BCC": 1})), "channel 406 60/40" + failed + "invalid message..."},
		{
			"message too large", publishing(amqp.Publishing{Body: make([]byte, 16<<20+1)}),
			"channel 406 60/40" + failed + "message size 16777217 is larger than configured max size 16777216",
		},
		{"commit outside a transaction", func(c *client) { c.note(c.TxCommit()) }, "channel 406 90/20" + failed + "channel is not transactional"},
		{"roll back outside one", func(c *client) { c.note(c.TxRollback()) }, "channel 406 90/30" + failed + "channel is not transactional"},
		{
			"confirms in a transaction", func(c *client) { c.must(c.Tx()); c.note(c.Confirm(false)) },
			"channel 406 85/10" + failed + "cannot switch from tx to confirm mode",
		},
		{
			"a transaction with confirms", func(c *client) { c.must(c.Confirm(false)); c.note(c.Tx()) },
			"channel 406 90/10" + failed + "cannot switch from confirm to tx mode",
		},
	}.run(t)
}

func TestUnknownDeliveryTags(t *testing.T) {
	unknown := func(method string, tag int) string {
		return fmt.Sprintf("channel 406 %s PRECONDITION_FAILED - unknown delivery tag %d", method, tag)
	}
	refusals{
		{"ack", func(c *client) { c.note(c.Ack(7, false)) }, unknown("60/80", 7)},
		{"ack multiple", func(c *client) { c.note(c.Ack(7, true)) }, unknown("60/80", 7)},
		{"ack zero", func(c *client) { c.note(c.Ack(0, false)) }, unknown("60/80", 0)},
		{"reject", func(c *client) { c.note(c.Reject(7, false)) }, unknown("60/90", 7)},
		{"nack", func(c *client) { c.note(c.Nack(7, false, true)) }, unknown("60/120", 7)},
		{"in a transaction", func(c *client) { c.must(c.Tx()); c.note(c.Ack(7, false)) }, unknown("60/80", 7)},
		{"twice", func(c *client) { c.filled("a"); d := c.get("q"); c.ack(d); c.ack(d) }, unknown("60/80", 1)},
		{"auto-acked get", func(c *client) { c.filled("a"); c.ack(c.get("q", autoAck)) }, unknown("60/80", 1)},
		{"auto-acked delivery", func(c *client) { c.filled("a"); c.ack(c.consume("q", autoAck).next()) }, unknown("60/80", 1)},
		{"of another channel", func(c *client) { c.filled("a"); c.ack(c.sibling().get("q")) }, unknown("60/80", 1)},
		{
			"multiple up to a settled one",
			func(c *client) { c.filled("a b"); c.get("q"); c.ack(c.get("q")); c.note(c.Ack(2, true)) },
			unknown("60/80", 2),
		},
	}.run(t)
}

func TestUnsupportedUses(t *testing.T) {
	refusals{
		{
			"immediate", func(c *client) { c.note(c.Publish("", "", false, true, text(""))) },
			"connection 540 60/40 NOT_IMPLEMENTED - immediate=true",
		},
		{"recover in place", func(c *client) { c.recoverAll(false) }, "connection 540 60/110 NOT_IMPLEMENTED - requeue=false"},
		{"pause the flow", func(c *client) { c.note(c.Flow(false)) }, "connection 540 20/20 NOT_IMPLEMENTED - active=false"},
		{
			"reuse a consumer tag", func(c *client) { c.queue("q"); c.consumeAs("tag", "q"); c.consumeAs("tag", "q") },
			"connection 530 60/20 NOT_ALLOWED - attempt to reuse consumer tag 'tag'",
		},
		{
			"publish to an internal exchange", func(c *client) { c.exchange("x", "direct", internal); c.post("x", "", text("")) },
			"channel 403 60/40 ACCESS_REFUSED - cannot publish to internal exchange 'x' in vhost '/'",
		},
	}.run(t)
}
