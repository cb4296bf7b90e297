package api_test

import (
	"bytes"
	"net/url"
	"strings"
	"testing"
	"time"

	"warren/test/harness"
)

func TestWhatToolsAssume(t *testing.T) {
	c := start(t)
	// NServiceBus.
	c.get("overview", `{"rabbitmq_version":"~4.2.","disable_stats":false,"cluster_name":"*","management_version":"*"}`)
	var flags []struct{ Name, State string }
	c.decode(c.get("feature-flags", ""), &flags)
	states := map[string]string{}
	for _, flag := range flags {
		states[flag.Name] = flag.State
	}
	if states["stream_queue"] != "enabled" {
		t.Errorf("feature flags: %v", states)
	}

	// rabbitmqadmin.
	var overview struct {
		Node      string
		Listeners []any
	}
	c.decode(c.get("overview", ""), &overview)
	c.await("GET nodes/"+overview.Node, 200, `{"name":"*","running":true,"uptime":"+","run_queue":"*","processors":"+","os_pid":"*","fd_total":"*",
		"proc_total":"+","mem_limit":"+","mem_alarm":false,"disk_free_limit":"+","disk_free_alarm":false,"rates_mode":"basic",
		"enabled_plugins":"*","being_drained":false}`)
	if len(overview.Listeners) == 0 || !fits(overview.Listeners[0], map[string]any{"node": "*", "protocol": "*", "port": "+", "ip_address": "*"}) {
		t.Errorf("listeners: %v", overview.Listeners)
	}
	c.want("GET nodes/none", "", 404, "")
}

func TestHealthChecks(t *testing.T) {
	c := start(t)
	for _, check := range []string{
		"alarms", "local-alarms", "virtual-hosts", "is-in-service", "node-is-quorum-critical",
		"protocol-listener/amqp", "certificate-expiration/1/months",
	} {
		c.get("health/checks/"+check, `{"status":"ok"}`)
	}
	c.get("aliveness-test/$v", `{"status":"ok"}`)
	c.want("GET aliveness-test/nowhere", "", 404, "")
	c.want("GET health/checks/port-listener/1", "", 503, `{"status":"failed","missing":1}`)
	c.want("GET health/checks/protocol-listener/mqtt", "", 503, `{"status":"failed","missing":["mqtt"]}`)

	first, err := url.Parse(shared.amqp[0])
	c.check(err)
	c.broker = &broker{http: shared.http[:1]}
	c.get("health/checks/port-listener/"+first.Port(), `{"status":"ok"}`)
}

func TestAnAlarmFailsItsCheckAndStopsPublishing(t *testing.T) {
	warrenOnly(t)
	t.Parallel()
	c := guestOf(t, brokerOf(harness.Start(t, harness.Config{Args: []string{"--disk-free-limit", "1EB"}}).Nodes...))
	c.await("GET health/checks/alarms", 503, `{"alarms":[{"node":"n1","resource":"disk"}]}`)
	c.want("GET health/checks/local-alarms", "", 503, "")
	c.get("nodes", `[{"disk_free_alarm":true,"ready":true,"mem_heap":"+"}]`)
	c.get("overview", `{"all_publishers_blocked_by":"low on disk","blockages":[]}`)
	c.want("PUT vhosts/$v", "", 201, "")
	conn, _ := c.dial()
	c.get("connections/"+connectionPath(conn), `{"state":"blocking","blocked_by":"low on disk"}`)
	c.want("POST exchanges/%2F/amq.direct/publish", publishing("k", "m"), 503, `{"reason":"~low on disk"}`)
	c.want("PUT queues/%2F/q", "", 201, "")
}

func TestTheAPIOutlivesNodes(t *testing.T) {
	warrenOnly(t)
	t.Parallel()
	cluster := harness.Start(t, harness.Config{Size: 3})
	c := guestOf(t, brokerOf(cluster.Nodes[0]))
	c.want("PUT cluster-name", `{"name":"renamed"}`, 204, "")
	c.want("PUT vhosts/$v", "", 201, "")
	c.declare("q")
	c.publish("q", "a body to look for")
	c.get("cluster", `{"name":"renamed","leader":"`+cluster.Leader().Name+`","nodes":[{"name":"n1","address":"~:","lag":"*","role":"*"},"*","*"]}`)
	if backup := c.get("backup", ""); !bytes.Contains(backup.body, []byte("a body to look for")) ||
		!strings.HasPrefix(backup.header.Get("Content-Disposition"), "attachment") {
		t.Errorf("a backup of %d bytes lacks the message, or came with %v", len(backup.body), backup.header)
	}

	cluster.Nodes[2].Freeze()
	c.await("GET nodes", 200, `[{"running":true},{"running":true},{"name":"n3","running":false,"health":"silent"}]`)
	c.want("GET health/checks/node-is-quorum-critical", "", 503, "")
	cluster.Nodes[2].Kill()
	c.want("DELETE cluster/nodes/none", "", 404, "")
	c.want("DELETE cluster/nodes/n3", "", 204, "")
	c.await("GET cluster", 200, `{"nodes":[{"name":"n1"},{"name":"n2"}]}`)
	c.want("DELETE cluster/nodes/n3", "", 404, "")

	cluster.Nodes[1].Kill()
	c.await("GET queues/$v", 200, `[{"name":"q","messages":1,"state":"minority"}]`)
}

func TestListingsDoNotWaitForFrozenNodes(t *testing.T) {
	warrenOnly(t)
	t.Parallel()
	cluster := harness.Start(t, harness.Config{Size: 3})
	leader, followers := cluster.Leader(), cluster.Followers()
	c := guestOf(t, brokerOf(followers[0]))
	c.get("whoami", "")
	leader.Freeze()
	followers[1].Freeze()
	for _, path := range []string{"overview", "queues", "connections", "nodes"} {
		began := time.Now()
		c.get(path, "")
		took := time.Since(began)
		t.Logf("%s took %v", path, took)
		// A busy machine may add to the promised second. Waiting for the cluster would take ten.
		if took > 4*time.Second {
			t.Errorf("%s waited for the frozen nodes", path)
		}
	}
}

func TestThePortForMetricsIsNotSaidToUseTLS(t *testing.T) {
	warrenOnly(t)
	t.Parallel()
	c := guestOf(t, brokerOf(harness.Start(t, harness.Config{Args: []string{"--metrics-addr", "127.0.0.1:0"}}).Nodes...))
	c.await("GET overview", 200, `{"listeners":[{"tls":false},{"tls":false},{"protocol":"http/prometheus","tls":false}]}`)
}
