//go:build clients

package clients

import (
	"strings"
	"testing"

	"warren/test/harness"
)

func celery(queueType string, args ...string) harness.Command {
	return with(python(args...), "QUEUE_TYPE="+queueType, "C_FORCE_ROOT=1")
}

func startWorker(b *broker, queueType string, flags ...string) *program {
	b.t.Helper()
	args := []string{"-m", "celery", "--app=celery_app", "worker", "--hostname=worker@test", "--loglevel=info"}
	worker := b.start(celery(queueType, append(args, flags...)...))
	worker.await("its start", func() bool { return strings.Contains(worker.Stderr(), "worker@test ready.") })
	return worker
}

func TestCelery(t *testing.T) {
	group(t)
	for _, queueType := range []string{"classic", "quorum"} {
		t.Run(queueType, func(t *testing.T) {
			b := newBroker(t)
			startWorker(b, queueType)
			b.run(celery(queueType, "-m", "unittest", "-v", "test_celery.TaskTest", "test_celery.RemoteControlTest"))
			if onRabbitMQ && queueType == "classic" {
				t.Log("skipping the waiting tasks: on RabbitMQ 4 the worker cannot raise its prefetch, and stalls")
				return
			}
			b.run(celery(queueType, "-m", "unittest", "-v", "test_celery.PrefetchTest"))
		})
	}
}

func TestCeleryFailover(t *testing.T) {
	group(t)
	for _, queueType := range []string{"classic", "quorum"} {
		t.Run(queueType, func(t *testing.T) {
			var flags []string
			if queueType == "classic" {
				skipOnRabbitMQ(t, "RabbitMQ's classic queues go down with their node")
			} else if onRabbitMQ {
				t.Log("turning off all that uses an exclusive queue: " + lockedWhileDown)
				flags = []string{"--without-mingle", "--without-gossip", "--without-heartbeat", "--", "worker.enable_remote_control=false"}
			}
			b := newBroker(t)
			worker := startWorker(b, queueType, flags...)
			checkFailover(b, b.start(celery(queueType, "-m", "celery_app")), worker)
			if !onRabbitMQ {
				// Remote control needs the worker's exclusive queue back, under its old name.
				b.run(celery(queueType, "-m", "unittest", "-v", "test_celery.RemoteControlTest"))
			}
		})
	}
}
