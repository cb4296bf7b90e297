package death

import (
	"cmp"
	"slices"
)

// Compare orders histories by their contents, and nil first.
func Compare(a, b *History) int {
	switch {
	case a == b:
		return 0
	case a == nil || b == nil:
		return compareFlags(a != nil, b != nil)
	}
	return cmp.Or(slices.CompareFunc(a.records, b.records, record.compare),
		a.came.Compare(b.came), a.route.Compare(b.route), cmp.Compare(a.copies, b.copies))
}

func (r record) compare(other record) int {
	return cmp.Or(cmp.Compare(r.time, other.time), cmp.Compare(r.count, other.count),
		cmp.Compare(r.queue, other.queue), cmp.Compare(r.reason, other.reason), r.route.Compare(other.route),
		compareFlags(r.first, other.first), compareFlags(r.redriven, other.redriven))
}

// Compare orders routes, and the zero Route first.
func (r Route) Compare(other Route) int {
	return cmp.Or(cmp.Compare(r.Exchange, other.Exchange), cmp.Compare(r.Key, other.Key),
		compareFlags(r.HasExchange, other.HasExchange), compareFlags(r.HasKey, other.HasKey))
}

func compareFlags(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
