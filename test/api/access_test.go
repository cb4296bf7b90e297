package api_test

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestUsers(t *testing.T) {
	c := start(t)
	user := c.addUser("u", "management, custom")
	user.get("whoami", `{"name":"$v-u","tags":["management","custom"]}`)
	c.get("users/$v-u", fmt.Sprintf(`{"password_hash":%q,"hashing_algorithm":"rabbit_password_hashing_sha256","limits":{}}`, rabbitHash("secret")))
	c.want("PUT users/$v-u", `{"password":"nëw","tags":["monitoring"]}`, 204, "")
	user.want("GET whoami", "", 401, "")
	c.as("$v-u", "nëw").get("whoami", `{"tags":["monitoring"]}`)
	c.want("PUT users/$v-u", `{"password":"p"}`, 400, `{"reason":"~tags"}`)
	c.want("PUT users/$v-u", `{"password_hash":"","tags":"management"}`, 204, "")
	c.as("$v-u", "").want("GET whoami", "", 401, "")

	if got := c.as("", "").want("GET whoami", "", 401, ""); !strings.HasPrefix(got.header.Get("WWW-Authenticate"), "Basic") {
		t.Error("no challenge to log in")
	}
	c.want("POST users/bulk-delete", `{"users":["$v-u","nobody"]}`, 204, "")
	c.want("GET users/$v-u", "", 404, "")
	c.want("DELETE users/$v-u", "", 404, "")
}

func TestPermissions(t *testing.T) {
	c := start(t)
	c.addUser("u", "")
	const permission = `{"configure":"^(?!amq\\.).*","write":"","read":".*"}`
	c.want("GET permissions/$v/$v-u", "", 404, "")
	c.want("PUT permissions/$v/$v-u", permission, 201, "")
	c.want("PUT permissions/$v/$v-u", permission, 204, "")
	c.get("permissions/$v/$v-u", permission)
	c.get("users/$v-u/permissions", `[{"vhost":"$v"}]`)
	c.get("vhosts/$v/permissions?sort=user", `[{"user":"guest","configure":".*"},{"user":"$v-u"}]`)
	c.want("PUT permissions/$v/$v-u", `{"configure":"(","write":"","read":""}`, 400, "")
	c.want("PUT permissions/$v/$v-u", `{"read":""}`, 400, "")
	c.want("PUT permissions/$v/nobody", permission, 400, "")
	c.want("DELETE permissions/$v/$v-u", "", 204, "")
	c.want("DELETE permissions/$v/$v-u", "", 404, "")

	const topic = `{"exchange":"amq.topic","write":"^a","read":"^b"}`
	c.want("PUT topic-permissions/$v/$v-u", topic, 201, "")
	c.get("topic-permissions/$v/$v-u", "["+topic+"]")
	c.get("users/$v-u/topic-permissions", "["+topic+"]")
	c.want("DELETE topic-permissions/$v/$v-u", "", 204, "")
	c.want("GET topic-permissions/$v/$v-u", "", 404, "")
}

