// Package metrics serves a node's numbers to Prometheus, under RabbitMQ's names where the
// meaning is the same.
//
// Nothing is counted here but commit latency: a scrape reads the replica, which knows the whole
// cluster. Totals are open to all, and what names a queue or a virtual host needs a login.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"warren/node/allowance"
	"warren/node/httpapi"
	"warren/node/manage"
	"warren/node/replica"
)

// maxScrapes bounds the memory that those who need no login can take. A scrape past it gets a 503.
const maxScrapes = 16

// Metrics are one node's.
type Metrics struct {
	commits prometheus.Histogram
}

// New returns metrics that can be fed before the rest of the node exists.
func New() *Metrics {
	return &Metrics{prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:    "warren_commit_latency_seconds",
		Help:    "Time from sending a batch of this node's commands until it was synced on a majority and applied here.",
		Buckets: []float64{.00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10},
	})}
}

// Committed records how long a batch took.
func (m *Metrics) Committed(latency time.Duration) { m.commits.Observe(latency.Seconds()) }

// Mount adds /metrics and /metrics/per-object to mux.
func (m *Metrics) Mount(mux *http.ServeMux, service *manage.Service, r *replica.Replica, room *allowance.Allowance) {
	registry, totals := prometheus.NewRegistry(), &totals{take: service.Census}
	registry.MustRegister(
		m.commits,
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{Namespace: "rabbitmq"}),
		prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
			sink(out).node(service.NodeName(), service.Report(), r)
			sink(out).inFlight(room)
			sink(out).members(r.Group().Status())
			disk := r.Group().Disk()
			sink(out).disk(disk)
			if !disk.ReadHangs { // These wait for the machine, which may be waiting for that read.
				totals.Collect(out)
				sink(out).alarms(service)
				sink(out).format(service.Format())
			}
		}),
	)
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	mux.Handle("GET /metrics/per-object", httpapi.Guard(service, servePerQueue))
}

// sink takes the samples of one scrape. Labels are given as name, value, name, value.
type sink chan<- prometheus.Metric

func (s sink) gauge(name, help string, value float64, labels ...string) {
	s.send(prometheus.GaugeValue, name, help, value, labels)
}

func (s sink) counter(name, help string, value uint64) {
	s.send(prometheus.CounterValue, name, help, float64(value), nil)
}

func (s sink) flag(name, help string, set bool, labels ...string) {
	var value float64
	if set {
		value = 1
	}
	s.gauge(name, help, value, labels...)
}

func (s sink) send(kind prometheus.ValueType, name, help string, value float64, labels []string) {
	pairs := prometheus.Labels{}
	for i := 0; i < len(labels); i += 2 {
		pairs[labels[i]] = labels[i+1]
	}
	desc := prometheus.NewDesc(name, help, nil, pairs)
	metric, err := prometheus.NewConstMetric(desc, kind, value)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s <- metric
}
