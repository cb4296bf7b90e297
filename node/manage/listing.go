package manage

import (
	"iter"

	"warren/fsm"
	"warren/fsm/refusal"
	"warren/fsm/view"
	"warren/node/paging"
)

// readsPerHold keeps each pause of the machine to a fraction of a millisecond.
const readsPerHold = 512

// listing reads a view.Listing in short holds of the replica's lock.
type listing[T any] struct {
	view.Listing[T]
	service *Service
	keep    func(*T) bool // Nil keeps all.
}

func list[T any](s *Service, take func(*fsm.Machine) view.Listing[T]) listing[T] {
	l := listing[T]{service: s}
	s.replica.View(func(m *fsm.Machine) { l.Listing = take(m) })
	return l
}

func (l listing[T]) where(keep func(*T) bool) listing[T] {
	l.keep = keep
	return l
}

// all yields each item and its index. An item is valid until the next.
func (l listing[T]) all() iter.Seq2[int, *T] { return l.read(l.Len, func(i int) int { return i }) }

// unread yields the indexes alone, for a query that looks at no item.
func (l listing[T]) unread() iter.Seq2[int, *T] {
	return func(yield func(int, *T) bool) {
		for i := 0; i < l.Len && yield(i, nil); {
			i++
		}
	}
}

func (l listing[T]) read(count int, indexOf func(int) int) iter.Seq2[int, *T] {
	return func(yield func(int, *T) bool) {
		items := make([]T, min(count, readsPerHold))
		var exists [readsPerHold]bool
		for start := 0; start < count; start += len(items) {
			items = items[:min(len(items), count-start)]
			l.service.replica.View(func(*fsm.Machine) {
				for i := range items {
					exists[i] = l.Read(indexOf(start+i), &items[i])
				}
			})
			for i := range items {
				if exists[i] && (l.keep == nil || l.keep(&items[i])) && !yield(indexOf(start+i), &items[i]) {
					return
				}
			}
		}
	}
}

func (l listing[T]) collect() []T {
	items := []T{}
	for _, item := range l.all() {
		items = append(items, *item)
	}
	return items
}

// pageOf copies only the items that q selects.
func pageOf[T, Result any](l listing[T], q paging.Query, columns paging.Columns[T], complete func(*T) Result) (paging.Page[Result], error) {
	items := l.all()
	if l.keep == nil && q.Name == "" && columns[q.Sort] == nil {
		items = l.unread()
	}
	page, err := paging.Select(q, items, columns)
	results := make([]Result, 0, len(page.Items))
	for _, item := range l.read(len(page.Items), func(i int) int { return page.Items[i] }) {
		results = append(results, complete(item))
	}
	return paging.With(page, results), err
}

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
