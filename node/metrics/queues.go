package metrics

import (
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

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
	{"rabbitmq_queue_messages", "Messages held: ready, unacknowledged or waiting for a retry.", (*view.Queue).Messages},
	{"rabbitmq_queue_messages_ready", "Messages ready for a consumer.", func(q *view.Queue) int64 { return q.Ready }},
	{"rabbitmq_queue_messages_unacked", "Messages delivered and not yet acknowledged.", func(q *view.Queue) int64 { return q.Unacked }},
	{"rabbitmq_queue_messages_bytes", "The size of the bodies held.", func(q *view.Queue) int64 { return q.ReadyBytes + q.UnackedBytes + q.DelayedBytes }},
	{"warren_queue_messages_delayed", "Messages waiting for a retry.", func(q *view.Queue) int64 { return q.Delayed }},
}

// queueCounters have no sums, which would fall when a queue is deleted.
var queueCounters = []queueMetric{
	{"rabbitmq_queue_messages_published_total", "Messages taken in.", func(q *view.Queue) int64 { return int64(q.Published) }},
	{"rabbitmq_queue_messages_acked_total", "Deliveries acknowledged.", func(q *view.Queue) int64 { return int64(q.Acked) }},
	{"rabbitmq_queue_messages_redelivered_total", "Repeated deliveries.", func(q *view.Queue) int64 { return int64(q.Redelivered) }},
}

// perQueue serves the queues that a user may list. The parameters vhost and queue, a pattern,
// narrow them down.
type perQueue struct {
	turn chan struct{} // One scrape is built at a time, since each may take many megabytes.
}

func (p perQueue) serve(actor *manage.Actor, w http.ResponseWriter, r *http.Request) error {
	families, err := p.gather(actor, r)
	if err != nil {
		return err
	}
	gathered := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return families, nil })
	promhttp.HandlerFor(gathered, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	return nil
}

func (p perQueue) gather(actor *manage.Actor, r *http.Request) ([]*dto.MetricFamily, error) {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
	query := r.URL.Query()
	page, err := actor.Queues(query.Get("vhost"), paging.Query{Name: query.Get("queue"), Regex: true})
	return queueFamilies(page.Items), err
}

// queueFamilies does without a registry, which would hash and sort every one of a great many series.
func queueFamilies(queues []manage.Queue) (families []*dto.MetricFamily) {
	if len(queues) == 0 {
		return nil // A family must not be empty.
	}
	queueLabel, vhostLabel := new("queue"), new("vhost")
	labels := make([][]*dto.LabelPair, len(queues))
	for i := range queues {
		q := &queues[i]
		labels[i] = []*dto.LabelPair{
			{Name: queueLabel, Value: new(strings.ToValidUTF8(q.Name, "\ufffd"))}, {Name: vhostLabel, Value: &q.VHost},
		}
	}
	add := func(m queueMetric, kind dto.MetricType) {
		family := &dto.MetricFamily{Name: &m.name, Help: &m.help, Type: &kind, Metric: make([]*dto.Metric, len(queues))}
		for i := range queues {
			sample, value := &dto.Metric{Label: labels[i]}, new(float64(m.read(&queues[i].Queue)))
			if kind == dto.MetricType_GAUGE {
				sample.Gauge = &dto.Gauge{Value: value}
			} else {
				sample.Counter = &dto.Counter{Value: value}
			}
			family.Metric[i] = sample
		}
		families = append(families, family)
	}
	for _, m := range queueGauges {
		add(m, dto.MetricType_GAUGE)
	}
	for _, m := range queueCounters {
		add(m, dto.MetricType_COUNTER)
	}
	return families
}
