package ops

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
	"warren/test/traffic"
)

func wantHealth(t *testing.T, node *harness.Node, want int) {
	t.Helper()
	for _, check := range []string{"alarms", "local-alarms"} {
		status, _, err := node.Request(http.MethodGet, "/api/health/checks/"+check, "")
		must(t, err)
		equal(t, check, status, want)
	}
}

func userWith(t *testing.T, node *harness.Node, tag string) shell {
	node.Call(http.MethodPut, "/api/users/"+tag, `{"password":"p","tags":"`+tag+`"}`)
	return shellOn(t, node).as(tag, "p")
}

func TestARunawayQueueIsAnAlarmAndIsNamedToThoseWhoMaySeeIt(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, harness.Config{Binary: harness.LeanBinary(t), Args: []string{"--memory-limit=48MiB"}}).Nodes[0]
	sh, monitor, outsider := shellOn(t, node), userWith(t, node, "monitoring"), userWith(t, node, "management")
	traffic.Crowd(t, node.URL(), "secret")

	awaitSamples(t, node.HTTPURL()+"/metrics", map[string]float64{
		"warren_publishers_blocked": 1, "warren_all_publishers_blocked": 0,
		"rabbitmq_alarms_memory_used_watermark": 1, "rabbitmq_alarms_free_disk_space_watermark": 0,
		`warren_connections_blocked{cause="memory"}`: 1, `warren_connections_blocked{cause="disk"}`: 0,
	})
	open := scrape(t, node.HTTPURL()+"/metrics")
	lacks(t, open, "secret")
	if heap := sample(open, "warren_memory_heap_bytes"); heap <= 0 || heap == sample(open, "warren_memory_live_bytes") {
		t.Errorf("the heap is %v, want a reading of its own", heap)
	}
	wantHealth(t, node, http.StatusServiceUnavailable)

	status := sh.ok("status")
	contains(t, status, "1 connection, low on memory: queue 'secret")
	hasRow(t, status, "n1 low on memory, blocking publishers leader")
	contains(t, sh.ok("connections"), " blocked ", "BLOCKED-BY", "low on memory: queue 'secret")
	for _, other := range []shell{monitor, outsider} {
		hasRow(t, other.ok("status"), "Blocked 1 connection, low on memory")
		lacks(t, other.ok("status", "--json")+other.ok("connections", "--json"), "secret")
	}
	contains(t, monitor.ok("connections"), " blocked ", "low on memory")

	sh.ok("policies", "set", "short", "^secret", "max-length=1")
	awaitSamples(t, node.HTTPURL()+"/metrics", map[string]float64{"warren_publishers_blocked": 0, `warren_connections_blocked{cause="memory"}`: 0})
	wantHealth(t, node, http.StatusOK)
	lacks(t, sh.ok("status")+sh.ok("connections"), "Blocked", "blocked", "BLOCKED")
}

func TestAVirtualHostsLimitIsShownAndIsNoAlarm(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, harness.Config{}).Nodes[0]
	node.Call(http.MethodPut, "/api/queues/%2F/jobs", `{}`)
	node.Call(http.MethodPut, "/api/vhost-limits/%2F/max-messages", `{"value":3}`)
	traffic.UntilBlocked(t, node.URL(), "", "jobs")

	awaitSamples(t, node.HTTPURL()+"/metrics", map[string]float64{
		"warren_publishers_blocked": 0, "rabbitmq_alarms_memory_used_watermark": 0, `warren_connections_blocked{cause="max-messages"}`: 1,
	})
	wantHealth(t, node, http.StatusOK)
	hasRow(t, userWith(t, node, "monitoring").ok("status"), "Blocked 1 connection, vhost '/' has reached its limit max-messages")
	lacks(t, userWith(t, node, "management").ok("status"), "Blocked")
}

func TestDeadLettersThatWaitAreCountedOnTheirQueue(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, harness.Config{Binary: harness.LeanBinary(t), Args: []string{"--memory-limit=48MiB"}}).Nodes[0]
	sh, ch := shellOn(t, node), channel(t, node.URL())
	declare(t, ch, "jobs", amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "amq.fanout"})
	lacks(t, sh.ok("queues"), "DEAD-LETTERS")
	traffic.Crowd(t, node.URL(), "full")
	send(t, ch, "jobs", "abc", "de")

	awaitSamples(t, node.HTTPURL()+"/metrics", map[string]float64{"warren_queue_messages_dlx": 2, "rabbitmq_queue_messages_bytes": 5})
	for _, row := range []string{"messages 2", "messages_dlx 2", "message_bytes 5", "message_bytes_dlx 5"} {
		hasRow(t, sh.ok("queues", "show", "jobs"), row)
	}
	contains(t, sh.ok("queues"), "DEAD-LETTERS")
	contains(t, sh.ok("status"), "0 unacknowledged, 2 dead-lettered and waiting for room")
}

func TestDefinitionsThatDoNotFitStopOnlyANewCluster(t *testing.T) {
	t.Parallel()
	// Each binding of a long topic takes far more in the state than in the file.
	var bindings []string
	for i := range 3000 {
		bindings = append(bindings, fmt.Sprintf(`{"source":"amq.topic","vhost":"/","destination":"q","destination_type":"queue","routing_key":"%d%s"}`,
			i, strings.Repeat(".a", 120)))
	}
	file := tempFile(t, `{"queues":[{"name":"q","vhost":"/"}],"bindings":[`+strings.Join(bindings, ",")+`]}`)
	node := harness.New(t, harness.Config{Binary: harness.LeanBinary(t), Args: []string{"--memory-limit=64MiB"}}).Nodes[0]
	without := node.Args
	node.Args = append(node.Args, "--definitions", file)
	for range 2 { // A restart does not make it any older.
		p := harness.Run(t, node.Command())
		equal(t, "the exit code", p.Wait(), 1)
		contains(t, p.Stderr(), "the cluster is out of memory")
	}

	with := node.Args
	node.Args = without
	node.Start()
	node.WaitReady()
	shellOn(t, node).ok("queues", "declare", "jobs")
	node.Args = with
	node.Restart()
	node.WaitLogged("starting without --definitions")
	hasRow(t, shellOn(t, node).ok("status"), "Queues 1")
}

func TestAChangeThatOutlastsTheTimeoutIsNotCalledAFailure(t *testing.T) {
	t.Parallel()
	answer := make(chan struct{})
	slow := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-answer }))
	defer slow.Close()
	defer close(answer)
	sh := shell{t: t, env: []string{"WARREN_URL=" + slow.URL, "WARREN_TIMEOUT=50ms"}}
	sh.fails("may still take effect", "vhosts", "delete", "large")
	sh.fails("check that the node runs", "queues")
}
