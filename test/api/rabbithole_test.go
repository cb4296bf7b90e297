package api_test

import (
	"net/http"
	"net/url"
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"
)

func failure[T any](_ T, err error) error { return err }

// TestRabbitHole drives the client behind Terraform's provider and the Kubernetes operators.
//
//nolint:bodyclose // do closes each response.
func TestRabbitHole(t *testing.T) {
	c := start(t)
	v, user := c.vhost, c.vhost+"-hole"
	hole, err := rabbithole.NewClient(shared.http[0], "guest", "guest")
	c.check(err)
	do := func(response *http.Response, err error) {
		t.Helper()
		c.check(err)
		response.Body.Close()
	}

	binding := rabbithole.BindingInfo{Source: "x", Destination: "a/q", DestinationType: "queue", RoutingKey: "a.* #"}
	do(hole.PutVhost(v, rabbithole.VhostSettings{Description: "d", Tags: rabbithole.VhostTags{"t"}}))
	do(hole.PutUser(user, rabbithole.UserSettings{PasswordHash: rabbitHash("p"), HashingAlgorithm: rabbithole.HashingAlgorithmSHA256}))
	do(hole.UpdatePermissionsIn(v, user, rabbithole.Permissions{Configure: ".*"}))
	do(hole.UpdateTopicPermissionsIn(v, user, rabbithole.TopicPermissions{Exchange: "amq.topic", Read: "r"}))
	do(hole.PutUserLimits(user, rabbithole.UserLimitsValues{"max-channels": 5}))
	do(hole.PutVhostLimits(v, rabbithole.VhostLimitsValues{"max-queues": 5}))
	do(hole.DeclareExchange(v, "x", rabbithole.ExchangeSettings{Type: "direct", Durable: true}))
	do(hole.DeclareQueue(v, "a/q", rabbithole.QueueSettings{Type: "quorum", Durable: true}))
	do(hole.DeclareBinding(v, binding))
	do(hole.PutPolicy(v, "p", rabbithole.Policy{Pattern: "q", ApplyTo: "queues", Definition: rabbithole.PolicyDefinition{"max-length": 9}}))
	do(hole.PutOperatorPolicy(v, "o", rabbithole.OperatorPolicy{Pattern: "q", ApplyTo: "queues", Definition: rabbithole.PolicyDefinition{"expires": 900000}}))
	published, err := hole.PublishToExchange(v, "x", rabbithole.PublishOptions{
		RoutingKey: binding.RoutingKey, Payload: "m", PayloadEncoding: "string", Properties: map[string]any{"delivery_mode": 2},
	})
	if c.check(err); !published.Routed {
		t.Error("the message was not routed")
	}
	conn, ch := c.dial()
	_, err = ch.Consume("a/q", "tag", false, false, false, false, amqp.Table{})
	c.check(err)
	c.await("GET queues/$v/a%2Fq", 200, `{"messages_unacknowledged":1,"consumers":1}`)
	c.await("GET vhosts/$v/channels", 200, `[{"consumer_count":1}]`)

	q, err := hole.GetQueue(v, "a/q")
	if c.check(err); q.Type != "quorum" || q.Messages != 1 || q.Policy != "p" || q.MessageStats.Publish != 1 {
		t.Errorf("queue: %+v", q)
	}
	name, err := url.PathUnescape(connectionPath(conn))
	c.check(err)
	overview, err := hole.Overview()
	c.check(err)
	// Its types are strict, so each of these fails on a field of the wrong type.
	for i, err := range []error{
		failure(hole.ListNodes()), failure(hole.GetNode(overview.Node)), failure(hole.ProtocolPorts()), failure(hole.Whoami()),
		failure(hole.GetClusterName()), failure(hole.ListFeatureFlags()), failure(hole.ListDeprecatedFeatures()),
		failure(hole.ListConnections()), failure(hole.GetConnection(name)), failure(hole.ListConnectionsOfUser("guest")),
		failure(hole.ListChannels()), failure(hole.GetChannel(name + " (1)")), failure(hole.ListConsumers()),
		failure(hole.ListVhostConnections(v)), failure(hole.ListVhostChannels(v)),
		failure(hole.ListExchanges()), failure(hole.GetExchange(v, "x")), failure(hole.ListQueues()), failure(hole.ListBindings()),
		failure(hole.PagedListQueuesWithParameters(url.Values{"page": {"1"}})),
		failure(hole.GetQueueWithParameters(v, "a/q", url.Values{"lengths_age": {"60"}, "lengths_incr": {"1"}})),
		failure(hole.ListVhosts()), failure(hole.GetVhost(v)), failure(hole.ListUsers()), failure(hole.GetUser(user)),
		failure(hole.ListUsersWithoutPermissions()), failure(hole.ListPermissions()), failure(hole.ListTopicPermissions()),
		failure(hole.GetAllUserLimits()), failure(hole.GetAllVhostLimits()), failure(hole.ListPolicies()),
		failure(hole.ListOperatorPolicies()), failure(hole.ListRuntimeParameters()), failure(hole.ListGlobalParameters()),
		failure(hole.ListDefinitions()), failure(hole.HealthCheckAlarms()), failure(hole.HealthCheckPortListener(1)),
		failure(hole.HealthCheckProtocolListener(rabbithole.AMQP091)), failure(hole.HealthCheckNodeIsQuorumCritical()),
	} {
		if err != nil {
			t.Errorf("call %d: %v", i, err)
		}
	}

	exported, err := hole.ListVhostDefinitions(v)
	c.check(err)
	do(hole.UploadVhostDefinitions(exported, v))
	bindings, err := hole.ListQueueBindingsBetween(v, "x", "a/q")
	if c.check(err); len(bindings) != 1 {
		t.Fatalf("bindings: %+v", bindings)
	}
	do(hole.DeleteBinding(v, bindings[0]))
	do(hole.CloseConnection(name))
	do(hole.PurgeQueue(v, "a/q"))
	do(hole.DeleteQueue(v, "a/q"))
	do(hole.DeleteTopicPermissionsIn(v, user, "amq.topic"))
	do(hole.DeleteUser(user))
	c.get("bindings/$v", `[]`)
	c.want("GET users/$v-hole", "", 404, "")
}