func TestTags(t *testing.T) {
	c := start(t)
	c.declare("q")
	users := []*client{
		c.addUser("none", "", ".*"),
		c.addUser("outsider", "management"),
		c.addUser("management", "management", ".*"),
		c.addUser("policymaker", "policymaker", ".*"),
		c.addUser("monitoring", "monitoring"),
		c.addUser("administrator", "administrator"),
	}
	const policy = `{"pattern":"^none$","definition":{"max-length":1}}`
	c.want("PUT policies/$v/p", policy, 201, "")
	c.want("PUT operator-policies/$v/p", policy, 201, "")
	for _, rule := range []struct{ allowed, request, body string }{
		{"-yyyyy", "GET overview", ""},
		{"-yyyyy", "GET vhosts", ""},
		{"--yy-y", "GET queues/$v", ""},
		{"--yy-y", "GET queues/$v/q", ""},
		{"--yy-y", "GET exchanges/$v", ""},
		{"--yy-y", "GET bindings/$v", ""},
		{"--yy--", "PUT queues/$v/q", `{"durable":true}`},
		{"--yy--", "POST queues/$v/q/get", getting(1, "ack_requeue_true")},
		{"--yy--", "DELETE queues/$v/q/contents", ""},
		{"--yy--", "POST exchanges/$v/amq.direct/publish", publishing("k", "m")},
		{"--yy-y", "GET policies/$v", ""},
		{"---y-y", "PUT policies/$v/p", policy},
		{"-----y", "PUT operator-policies/$v/p", policy},
		{"---y-y", "GET global-parameters", ""},
		{"-----y", "PUT vhost-limits/$v/max-queues", `{"value":9}`},
		{"----yy", "GET nodes", ""},
		{"-----y", "GET users", ""},
		{"-----y", "GET permissions", ""},
		{"-----y", "GET vhosts/$v", ""},
		{"-----y", "PUT vhosts/$v", `{}`},
		{"-----y", "GET definitions", ""},
		{"-----y", "POST definitions", `{"queues":[]}`},
	} {
		for i, user := range users {
			got := user.send(rule.request, rule.body)
			if allowed := rule.allowed[i] == 'y'; allowed && got.status >= 300 || !allowed && got.status != 401 {
				t.Errorf("%s as %s: %d %.100s", rule.request, user.user, got.status, got.body)
			}
		}
	}
	users[1].get("queues", `[]`)
	users[1].get("vhosts", `[]`)
	users[2].get("queues", `[{"name":"q","vhost":"$v"}]`)
	users[2].get("overview", `{"object_totals":{"queues":1}}`)

	warrenOnly(t)
	users[3].want("PUT parameters/operator_policy/$v/p", `{"value":`+policy+`}`, 401, "")
	users[3].want("PUT global-parameters/cluster_name", `{"value":"mine"}`, 401, "")
	users[4].want("GET backup", "", 401, "")
	users[4].want("DELETE cluster/nodes/none", "", 401, "")
}

func TestPermissionsApplyToOpenConnections(t *testing.T) {
	c := start(t)
	c.declare("q")
	conn, publisher := c.addUser("u", "", ".*").dial()
	consumer, err := conn.Channel()
	c.check(err)
	deliveries, err := consumer.Consume("q", "", true, false, false, false, nil)
	c.check(err)
	c.check(publisher.Publish("", "q", false, false, amqp.Publishing{}))
	receive(c, deliveries)

	warrenOnly(t) // RabbitMQ caches a channel's permissions, and never checks a consumer again.
	publisherClosed, consumerClosed := closing(publisher), closing(consumer)
	c.want("PUT permissions/$v/$v-u", `{"configure":"","write":"","read":""}`, 204, "")
	c.wantClosed(consumerClosed, 403, "read access to queue 'q'")
	c.check(publisher.Publish("", "q", false, false, amqp.Publishing{}))
	c.wantClosed(publisherClosed, 403, "write access to exchange 'amq.default'")
}

func TestTopicPermissionsHoldOverHTTP(t *testing.T) {
	c := start(t)
	user := c.addUser("u", "management", ".*")
	c.want("PUT topic-permissions/$v/$v-u", `{"exchange":"amq.topic","write":"^{username}\\.","read":""}`, 201, "")
	user.want("POST exchanges/$v/amq.topic/publish", publishing("$v-u.news", "m"), 200, "")
	warrenOnly(t) // RabbitMQ answers 400.
	user.want("POST exchanges/$v/amq.topic/publish", publishing("other.news", "m"), 401, `{"reason":"~topic 'other.news'"}`)
	user.want("POST exchanges/$v/amq.topic/publish",
		`{"routing_key":"$v-u.news","payload":"","payload_encoding":"string","properties":{"headers":{"BCC":["other.news"]}}}`, 401, "")
}

