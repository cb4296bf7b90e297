package ops

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
)

func scrape(t *testing.T, url string) string {
	t.Helper()
	status, reply, err := fetch(plain, url)
	must(t, expect(status, reply, err))
	return string(reply)
}

// sample returns the value of a series, or -1 if there is none.
func sample(exposition, series string) float64 {
	for line := range strings.Lines(exposition) {
		if text, ok := strings.CutPrefix(line, series+" "); ok {
			value, _ := strconv.ParseFloat(strings.TrimSpace(text), 64)
			return value
		}
	}
	return -1
}

func awaitSamples(t *testing.T, url string, want map[string]float64) {
	t.Helper()
	harness.Eventually(t, "the metrics", func() error {
		exposition := scrape(t, url)
		for series, value := range want {
			if got := sample(exposition, series); got != value {
				return fmt.Errorf("%s is %v, want %v", series, got, value)
			}
		}
		return nil
	})
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	addr, certificates := harness.FreeAddr(t), newAuthority(t)
	args := append(certificates.serverFlags(), "--metrics-addr", addr, "--amqps-addr", harness.FreeAddr(t), "--default-vhost", "private")
	node := harness.Start(t, harness.Config{Args: args}).Nodes[0]
	totals, perQueue := "http://"+addr+"/metrics", "http://guest:guest@"+addr+"/metrics/per-object"

	ch := channel(t, node.URL()+"private")
	declare(t, ch, "payroll", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 0})
	declare(t, ch, "odd\"\\\xff", nil)
	send(t, ch, "payroll", "parked", "held", "ready", "ready")
	send(t, ch, "nowhere", "dropped")
	rejectHead(t, ch, "payroll", true)
	_, _, err := ch.Get("payroll", false)
	must(t, err)
	must(t, ch.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	must(t, ch.Publish("later", "", false, false, amqp.Publishing{Headers: amqp.Table{"x-delay": 3_600_000}}))

	awaitSamples(t, totals, map[string]float64{
		"rabbitmq_connections": 1, "rabbitmq_channels": 1, "rabbitmq_queues": 3,
		"rabbitmq_queue_messages": 4, "rabbitmq_queue_messages_ready": 3, "rabbitmq_queue_messages_unacked": 1,
		"rabbitmq_queue_messages_bytes": 20, "warren_messages_parked": 1, "warren_messages_delayed": 1,
		"rabbitmq_global_messages_received_total": 6, "rabbitmq_global_messages_confirmed_total": 6,
		"rabbitmq_global_messages_delivered_total": 2, "rabbitmq_global_messages_unroutable_dropped_total": 1,
		"warren_ready": 1, "warren_leader": 1, "warren_publishers_blocked": 0, `warren_member_up{member="n1"}`: 1,
	})
	open := scrape(t, node.HTTPURL()+"/metrics")
	lacks(t, open, "payroll", "private", "guest")
	if commits := sample(open, "warren_commit_latency_seconds_count"); commits < 5 || sample(open, "warren_commit_latency_seconds_sum") <= 0 {
		t.Errorf("%v commits were timed, want one for each confirm at least", commits)
	}

	named := scrape(t, perQueue)
	equal(t, "ready in one queue", sample(named, `rabbitmq_queue_messages_ready{queue="payroll",vhost="private"}`), 2)
	lacks(t, scrape(t, perQueue+"?queue=parked"), `queue="payroll"`)
	for _, exposition := range []string{open, named} {
		if problems, err := promlint.New(strings.NewReader(exposition)).Lint(); err != nil || len(problems) > 0 {
			t.Errorf("the exposition is faulty: %v %v", problems, err)
		}
	}
	checkDocumentedMetrics(t, open+named)

	must(t, expect(node.Request(http.MethodPut, "/api/users/outsider", `{"password": "p", "tags": "management"}`)))
	equal(t, "the queues of a user with no permissions", scrape(t, "http://outsider:p@"+addr+"/metrics/per-object"), "")
	for url, want := range map[string]int{
		"http://" + addr + "/metrics/per-object":             http.StatusUnauthorized,
		"http://guest:wrong@" + addr + "/metrics/per-object": http.StatusUnauthorized,
		"http://guest:guest@" + addr + "/api/overview":       http.StatusNotFound,
		"http://" + addr + "/healthz":                        http.StatusOK,
		perQueue + "?queue=(":                                http.StatusBadRequest,
	} {
		status, _, err := fetch(plain, url)
		must(t, err)
		equal(t, url, status, want)
	}

	must(t, expect(node.Request(http.MethodDelete, "/api/vhosts/private", "")))
	awaitSamples(t, totals, map[string]float64{"rabbitmq_queues": 0, "rabbitmq_global_messages_received_total": 6})
}

// checkDocumentedMetrics keeps the manual's alerts from watching a series that does not exist.
func checkDocumentedMetrics(t *testing.T, exposition string) {
	t.Helper()
	manual, err := os.ReadFile("../../docs/operations.md")
	must(t, err)
	for _, name := range regexp.MustCompile(`\b(warren|rabbitmq)_[a-z_]+[a-z]\b`).FindAllString(string(manual), -1) {
		if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[ {]`).MatchString(exposition) {
			t.Errorf("docs/operations.md names %s, which is not served", name)
		}
	}
}

func TestAnAlarmShowsInMetricsAndStatus(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, harness.Config{Args: []string{"--disk-free-limit", "1EB"}}).Nodes[0]
	awaitSamples(t, node.HTTPURL()+"/metrics", map[string]float64{
		"rabbitmq_alarms_free_disk_space_watermark": 1, "rabbitmq_alarms_memory_used_watermark": 0, "warren_publishers_blocked": 1,
	})
	hasRow(t, shellOn(t, node).ok("status"), "n1 low on disk, blocking publishers leader")
}
