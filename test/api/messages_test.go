package api_test

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
)

func TestPublishAndGet(t *testing.T) {
	c := start(t)
	c.declare("q")
	const properties = `{"content_type":"a/b","delivery_mode":2,"priority":3,"message_id":"m","timestamp":1700000000,
		"user_id":"guest","headers":{"n":1,"f":1.5,"list":["a",true],"in":{"k":"é"}}}`
	c.want("POST exchanges/$v/amq.default/publish",
		`{"routing_key":"q","payload":"/wA=","payload_encoding":"base64","properties":`+properties+`}`, 200, `{"routed":true}`)
	c.publish("q", "héllo")
	c.want("POST exchanges/$v/amq.direct/publish", publishing("nobody", "m"), 200, `{"routed":false}`)

	c.want("POST queues/$v/q/get", getting(5, "ack_requeue_true"), 200, `[
		{"payload":"/wA=","payload_encoding":"base64","payload_bytes":2,"exchange":"","routing_key":"q",
			"redelivered":false,"message_count":1,"properties":`+properties+`},
		{"payload":"héllo","payload_encoding":"string","payload_bytes":6,"message_count":0}]`)
	c.want("POST queues/$v/q/get", getting(1, "ack_requeue_false"), 200, `[{"payload_bytes":2,"redelivered":true}]`)
	c.want("POST queues/$v/q/get", `{"count":"1","ackmode":"reject_requeue_false","encoding":"base64","truncate":1}`,
		200, `[{"payload":"aA==","payload_bytes":6}]`)
	c.want("POST queues/$v/q/get", getting(1, "ack_requeue_false"), 200, `[]`)

	c.want("POST queues/$v/q/get", `{}`, 400, `{"reason":"~ackmode"}`)
	c.want("POST queues/$v/none/get", getting(1, "ack_requeue_true"), 404, "")
	c.want("POST exchanges/$v/none/publish", publishing("q", "m"), 404, "")
	c.want("POST exchanges/$v/amq.default/publish", `{}`, 400, `{"reason":"~routing_key"}`)

	warrenOnly(t)
	for field, properties := range map[string]string{
		"user_id": `{"user_id":"other"}`, "expiration": `{"expiration":"soon"}`, "priority": `{"priority":256}`, "headers": `{"headers":1}`,
	} {
		c.want("POST exchanges/$v/amq.default/publish", `{"routing_key":"q","payload":"","payload_encoding":"string","properties":`+properties+`}`,
			400, `{"reason":"~`+field+`"}`)
	}
	c.get("queues/$v/q", `{"messages":0}`)
}

func TestPeekChangesNothing(t *testing.T) {
	warrenOnly(t)
	c := start(t)
	c.declare("q")
	c.publish("q", "a", "b", "c", "d")
	c.get("queues/$v/q/messages?offset=1&count=2", `[
		{"payload":"b","payload_encoding":"string","redelivered":false,"message_count":2,"routing_key":"q","properties":{}},
		{"payload":"c","message_count":1}]`)
	c.get("queues/$v/q/messages?offset=9", `[]`)
	c.get("queues/$v/q/messages?count=0", `[]`)
	for _, query := range []string{"offset=-1", "count=x", "count=10001"} {
		c.want("GET queues/$v/q/messages?"+query, "", 400, "")
	}
	c.addUser("blind", "management", "^other$").want("GET queues/$v/q/messages", "", 401, `{"reason":"~read access to queue 'q'"}`)
	c.get("queues/$v/q", `{"messages_ready":4,"message_stats":{"deliver_get":0}}`)
	c.want("POST queues/$v/q/get", getting(2, "ack_requeue_false"), 200, `[{"payload":"a","redelivered":false},{"payload":"b","redelivered":false}]`)
}