func TestDeletingAUserOrVHostClosesConnectionsOnEveryNode(t *testing.T) {
	c := start(t)
	for _, step := range []struct {
		as              *client
		request, reason string
	}{
		{c.addUser("u", "", ".*"), "DELETE users/$v-u", "user '$v-u' is deleted"},
		{c, "DELETE vhosts/$v", "vhost '$v' is"},
	} {
		var closed []<-chan *amqp.Error
		for _, node := range shared.amqp {
			on := *step.as
			on.broker = &broker{amqp: []string{node}}
			conn, _ := on.dial()
			closed = append(closed, closing(conn))
		}
		c.want(step.request, "", 204, "")
		for _, each := range closed {
			c.wantClosed(each, 320, step.reason)
		}
	}
	c.want("PUT vhosts/$v", "", 201, "")
	c.get("vhosts/$v/permissions", `[{"user":"guest"}]`)
}

func TestProtectedVHost(t *testing.T) {
	c := start(t)
	c.want("POST vhosts/$v/deletion/protection", "", 204, "")
	c.want("DELETE vhosts/$v", "", 412, "")
	c.want("DELETE vhosts/$v/deletion/protection", "", 204, "")
	c.want("DELETE vhosts/$v", "", 204, "")
	c.want("DELETE vhosts/$v", "", 404, "")
}

func TestLimitsOnMessagesAreSetShownAndCleared(t *testing.T) {
	warrenOnly(t)
	c := start(t)
	c.want("PUT vhost-limits/$v/max-messages", `{"value":5}`, 204, "")
	c.want("POST definitions/$v", `{"parameters":[{"component":"vhost-limits","name":"limits","value":{"max-message-bytes":9000000000}}]}`, 204, "")
	c.get("vhost-limits/$v", `[{"value":{"max-messages":5,"max-message-bytes":9000000000}}]`)
	c.get("definitions/$v", `{"parameters":[{"value":{"max-messages":5,"max-message-bytes":9000000000}}]}`)
	c.want("DELETE vhost-limits/$v/max-messages", "", 204, "")
	c.want("DELETE vhost-limits/$v/max-message-bytes", "", 204, "")
	c.get("vhost-limits/$v", `[]`)
}

func TestLimits(t *testing.T) {
	c := start(t)
	user := c.addUser("u", "", ".*")
	c.want("PUT vhost-limits/$v/max-queues", `{"value":1}`, 204, "")
	c.want("PUT user-limits/$v-u/max-connections", `{"value":1}`, 204, "")
	c.want("PUT vhost-limits/$v/max-things", `{"value":1}`, 400, `{"reason":"~max-things"}`)
	c.get("vhost-limits/$v", `[{"vhost":"$v","value":{"max-queues":1}}]`)
	c.get("user-limits/$v-u", `[{"user":"$v-u","value":{"max-connections":1}}]`)
	c.get("parameters/vhost-limits/$v", `[{"name":"limits","value":{"max-queues":1}}]`)

	c.declare("first")
	c.want("PUT queues/$v/second", `{"durable":true}`, 400, `{"reason":"~queue limit"}`)
	user.dial()
	if _, err := user.tryDial(); err == nil {
		t.Error("a second connection was let in")
	}
	c.want("DELETE vhost-limits/$v/max-queues", "", 204, "")
	c.want("DELETE user-limits/$v-u/max-connections", "", 204, "")
	c.declare("second")
	user.dial()
}

func TestOtherPagesAndOtherHostNamesAreRefused(t *testing.T) {
	warrenOnly(t)
	c := start(t)
	c.with("Origin", "https://elsewhere.example").want("PUT queues/$v/q", "", 403, "")
	c.with("Sec-Fetch-Site", "same-site").want("PUT queues/$v/q", "", 403, "")
	c.with("Sec-Fetch-Site", "same-origin").want("PUT queues/$v/q", "", 201, "")

	c.with("Host", "broker.example").want("GET whoami", "", 401, `{"reason":"~warren users add"}`)
	c.with("Host", "localhost:15672").get("whoami", "")
	c.addUser("u", "management").with("Host", "broker.example").get("whoami", "")
}
