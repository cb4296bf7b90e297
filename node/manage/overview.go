package manage

import (
	"cmp"
	"slices"

	"warren/fsm"
	"warren/fsm/view"
	"warren/node/rates"
)

// Overview sums up all that a user may see.
type Overview struct {
	view.Meter
	Rates       rates.Rates
	ClusterName string

	Queues, Exchanges, Connections, Channels, Consumers int
}

// Overview returns the totals of the cluster or, for a user who is no monitor, of their own
// virtual hosts and connections.
func (a *Actor) Overview() Overview {
	s, vhosts := a.service, a.monitored()
	o := Overview{ClusterName: a.ClusterName(), Queues: s.queues(vhosts).count, Exchanges: s.exchanges(vhosts).count}
	several := new(sum)
	for _, total := range s.vhostMeters(vhosts, func(*view.Meter) {}) {
		o.Add(total)
		o.Rates.Add(s.recorder.Rates(total.ID))
		several.ids = append(several.ids, total.ID)
	}
	if o.ID = several; a.IsMonitor() {
		o.ID = wholeCluster{}
	}
	for range a.connections("").All() {
		o.Connections++
	}
	for _, ch := range a.channels("").All() {
		o.Channels++
		o.Consumers += ch.Consumers
	}
	return o
}

// Concern is why a queue needs attention. The more urgent is the lower.
type Concern int

// The concerns.
const (
	Parked     Concern = iota // It is a parking queue that holds messages.
	Stuck                     // Its dead letters wait for room.
	Growing                   // Its consumers are falling behind.
	NoConsumer                // It holds messages that nobody is taking.
)

// Attention is a queue that an operator should look at.
type Attention struct {
	Queue
	Concern Concern
}

// A queue with consumers counts as growing only past this depth: any busy one wavers below it.
const growingDepth = 100

// Attention returns at most limit queues, the most urgent and then the deepest first, and how
// many there are in all.
func (a *Actor) Attention(limit int) (queues []Attention, total int) {
	cut := func() {
		slices.SortStableFunc(queues, func(x, y Attention) int {
			return cmp.Or(cmp.Compare(x.Concern, y.Concern), cmp.Compare(y.Ready, x.Ready))
		})
		queues = queues[:min(limit, len(queues))]
	}
	var least *Attention // No queue that is less urgent can make the list.
	for _, q := range a.service.queues(a.VHostNames()).All() {
		concern, ok := a.service.concern(q)
		if !ok {
			continue
		}
		if total++; least != nil && cmp.Or(cmp.Compare(concern, least.Concern), cmp.Compare(least.Ready, q.Ready)) >= 0 {
			continue
		}
		if queues = append(queues, Attention{a.service.withQueueRates(q), concern}); len(queues) > 2*limit && limit > 0 {
			cut()
			least = new(queues[limit-1])
		}
	}
	cut()
	return queues, total
}

func (s *Service) concern(q *view.Queue) (Concern, bool) {
	switch {
	case q.DeadLetters > 0:
		return Stuck, true
	case q.Ready == 0:
		return 0, false
	case q.Parking:
		return Parked, true
	case q.Consumers == 0:
		return NoConsumer, true
	}
	return Growing, q.Ready > growingDepth && s.recorder.Rates(q.ID).Ready > 0
}

// Unroutable returns at most limit exchanges and keys that have lately matched no queue, the
// latest first.
func (a *Actor) Unroutable(limit int) (latest []fsm.Unroutable) {
	a.service.replica.View(func(m *fsm.Machine) { latest = m.Unroutable() })
	latest = slices.DeleteFunc(latest, func(u fsm.Unroutable) bool { return !a.maySee(u.VHost) })
	return latest[:min(limit, len(latest))]
}

func (s *Service) queues(vhosts []string) Rows[view.Queue] {
	return list(s, func(m *fsm.Machine) view.Listing[view.Queue] { return m.Queues(vhosts) })
}

func (s *Service) exchanges(vhosts []string) Rows[view.Exchange] {
	return list(s, func(m *fsm.Machine) view.Listing[view.Exchange] { return m.Exchanges(vhosts) })
}
