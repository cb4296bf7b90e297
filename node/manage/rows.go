package manage

import (
	"iter"
	"slices"
	"unsafe"

	"warren/fsm"
	"warren/fsm/view"
	"warren/node/paging"
)

// readsPerHold keeps each pause of the machine to a fraction of a millisecond.
const readsPerHold = 512

// What a request pays for each row, beside the few that are being read.
const (
	listedCost    = 24 // The machine's pointer to it.
	selectedCost  = 16
	sortedCost    = 128
	collectedCost = 2 << 10 // With its description, and that encoded.
)

// Rows is a listing that is read a few rows at a time, so that it may be far larger than the
// memory that a request has. Rows that have gone since it was taken are left out.
type Rows[T any] struct {
	count    int
	read     func(indexes []int, into []T, exists []bool)
	filtered bool // Some rows that exist may be left out too.
	loan     *loan
}

// list reads a view.Listing in short holds of the replica's lock.
func list[T any](s *Service, take func(*fsm.Machine) view.Listing[T]) Rows[T] {
	var l view.Listing[T]
	s.replica.View(func(m *fsm.Machine) { l = take(m) })
	if cost := int64(l.Len) * listedCost; !s.loan.tryTake(cost) {
		l = view.Listing[T]{} // Only taking it tells its size, but it must not be held in the line.
		s.loan.take(cost)
		s.replica.View(func(m *fsm.Machine) { l = take(m) })
	}
	return Rows[T]{count: l.Len, loan: s.loan, read: func(indexes []int, into []T, exists []bool) {
		s.replica.View(func(*fsm.Machine) {
			for i, index := range indexes {
				exists[i] = l.Read(index, &into[i])
			}
		})
	}}
}

// RowsOf lists items that are at hand.
func RowsOf[T any](items []T) Rows[T] {
	return Rows[T]{count: len(items), read: func(indexes []int, into []T, exists []bool) {
		for i, index := range indexes {
			into[i], exists[i] = items[index], true
		}
	}}
}

// Convert lists what convert makes of each row.
func Convert[From, To any](r Rows[From], convert func(*From) To) Rows[To] {
	var from []From
	return Rows[To]{count: r.count, filtered: r.filtered, loan: r.loan, read: func(indexes []int, into []To, exists []bool) {
		from = slices.Grow(from[:0], len(indexes))[:len(indexes)]
		r.read(indexes, from, exists)
		for i := range from {
			if exists[i] {
				into[i] = convert(&from[i])
			}
		}
	}}
}

// Where lists the rows that keep approves of.
func (r Rows[T]) Where(keep func(*T) bool) Rows[T] {
	return Rows[T]{count: r.count, filtered: true, loan: r.loan, read: func(indexes []int, into []T, exists []bool) {
		r.read(indexes, into, exists)
		for i := range into {
			exists[i] = exists[i] && keep(&into[i])
		}
	}}
}

// Then lists the rows of r, and then those of next.
func (r Rows[T]) Then(next Rows[T]) Rows[T] {
	both := Rows[T]{count: r.count + next.count, filtered: r.filtered || next.filtered, loan: r.loan}
	if both.loan == nil {
		both.loan = next.loan
	}
	both.read = func(indexes []int, into []T, exists []bool) {
		for i, index := range indexes {
			if index < r.count {
				r.read([]int{index}, into[i:i+1], exists[i:i+1])
			} else {
				next.read([]int{index - r.count}, into[i:i+1], exists[i:i+1])
			}
		}
	}
	return both
}

// Len returns how many rows there were when the listing was taken, before any filter.
func (r Rows[T]) Len() int { return r.count }

// All yields each row and its index. A row is valid until the next.
func (r Rows[T]) All() iter.Seq2[int, *T] {
	return func(yield func(int, *T) bool) {
		size := min(r.count, readsPerHold)
		indexes, rows, exists := make([]int, size), make([]T, size), make([]bool, size)
		for start := 0; start < r.count; start += size {
			n := min(size, r.count-start)
			for i := range n {
				indexes[i] = start + i
			}
			r.read(indexes[:n], rows[:n], exists[:n])
			for i := range n {
				if exists[i] && !yield(start+i, &rows[i]) {
					return
				}
			}
		}
	}
}

// unread yields the indexes alone, for a query that looks at no row.
func (r Rows[T]) unread() iter.Seq2[int, *T] {
	return func(yield func(int, *T) bool) {
		for i := 0; i < r.count && yield(i, nil); {
			i++
		}
	}
}

// collect copies up to limit rows.
func (r Rows[T]) collect(limit int) []T {
	rows := []T{}
	for _, row := range r.All() {
		if len(rows) == limit {
			break
		}
		r.loan.take(collectedCost)
		rows = append(rows, *row)
	}
	return rows
}

// some copies as many rows as half of the largest loan has room for.
func (r Rows[T]) some() []T { return r.collect(int(r.loan.most() / 2 / collectedCost)) }

// Selection is the rows that a query has selected, and the counts of its page.
type Selection[T any] struct {
	paging.Page[int]
	Rows Rows[T]
}

// Select filters, sorts and pages rows, and copies none.
func (r Rows[T]) Select(q paging.Query, columns paging.Columns[T]) (Selection[T], error) {
	rows, cost := r.All(), int64(selectedCost)
	if columns[q.Sort] != nil {
		cost = sortedCost
	} else if !r.filtered && q.Name == "" {
		rows = r.unread()
	}
	var row T
	r.loan.take(int64(r.count)*cost + int64(min(r.count, readsPerHold))*2*int64(unsafe.Sizeof(row)))
	page, err := paging.Select(q, rows, columns)
	var chosen []int
	return Selection[T]{page, Rows[T]{count: len(page.Items), loan: r.loan, read: func(indexes []int, into []T, exists []bool) {
		chosen = chosen[:0]
		for _, index := range indexes {
			chosen = append(chosen, page.Items[index])
		}
		r.read(chosen, into, exists)
	}}}, err
}

// Collect copies the selected rows, which should be one page.
func (s Selection[T]) Collect() paging.Page[T] {
	return paging.With(s.Page, s.Rows.collect(s.Rows.count))
}

// pageOf completes only the rows that q selects.
func pageOf[T, Result any](r Rows[T], q paging.Query, columns paging.Columns[T], complete func(*T) Result) (Selection[Result], error) {
	s, err := r.Select(q, columns)
	return Selection[Result]{s.Page, Convert(s.Rows, complete)}, err
}
