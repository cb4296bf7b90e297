//go:build clients

package clients

import (
	"regexp"
	"strings"
	"testing"

	"warren/test/harness"
)

func TestJava(t *testing.T) {
	eachVersion(t, "AMQP_CLIENT_VERSIONS", func(_ *testing.T, b *broker, version string) {
		user, other := b.newUser(), b.create("vhosts", `{}`)
		b.permit(user, other)
		b.startAs(user, with(java("amqp-client", version, "Checks", "tutorials"), "OTHER_VHOST="+other)).succeed()
	})
}

func TestJavaDurableQueuesOutliveTheCluster(t *testing.T) {
	b := newBroker(t)
	everyVersion := func(step string) {
		for _, version := range versions(t, "AMQP_CLIENT_VERSIONS") {
			b.run(java("amqp-client", version, "Checks", step, "kept-"+version))
		}
	}
	everyVersion("store")
	whileDown(t, b.nodes, func() {})
	everyVersion("fetch")
}

func TestSpring(t *testing.T) {
	eachVersion(t, "SPRING_BOOT_VERSIONS", func(t *testing.T, b *broker, version string) {
		checks := []string{
			"template", "admin", "declaredBindings", "queueMadeByApi", "prefetchOne", "confirmsAndReturns",
			"sendAndReceive", "transactions", "transactedListener", "health",
		}
		if onRabbitMQ {
			t.Log("skipping the delayed exchange, for which RabbitMQ needs a plugin")
		} else {
			checks = append(checks, "delayedExchange")
		}
		b.declare("made-by-api")
		output := b.run(java("spring-boot", version, append([]string{"checks.Checks"}, checks...)...))
		for _, check := range checks {
			if !strings.Contains(output, "passed "+check+"\n") {
				t.Errorf("%s did not run", check)
			}
		}
	})
}

func TestPika(t *testing.T) {
	newBroker(t).run(python("-m", "unittest", "-v", "test_pika"))
}

func TestAioPika(t *testing.T) {
	newBroker(t).run(python("-m", "unittest", "-v", "test_aio_pika"))
}

func TestAmqplib(t *testing.T) {
	group(t)
	for _, pkg := range []string{"amqplib", "amqplib-0.10.3"} {
		t.Run(pkg, func(t *testing.T) {
			b := newBroker(t)
			user := b.newUser()
			url := b.url(user, b.last().amqpAddr)
			if onRabbitMQ && pkg == "amqplib-0.10.3" {
				t.Log("raising frame_max, since RabbitMQ refuses this version's 4096")
				url += "?frameMax=8192"
			}
			b.startAs(user, harness.Command{
				Binary: "node",
				Args:   []string{inRepository("test/clients/node/amqplib.test.js")},
				Env:    []string{"AMQPLIB=" + pkg, "AMQP_URL=" + url},
			}).succeed()
		})
	}
}

func TestPerfTest(t *testing.T) {
	group(t)
	received := regexp.MustCompile(`receiving rate avg: [1-9]`)
	for name, options := range map[string][]string{
		"default": nil,
		"quorum":  {"--quorum-queue", "--queue", "perf", "--confirm", "100", "--qos", "100"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBroker(t)
			user := b.newUser()
			// With counts and no time limit, it ends only once every message has arrived.
			args := []string{"com.rabbitmq.perf.PerfTest", "--uri", b.url(user, b.last().amqpAddr), "--pmessages", "20000", "--cmessages", "20000"}
			output := b.startAs(user, java("perf-test", newest(t, "PERF_TEST_VERSION"), append(args, options...)...)).succeed()
			if !received.MatchString(output) {
				t.Error("PerfTest reports no messages received")
			}
		})
	}
}
