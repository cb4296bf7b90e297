package httpapi

import (
	"math"
	"slices"

	"warren/fsm/refusal"
	"warren/fsm/view"
	"warren/node/manage"
	"warren/node/paging"
	"warren/node/rates"
)

// The counters that each kind of thing has.
var (
	queueCounters    = []string{"publish", "deliver_get", "deliver", "deliver_no_ack", "get", "get_no_ack", "get_empty", "redeliver", "ack"}
	exchangeCounters = []string{"publish_in", "publish_out", "return_unroutable", "drop_unroutable"}
	channelCounters  = slices.Concat(queueCounters, []string{"confirm", "return_unroutable", "drop_unroutable"})
)

// details is a number's rate and, if the request asked for them, its samples.
type details struct {
	Rate    float64  `json:"rate"`
	Samples []sample `json:"samples,omitempty"`
	Average *float64 `json:"avg,omitempty"`
	AvgRate *float64 `json:"avg_rate,omitempty"`
}

type sample struct {
	Sample    int64 `json:"sample"`
	Timestamp int64 `json:"timestamp"`
}

func detailsOf(rate float64, history []rates.Sample, value func(*view.Meter) int64) details {
	d := details{Rate: math.Round(rate*10) / 10}
	var total float64
	for _, s := range history {
		d.Samples = append(d.Samples, sample{value(&s.Meter), s.Time.UnixMilli()})
		total += float64(value(&s.Meter))
	}
	if len(d.Samples) > 1 {
		newest, oldest := d.Samples[0], d.Samples[len(d.Samples)-1]
		d.Average = new(total / float64(len(d.Samples)))
		d.AvgRate = new(float64(newest.Sample-oldest.Sample) * 1000 / float64(max(newest.Timestamp-oldest.Timestamp, 1)))
	}
	return d
}

// sampling reads parameters such as lengths_age and lengths_incr, which are in seconds.
func (r *request) sampling(kind string) (count, step int) {
	age, _ := r.number(kind+"_age", 0)
	step, _ = r.number(kind+"_incr", 0)
	if age <= 0 || step <= 0 {
		return 0, 0
	}
	return min(age, rates.Kept-1)/step + 1, step
}

// checkSamples keeps an answer about very many things from taking gigabytes. A page always passes.
func (r *request) checkSamples(things int) error {
	lengths, _ := r.sampling("lengths")
	traffic, _ := r.sampling("msg_rates")
	if things*max(lengths, traffic) > paging.MaxSize*rates.Kept {
		return refusal.Field("page", "too many samples for %d items: ask for a page, or for fewer samples", things)
	}
	return nil
}

// history returns the samples that the request asks for, newest first.
func (r *request) history(kind string, m *view.Meter) (samples []rates.Sample) {
	count, step := r.sampling(kind)
	if count == 0 {
		return nil
	}
	all := r.service.History(*m)
	for at := len(all) - 1; at >= 0 && len(samples) < count; at -= step {
		samples = append(samples, all[at])
	}
	return samples
}

// messageStats is nil, and left out, for what has seen no message.
func (r *request) messageStats(m *view.Meter, current rates.Rates, counters []string) map[string]any {
	if m.Traffic == (view.Traffic{}) {
		return nil
	}
	stats, history := map[string]any{}, r.history("msg_rates", m)
	for _, name := range counters {
		count := manage.Counters[name]
		stats[name] = count(&m.Traffic)
		stats[name+"_details"] = detailsOf(current.Of(count), history, func(m *view.Meter) int64 { return int64(count(&m.Traffic)) })
	}
	return stats
}

type lengths struct {
	Messages        int64   `json:"messages"`
	MessagesDetails details `json:"messages_details"`
	Ready           int64   `json:"messages_ready"`
	ReadyDetails    details `json:"messages_ready_details"`
	Unacked         int64   `json:"messages_unacknowledged"`
	UnackedDetails  details `json:"messages_unacknowledged_details"`
	Delayed         int64   `json:"messages_delayed"`
	DeadLetters     int64   `json:"messages_dlx"`
}

func (r *request) lengths(m *view.Meter, current rates.Rates) lengths {
	history := r.history("lengths", m)
	return lengths{
		Messages:        m.Messages(),
		MessagesDetails: detailsOf(current.Messages, history, func(m *view.Meter) int64 { return m.Messages() }),
		Ready:           m.Ready,
		ReadyDetails:    detailsOf(current.Ready, history, func(m *view.Meter) int64 { return m.Ready }),
		Unacked:         m.Unacked,
		UnackedDetails:  detailsOf(current.Unacked, history, func(m *view.Meter) int64 { return m.Unacked }),
		Delayed:         m.Delayed,
		DeadLetters:     m.DeadLetters,
	}
}
