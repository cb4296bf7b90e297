package manage

import (
	"context"
	"time"
	"weak"

	"warren/fsm"
	"warren/fsm/view"
	"warren/node/rates"
)

// Counters gives the counts of messages by their names in the HTTP API.
var Counters = map[string]func(*view.Traffic) uint64{
	"publish":           func(t *view.Traffic) uint64 { return t.Published },
	"publish_in":        func(t *view.Traffic) uint64 { return t.Published },
	"publish_out":       func(t *view.Traffic) uint64 { return t.Routed },
	"confirm":           func(t *view.Traffic) uint64 { return t.Confirmed },
	"return_unroutable": func(t *view.Traffic) uint64 { return t.Returned },
	"drop_unroutable":   func(t *view.Traffic) uint64 { return t.Unroutable - t.Returned },
	"deliver_get":       func(t *view.Traffic) uint64 { return t.Delivered },
	"deliver":           func(t *view.Traffic) uint64 { return t.Consumed },
	"deliver_no_ack":    func(t *view.Traffic) uint64 { return t.ConsumedAutoAck },
	"get":               func(t *view.Traffic) uint64 { return t.Got },
	"get_no_ack":        func(t *view.Traffic) uint64 { return t.GotAutoAck },
	"get_empty":         func(t *view.Traffic) uint64 { return t.GotEmpty },
	"redeliver":         func(t *view.Traffic) uint64 { return t.Redelivered },
	"ack":               func(t *view.Traffic) uint64 { return t.Acked },
}

// wholeCluster is the ID of the meter that sums up all virtual hosts.
type wholeCluster struct{}

// sum is the ID of a meter that adds up others.
type sum struct{ ids []any }

// History returns the last minutes of the meter of anything that an Actor has returned: one
// sample a second, oldest first.
func (s *Service) History(m view.Meter) []rates.Sample {
	if several, ok := m.ID.(*sum); ok {
		return s.recorder.History(several.ids...)
	}
	return s.recorder.History(m.ID)
}

// Run reads all meters once a second until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	var last weak.Pointer[fsm.Machine] // A node has no memory for its old machine while it loads a snapshot.
	var lastApplied uint64
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
		var machine weak.Pointer[fsm.Machine]
		s.replica.View(func(m *fsm.Machine) { machine = weak.Make(m) })
		now, applied := time.Now(), s.replica.Group().Status().Applied
		switch {
		case machine == last && applied == lastApplied:
			s.recorder.Repeat(now)
			continue
		case !s.replica.Ready():
			last = weak.Pointer[fsm.Machine]{} // Catching up is not traffic.
			continue
		case machine != last:
			s.recorder.Reset()
		}
		last, lastApplied = machine, applied
		s.sample()
		s.recorder.Finish(now)
	}
}

func (s *Service) sample() {
	var vhosts []string
	for _, v := range s.replica.Access().VHosts() {
		vhosts = append(vhosts, v.Name)
	}
	totals := s.vhostMeters(vhosts, s.recorder.Record)
	cluster := view.Meter{ID: wholeCluster{}}
	for _, total := range totals {
		cluster.Add(total)
		s.recorder.RecordTotal(total)
	}
	s.recorder.RecordTotal(&cluster)
	for _, ch := range list(s, (*fsm.Machine).Channels).All() {
		s.recorder.Record(&ch.Meter)
	}
}

// vhostMeters returns the meters of virtual hosts, whose depth is that of their queues and
// exchanges. It shows the meter of each of those to visit.
func (s *Service) vhostMeters(vhosts []string, visit func(*view.Meter)) map[string]*view.Meter {
	totals := make(map[string]*view.Meter, len(vhosts))
	s.replica.View(func(m *fsm.Machine) {
		for _, vhost := range vhosts {
			totals[vhost] = new(m.VHostMeter(vhost))
		}
	})
	for _, q := range s.queues(vhosts).All() {
		totals[q.VHost].AddDepth(q.Depth)
		visit(&q.Meter)
	}
	for _, e := range s.exchanges(vhosts).All() {
		totals[e.VHost].AddDepth(e.Depth)
		visit(&e.Meter)
	}
	return totals
}
