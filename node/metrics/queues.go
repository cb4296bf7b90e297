package metrics

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"warren/fsm/view"
	"warren/node/manage"
	"warren/node/paging"
)

type queueMetric struct {
	name, help string
	read       func(*view.Queue) int64
}

// queueGauges appear as sums in /metrics, and for each queue in /metrics/per-object.
var queueGauges = []queueMetric{
	{"rabbitmq_queue_consumers", "Consumers.", func(q *view.Queue) int64 { return int64(q.Consumers) }},
	{"rabbitmq_queue_messages", "Messages held: ready, unacknowledged, waiting for a retry, or dead and waiting for room.", (*view.Queue).Messages},
	{"rabbitmq_queue_messages_ready", "Messages ready for a consumer.", func(q *view.Queue) int64 { return q.Ready }},
	{"rabbitmq_queue_messages_unacked", "Messages delivered and not yet acknowledged.", func(q *view.Queue) int64 { return q.Unacked }},
	{"rabbitmq_queue_messages_bytes", "The size of the bodies held.", (*view.Queue).Bytes},
	{"warren_queue_messages_delayed", "Messages waiting for a retry.", func(q *view.Queue) int64 { return q.Delayed }},
	{"warren_queue_messages_dlx", "Dead letters waiting for room where they are to go.", func(q *view.Queue) int64 { return q.DeadLetters }},
}

// queueCounters have no sums, which would fall when a queue is deleted.
var queueCounters = []queueMetric{
	{"rabbitmq_queue_messages_published_total", "Messages taken in.", func(q *view.Queue) int64 { return int64(q.Published) }},
	{"rabbitmq_queue_messages_acked_total", "Deliveries acknowledged.", func(q *view.Queue) int64 { return int64(q.Acked) }},
	{"rabbitmq_queue_messages_redelivered_total", "Repeated deliveries.", func(q *view.Queue) int64 { return int64(q.Redelivered) }},
}

// scrapeCost is mostly the compressor's.
const scrapeCost = 2 << 20

// servePerQueue serves the queues that a user may list. The parameters vhost and queue, a pattern,
// narrow them down. It writes the text format itself, since a registry would hold, hash and sort
// every one of a great many series.
func servePerQueue(actor *manage.Actor, w http.ResponseWriter, r *http.Request) error {
	actor.Reserve(scrapeCost)
	query := r.URL.Query()
	queues, err := actor.Queues(query.Get("vhost"), paging.Query{Name: query.Get("queue"), Regex: true})
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	var to io.Writer = w
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // The level is valid.
		defer zipped.Close()
		to = zipped
	}
	out := bufio.NewWriterSize(to, 16<<10)
	for _, m := range queueGauges {
		m.write(out, "gauge", queues.Rows)
	}
	for _, m := range queueCounters {
		m.write(out, "counter", queues.Rows)
	}
	_ = out.Flush() // It fails only if the client has gone.
	return nil
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func (m queueMetric) write(out *bufio.Writer, kind string, queues manage.Rows[manage.Queue]) {
	line := fmt.Appendf(nil, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", m.name, m.help, kind)
	for _, q := range queues.All() {
		line = append(append(line, m.name...), `{queue="`...)
		line = append(append(line, labelEscapes.Replace(strings.ToValidUTF8(q.Name, "\ufffd"))...), `",vhost="`...)
		line = append(append(line, labelEscapes.Replace(q.VHost)...), `"} `...)
		line = append(strconv.AppendInt(line, m.read(&q.Queue), 10), '\n')
		if _, err := out.Write(line); err != nil {
			return
		}
		line = line[:0]
	}
}
