package manage

import (
	"warren/fsm"
	"warren/fsm/refusal"
	"warren/fsm/view"
	"warren/node/paging"
)

// find looks up one thing in a virtual host.
func find[T, Result any](a *Actor, kind, vhost, name string, get func(*fsm.Machine, string, string) (T, bool), complete func(*T) Result) (none Result, err error) {
	if err := a.see(vhost); err != nil {
		return none, err
	}
	var thing T
	var found bool
	a.service.replica.View(func(m *fsm.Machine) { thing, found = get(m, vhost, name) })
	if !found {
		return none, refusal.Missing("no %s '%s' in vhost '%s'", kind, name, vhost)
	}
	return complete(&thing), nil
}

// withMeter adds the columns of numbers and rates.
func withMeter[T any](s *Service, meter func(*T) *view.Meter, columns paging.Columns[T]) paging.Columns[T] {
	for name, get := range map[string]func(*view.Meter) paging.Key{
		"messages":                func(m *view.Meter) paging.Key { return paging.Number(m.Messages()) },
		"messages_ready":          func(m *view.Meter) paging.Key { return paging.Number(m.Ready) },
		"messages_unacknowledged": func(m *view.Meter) paging.Key { return paging.Number(m.Unacked) },
		"messages_delayed":        func(m *view.Meter) paging.Key { return paging.Number(m.Delayed) },
		"messages_dlx":            func(m *view.Meter) paging.Key { return paging.Number(m.DeadLetters) },
		"messages_details.rate":   func(m *view.Meter) paging.Key { return paging.Number(s.recorder.Rates(m.ID).Messages) },
	} {
		columns[name] = func(item *T) paging.Key { return get(meter(item)) }
	}
	for name, count := range Counters {
		columns["message_stats."+name] = func(item *T) paging.Key { return paging.Number(count(&meter(item).Traffic)) }
		columns["message_stats."+name+"_details.rate"] = func(item *T) paging.Key {
			return paging.Number(s.recorder.Rates(meter(item).ID).Of(count))
		}
	}
	return columns
}
