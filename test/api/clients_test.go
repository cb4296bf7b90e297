package api_test

import (
	"net/url"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestConnectionsChannelsAndConsumers(t *testing.T) {
	c := start(t)
	c.declare("q")
	c.publish("q", "a", "b", "c")
	conn, ch := c.dial()
	c.check(ch.Confirm(false))
	c.check(ch.Qos(2, 0, false))
	_, err := ch.Consume("q", "tag", false, false, false, false, amqp.Table{"x-priority": 4})
	c.check(err)
	_, err = ch.QueueDeclare("mine", false, false, true, false, nil)
	c.check(err)

	const connection = `{"user":"guest","vhost":"$v","channels":1,"state":"running","protocol":"AMQP 0-9-1","auth_mechanism":"PLAIN",
		"ssl":false,"peer_host":"127.0.0.1","peer_port":"+","port":"+","connected_at":"+","node":"*","timeout":"+",
		"client_properties":{"connection_name":"tester"},"user_provided_name":"tester"}`
	const channel = `{"number":1,"user":"guest","vhost":"$v","confirm":true,"transactional":false,"prefetch_count":2,
		"consumer_count":1,"messages_unacknowledged":2,"connection_details":{"peer_host":"127.0.0.1"}}`
	const consumers = `[{"consumer_tag":"tag","queue":{"name":"q","vhost":"$v"},"ack_required":true,"active":true,"activity_status":"up",
		"prefetch_count":2,"exclusive":false,"arguments":{"x-priority":4},"channel_details":{"number":1,"user":"guest"}}]`
	name := connectionPath(conn)
	c.get("vhosts/$v/connections", "["+connection+"]")
	c.get("connections/"+name, connection)
	c.get("connections?page=1&name="+url.QueryEscape(conn.LocalAddr().String()+" ->"), `{"items":[`+connection+`]}`)
	c.get("connections/"+name+"/channels", "["+channel+"]")
	c.get("vhosts/$v/channels", "["+channel+"]")
	c.get("channels/"+name+url.PathEscape(" (1)"), `{"consumer_details":`+consumers+`}`)
	c.get("consumers/$v", consumers)
	c.get("queues/$v/q", `{"messages":3,"messages_ready":1,"messages_unacknowledged":2,"consumers":1,"consumer_details":`+consumers+`}`)
	c.get("queues/$v/mine", `{"exclusive":true,"owner_pid_details":{"peer_host":"127.0.0.1"}}`)
	c.want("GET channels/"+name+url.PathEscape(" (2)"), "", 404, "")

	closed := closing(conn)
	c.with("X-Reason", "time is up").want("DELETE connections/"+name, "", 204, "")
	c.wantClosed(closed, 320, "CONNECTION_FORCED - time is up")
	c.await("GET connections/"+name, 404, "")
	c.await("GET queues/$v", 200, `[{"name":"q","messages_ready":3,"consumers":0}]`)
}

func TestAUsersConnectionsAreAllClosedWhenTheyTakeSeveralRequests(t *testing.T) {
	warrenOnly(t)
	c := start(t)
	owner := c.addUser("many", "management", ".*")
	var closed []<-chan *amqp.Error
	for range 1001 {
		conn, err := owner.tryDial()
		c.check(err)
		closed = append(closed, closing(conn))
	}
	c.want("DELETE connections/username/$v-many", "", 204, "")
	for _, one := range closed {
		c.wantClosed(one, 320, "")
	}
}

func TestUsersSeeAndCloseOnlyTheirOwnConnections(t *testing.T) {
	c := start(t)
	owner, other, monitor := c.addUser("owner", "management", ".*"), c.addUser("other", "management", ".*"), c.addUser("monitor", "monitoring")
	conn, _ := owner.dial()
	name := connectionPath(conn)
	owner.get("connections", `[{"user":"$v-owner"}]`)
	owner.get("channels", `[{"user":"$v-owner"}]`)
	other.get("connections", `[]`)
	other.get("channels", `[]`)
	other.want("GET connections/"+name, "", 401, "")
	other.want("DELETE connections/"+name, "", 401, "")
	monitor.get("connections/"+name, `{"user":"$v-owner"}`)
	monitor.want("DELETE connections/"+name, "", 401, "")

	closed := closing(conn)
	c.get("connections/username/$v-owner", `[{"vhost":"$v"}]`)
	c.want("DELETE connections/username/$v-owner", "", 204, "")
	c.wantClosed(closed, 320, "")
}
