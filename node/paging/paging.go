// Package paging filters, sorts and pages a listing as RabbitMQ's management API does.
package paging

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"warren/fsm/pattern"
	"warren/fsm/refusal"
)

// The sizes of a page.
const (
	DefaultSize = 100
	MaxSize     = 500
)

// Query selects part of a listing. The zero Query selects all of it, in its own order.
type Query struct {
	Name    string // Keeps the items whose name contains it, whatever the case.
	Regex   bool   // Name is a pattern.
	Sort    string // A column, by its name in the HTTP API.
	Reverse bool
	Page    int // From 1, or zero for everything.
	Size    int // Zero for DefaultSize.
}

// Page is what a Query selected. Past the last page it has no items.
type Page[T any] struct {
	Items    []T
	Page     int
	Size     int
	Pages    int
	Filtered int // How many items matched the name.
	Total    int
}

// Key is the value that an item is sorted by.
type Key struct {
	Number float64
	Text   string
}

// Number returns the key of a number.
func Number[N int | int64 | uint64 | float64](n N) Key { return Key{Number: float64(n)} }

// Text returns the key of a string.
func Text(s string) Key { return Key{Text: s} }

// Flag returns the key of a boolean.
func Flag(set bool) Key {
	if set {
		return Key{Number: 1}
	}
	return Key{}
}

// Columns gives the keys of an item by column. It must have "name" if items are filtered.
type Columns[T any] map[string]func(*T) Key

// Select returns the indexes of the items that q selects. It keeps no item, so that a listing
// need not be copied to find one page of it. An unknown column leaves the order as it is.
func Select[T any](q Query, items iter.Seq2[int, *T], columns Columns[T]) (Page[int], error) {
	page := Page[int]{Page: q.Page, Size: cmp.Or(q.Size, DefaultSize)}
	if page.Page < 0 || page.Size < 0 || page.Size > MaxSize {
		return page, refusal.Field("page", "pages count from 1 and hold 1 to %d items", MaxSize)
	}
	matches, err := q.matcher()
	if err != nil {
		return page, err
	}
	var indexes []int
	var keys []Key
	name, key := columns["name"], columns[q.Sort]
	for index, item := range items {
		page.Total++
		if q.Name != "" && !matches(name(item).Text) {
			continue
		}
		indexes = append(indexes, index)
		if key != nil {
			keys = append(keys, key(item))
		}
	}
	if key != nil {
		sortBy(keys, indexes)
	}
	if q.Reverse {
		slices.Reverse(indexes)
	}
	page.Items, page.Filtered, page.Pages = indexes, len(indexes), (len(indexes)+page.Size-1)/page.Size
	if q.Page > 0 {
		start := min(min(q.Page-1, page.Pages)*page.Size, len(indexes))
		page.Items = indexes[start:min(start+page.Size, len(indexes))]
	}
	return page, nil
}

func (q Query) matcher() (func(string) bool, error) {
	if !q.Regex {
		part := strings.ToLower(q.Name)
		return func(name string) bool { return strings.Contains(strings.ToLower(name), part) }, nil
	}
	compiled, err := pattern.CompileFilter("(?i)" + q.Name)
	if err != nil {
		return nil, refusal.Field("name", "%v", err)
	}
	return compiled.Match, nil
}

// sortBy puts indexes in the order of their keys, and keeps the order of equals.
func sortBy(keys []Key, indexes []int) {
	order := make([]int, len(keys))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		a, b := &keys[i], &keys[j]
		if a.Number != b.Number {
			return cmp.Compare(a.Number, b.Number)
		}
		return cmp.Or(strings.Compare(a.Text, b.Text), i-j)
	})
	for i, from := range order {
		order[i] = indexes[from]
	}
	copy(indexes, order)
}

// With returns a page that has p's counts and other items.
func With[From, To any](p Page[From], items []To) Page[To] {
	return Page[To]{items, p.Page, p.Size, p.Pages, p.Filtered, p.Total}
}

// Slice selects from items that are at hand.
func Slice[T any](q Query, items []T, columns Columns[T]) (Page[T], error) {
	page, err := Select(q, func(yield func(int, *T) bool) {
		for i := range items {
			if !yield(i, &items[i]) {
				return
			}
		}
	}, columns)
	selected := make([]T, len(page.Items))
	for i, index := range page.Items {
		selected[i] = items[index]
	}
	return With(page, selected), err
}
