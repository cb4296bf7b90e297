package ui

import (
	"maps"
	"math"
	"net/url"
	"strconv"

	"warren/node/manage"
	"warren/node/paging"
)

const rowsPerPage = 50

// list is one page of a table, which the address searches, sorts and pages.
type list[T any] struct {
	paging.Page[T]
	Noun   string
	Query  paging.Query
	VHost  string
	VHosts []string // To choose from, if there is more than one.

	url             url.URL
	sortsOnlyByName bool
}

// fetcher is a listing of an actor.
type fetcher[T any] = func(vhost string, q paging.Query) (manage.Selection[T], error)

func listOf[T any](r *request, noun string, fetch fetcher[T]) (l list[T], err error) {
	l = list[T]{url: *r.URL, Noun: noun, VHost: r.query.Get("vhost"), Query: paging.Query{
		Name:    r.query.Get("q"),
		Sort:    r.query.Get("sort"),
		Reverse: r.query.Get("order") == "descending",
		Page:    r.pageNumber(),
		Size:    rowsPerPage,
	}}
	if names := r.actor.VHostNames(); len(names) > 1 {
		l.VHosts = names
	}
	selected, err := fetch(l.VHost, l.Query)
	if err == nil && l.Query.Page > max(selected.Pages, 1) {
		l.Query.Page = max(selected.Pages, 1) // The list has shrunk since the link was made.
		selected, err = fetch(l.VHost, l.Query)
	}
	l.Page = selected.Collect()
	return l, err
}

// listOfAll pages through items that are at hand, and searches the text that each is known by.
func listOfAll[T any](r *request, noun string, items []T, text func(*T) string) (list[T], error) {
	return listOfRows(r, noun, manage.RowsOf(items), text)
}

func listOfRows[T any](r *request, noun string, rows manage.Rows[T], text func(*T) string) (list[T], error) {
	l, err := listOf(r, noun, func(_ string, q paging.Query) (manage.Selection[T], error) {
		return rows.Select(q, knownBy(text))
	})
	l.VHosts, l.sortsOnlyByName = nil, true
	return l, err
}

func knownBy[T any](text func(*T) string) paging.Columns[T] {
	return paging.Columns[T]{"name": func(item *T) paging.Key { return paging.Text(text(item)) }}
}

// searching makes a search of a listing look at more than the names.
func searching[T any](fetch fetcher[T], text func(*T) string) fetcher[T] {
	return func(vhost string, q paging.Query) (manage.Selection[T], error) {
		if q.Name == "" {
			return fetch(vhost, q)
		}
		sorted, err := fetch(vhost, paging.Query{Sort: q.Sort, Reverse: q.Reverse})
		if err != nil {
			return sorted, err
		}
		return sorted.Rows.Select(paging.Query{Name: q.Name, Page: q.Page, Size: q.Size}, knownBy(text))
	}
}

func (r *request) pageNumber() int {
	number, _ := strconv.Atoi(r.query.Get("page"))
	return min(max(number, 1), math.MaxInt32/rowsPerPage)
}

// changed returns an address with some of its query replaced.
func changed(u url.URL, changes url.Values) string {
	query := u.Query()
	maps.Copy(query, changes)
	u.RawQuery = query.Encode()
	return u.RequestURI()
}

// column is the heading of a column that can be sorted by.
type column struct {
	Label, URL, Class string
	Order             string // "ascending" or "descending", if the table is sorted by it.
}

// Text returns a column that sorts from A to Z first.
func (l list[T]) Text(label, key, class string) column { return l.column(label, key, class, false) }

// Number returns a column that sorts from the largest down first.
func (l list[T]) Number(label, key, class string) column {
	return l.column(label, key, "number "+class, true)
}

func (l list[T]) column(label, key, class string, descending bool) column {
	orders := map[bool]string{false: "ascending", true: "descending"}
	c := column{Label: label, Class: class}
	if l.sortsOnlyByName && key != "name" {
		return c
	}
	if l.Query.Sort == key {
		c.Order, descending = orders[l.Query.Reverse], !l.Query.Reverse
	}
	c.URL = changed(l.url, url.Values{"sort": {key}, "order": {orders[descending]}, "page": nil})
	return c
}

// pager leads to the pages around this one.
type pager struct{ Summary, Previous, Next string }

// Pager returns the list's pager.
func (l list[T]) Pager() pager { return pagerOf(l.url, l.Query.Page, rowsPerPage, l.Filtered, l.Noun) }

func pagerOf(u url.URL, number, size, total int, noun string) pager {
	p := pager{Summary: plural(total, noun)}
	if total > size {
		p.Summary = count((number-1)*size+1) + "–" + count(min(number*size, total)) + " of " + p.Summary
	}
	if number > 1 {
		p.Previous = changed(u, url.Values{"page": {strconv.Itoa(number - 1)}})
	}
	if number*size < total {
		p.Next = changed(u, url.Values{"page": {strconv.Itoa(number + 1)}})
	}
	return p
}
