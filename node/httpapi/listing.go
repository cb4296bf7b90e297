package httpapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"warren/fsm/refusal"
	"warren/node/definitions"
	"warren/node/manage"
	"warren/node/paging"
)

// selection reads the parameters of a listing. As on RabbitMQ, name filters only with page.
func (r *request) selection() (paging.Query, error) {
	q := paging.Query{Sort: r.query.Get("sort"), Reverse: r.flag("sort_reverse")}
	if r.query.Get("page") == "" {
		return q, nil
	}
	page, pageErr := r.number("page", 0)
	size, sizeErr := r.number("page_size", paging.DefaultSize)
	if err := cmp.Or(pageErr, sizeErr); err != nil {
		return q, err
	}
	if page < 1 || size < 1 {
		return q, refusal.Field("page", "'page' and 'page_size' count from 1")
	}
	q.Page, q.Size, q.Name, q.Regex = page, size, r.query.Get("name"), r.flag("use_regex")
	return q, nil
}

// paged answers with a listing that is selected before it is described.
func paged[T, Description any](r *request, list func(string, paging.Query) (manage.Selection[T], error), describe func(T) Description) (any, error) {
	q, err := r.selection()
	if err != nil {
		return nil, err
	}
	page, err := list(r.vhost(), q)
	if err := cmp.Or(err, r.checkSamples(len(page.Items))); err != nil {
		return nil, err
	}
	return answerPage(r, page, func(item *T) any { return describe(*item) })
}

// listed is listedRows for items that are at hand.
func listed[T any](r *request, items []T, err error) (any, error) {
	const itemCost = 512
	r.Reserve(int64(len(items)) * itemCost)
	return listedRows(r, manage.RowsOf(items), err)
}

// listedRows answers with a listing that it can sort by any field of its JSON.
func listedRows[T any](r *request, rows manage.Rows[T], err error) (any, error) {
	if err != nil {
		return nil, err
	}
	q, err := r.selection()
	if err != nil {
		return nil, err
	}
	columns := paging.Columns[T]{}
	for _, column := range []string{"name", q.Sort} {
		if column != "" {
			columns[column] = func(item *T) paging.Key { return keyOf(item, column) }
		}
	}
	page, err := rows.Select(q, columns)
	if err != nil {
		return nil, err
	}
	return answerPage(r, page, func(item *T) any { return item })
}

// answerPage describes and writes one item at a time.
func answerPage[T any](r *request, selected manage.Selection[T], describe func(*T) any) (any, error) {
	page, columns := selected.Page, r.columns()
	if page.Page > max(page.Pages, 1) {
		return problem(http.StatusBadRequest, "page_out_of_range",
			fmt.Sprintf("Page out of range, page: %d page size: %d, len: %d", page.Page, page.Size, page.Filtered)), nil
	}
	writeItems := func(s *stream) (int, error) {
		return array(s, selected.Rows.All(), func(_ int, item *T) error {
			if columns != nil {
				return s.value(columns.pick(encode(describe(item))), 0, 0)
			}
			return s.value(describe(item), 0, 0)
		})
	}
	return r.stream(func(s *stream) error {
		if page.Page == 0 {
			_, err := writeItems(s)
			return err
		}
		opened := s.openObject(map[string]int{
			"filtered_count": page.Filtered,
			"total_count":    page.Total,
			"page":           page.Page,
			"page_count":     page.Pages,
			"page_size":      page.Size,
		}, "items")
		count, err := writeItems(s)
		return cmp.Or(opened, err, s.text(fmt.Sprintf(`,"item_count":%d}`, count)))
	})
}

// one answers with a single object.
func (r *request) one(object any, err error) (any, error) {
	if columns := r.columns(); columns != nil && err == nil {
		return columns.pick(encode(object)), nil
	}
	return object, err
}

func encode(value any) json.RawMessage {
	encoded, _ := json.Marshal(value) // Nothing that the API describes can fail to encode.
	return encoded
}

// fieldsOf returns nil for what is not an object.
func fieldsOf(value json.RawMessage) (fields map[string]json.RawMessage) {
	_ = json.Unmarshal(value, &fields)
	return fields
}

func keyOf(item any, column string) (key paging.Key) {
	value := encode(item)
	for name := range strings.SplitSeq(column, ".") {
		value = fieldsOf(value)[name]
	}
	if json.Unmarshal(value, &key.Number) != nil && json.Unmarshal(value, &key.Text) != nil {
		key.Text = string(value)
	}
	return key
}

// columnTree names fields, and the fields within them. A nil tree is the whole value.
type columnTree map[string]columnTree

// columns reads a parameter such as "name,message_stats.publish".
func (r *request) columns() columnTree {
	if r.query.Get("columns") == "" {
		return nil
	}
	tree := columnTree{}
	for column := range strings.SplitSeq(r.query.Get("columns"), ",") {
		tree.add(strings.TrimSpace(column), maxColumnDepth)
	}
	return tree
}

const maxColumnDepth = 8

func (t columnTree) add(column string, depth int) {
	name, rest, nested := strings.Cut(column, ".")
	inner, seen := t[name]
	switch {
	case !nested || depth == 0:
		t[name] = nil
	case !seen:
		t[name] = columnTree{}
		t[name].add(rest, depth-1)
	case inner != nil:
		inner.add(rest, depth-1)
	}
}

func (t columnTree) pick(value json.RawMessage) any {
	if t == nil {
		return value
	}
	var list []json.RawMessage
	if value[0] == '[' && json.Unmarshal(value, &list) == nil {
		return definitions.Each(list, t.pick)
	}
	picked := map[string]any{}
	for name, field := range fieldsOf(value) {
		if inner, wanted := t[name]; wanted {
			picked[name] = inner.pick(field)
		}
	}
	return picked
}