func TestOthersCannotPeekAtAnExclusiveQueue(t *testing.T) {
	warrenOnly(t)
	c := start(t)
	owner, other := c.addUser("owner", "management", ".*"), c.addUser("other", "monitoring", ".*")
	_, ch := owner.dial()
	_, err := ch.QueueDeclare("replies", false, false, true, false, nil)
	c.check(err)
	c.publish("replies", "private")
	other.want("GET queues/$v/replies/messages", "", 401, `{"reason":"~exclusive"}`)
	owner.get("queues/$v/replies/messages", `[{"payload":"private"}]`)
	c.get("queues/$v/replies/messages", `[{"payload":"private"}]`)
}

func TestRedrive(t *testing.T) {
	warrenOnly(t)
	c := start(t)
	c.declare("dead", "other")
	c.want("PUT queues/$v/work", `{"arguments":{"x-dead-letter-exchange":"","x-dead-letter-routing-key":"dead"}}`, 201, "")
	c.publish("work", "a", "b", "c")
	c.want("POST queues/$v/work/get", getting(3, "reject_requeue_false"), 200, "")
	c.publish("dead", "never died")
	c.get("queues/$v/dead/messages?count=1", `[{"payload":"a","properties":{"headers":{"x-death":[{"queue":"work","reason":"rejected","count":1}]}}}]`)

	c.addUser("reader", "management", "^dead$").want("POST queues/$v/dead/redrive", "", 401, `{"reason":"~write access"}`)
	c.addUser("writer", "management", "^work$").want("POST queues/$v/dead/redrive", "", 401, `{"reason":"~read access"}`)
	c.want("POST queues/$v/dead/redrive", `{"to":"none"}`, 404, "")
	c.want("POST queues/$v/dead/redrive", `{"count":0}`, 400, "")
	c.want("POST queues/$v/dead/redrive", `{"count":1,"to":"other"}`, 200, `{"moved":1}`)
	c.want("POST queues/$v/dead/redrive", "", 200, `{"moved":2,"no_target":1}`)
	c.get("queues/$v/other/messages", `[{"payload":"a"}]`)
	c.get("queues/$v/work/messages", `[{"payload":"b"},{"payload":"c"}]`)
	c.get("queues/$v/dead/messages", `[{"payload":"never died"}]`)
}

func TestRatesAndSamples(t *testing.T) {
	c := start(t)
	c.declare("q")
	_, ch := c.dial()
	deliveries, err := ch.Consume("q", "", false, false, false, false, nil)
	c.check(err)
	const moving = `{"message_stats":{"publish_details":{"rate":"+"},"deliver_get_details":{"rate":"+"},"ack_details":{"rate":"+"}}}`
	for _, path := range []string{"queues/$v/q", "vhosts/$v", "overview"} {
		harness.Eventually(t, "rates", func() error {
			c.check(ch.Publish("", "q", false, false, amqp.Publishing{}))
			c.check(receive(c, deliveries).Ack(false))
			return c.mismatch(path, c.send("GET "+path, ""), 200, moving)
		})
	}
	harness.Eventually(t, "samples", func() error {
		var q struct {
			Details struct{ Samples []struct{ Timestamp int64 } } `json:"messages_details"`
		}
		c.decode(c.get("queues/$v/q?lengths_age=60&lengths_incr=1", ""), &q)
		if s := q.Details.Samples; len(s) < 2 || s[0].Timestamp <= s[1].Timestamp {
			return fmt.Errorf("want samples, newest first: %v", s)
		}
		return nil
	})
}

func TestALongListingCannotAskForAllSamples(t *testing.T) {
	warrenOnly(t)
	c := start(t)
	queues := make([]string, 501)
	for i := range queues {
		queues[i] = fmt.Sprintf(`{"name":"q%d"}`, i)
	}
	c.want("POST definitions/$v", `{"queues":[`+strings.Join(queues, ",")+`]}`, 204, "")
	c.want("GET queues/$v?lengths_age=600&lengths_incr=1", "", 400, `{"reason":"~too many samples"}`)
	c.get("queues/$v?lengths_age=600&lengths_incr=1&page=1", `{"item_count":100}`)
	c.get("queues/$v?lengths_age=60&lengths_incr=60", "")
}
