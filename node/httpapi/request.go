package httpapi

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"warren/fsm/refusal"
	"warren/node/definitions"
	"warren/node/manage"
)

// maxBodySize holds for all bodies but messages and definitions.
const maxBodySize = 1 << 20

// decodedCost is the most memory that a byte of JSON takes once it is decoded.
const decodedCost = 16

// request is a request of a user who has logged in.
type request struct {
	*manage.Actor
	service *manage.Service
	http    *http.Request
	writer  http.ResponseWriter
	query   url.Values
}

func (r *request) ctx() context.Context { return r.http.Context() }

// path returns a named segment, or "" if the route has none of that name.
func (r *request) path(name string) string { return r.http.PathValue(name) }

func (r *request) vhost() string { return r.path("vhost") }

func (r *request) exchange() string {
	if name := r.path("exchange"); name != "amq.default" {
		return name
	}
	return ""
}

func (r *request) flag(name string) bool { return r.query.Get(name) == "true" }

func (r *request) number(name string, absent int) (int, error) {
	if r.query.Get(name) == "" {
		return absent, nil
	}
	n, err := strconv.Atoi(r.query.Get(name))
	if err != nil {
		return 0, refusal.Field(name, "'%s' must be a whole number", name)
	}
	return n, nil
}

// read returns the body, unless it is larger than limit. It calls reserve for each stretch of the
// body before reading it: just once, if the length is known.
func (r *request) read(limit int64, reserve func(bytes int64) error) (body []byte, err error) {
	tooLarge := fmt.Errorf("%w: the limit here is %d bytes", &http.MaxBytesError{Limit: limit}, limit)
	if r.http.ContentLength > limit {
		return nil, tooLarge
	}
	for {
		stretch := r.http.ContentLength
		if stretch < 0 {
			stretch = min(max(1<<10, int64(len(body))/2), limit+1-int64(len(body)))
		}
		if err := reserve(stretch); err != nil {
			return nil, err
		}
		body = slices.Grow(body, int(stretch))
		n, err := io.Copy(appender{&body}, io.LimitReader(r.http.Body, stretch))
		switch {
		case err != nil:
			return nil, refusal.Field("", "cannot read the request: %v", err)
		case int64(len(body)) > limit:
			return nil, tooLarge
		case n < stretch || r.http.ContentLength >= 0:
			return body, nil
		}
	}
}

type appender struct{ to *[]byte }

func (a appender) Write(p []byte) (int, error) {
	*a.to = append(*a.to, p...)
	return len(p), nil
}

// decode reads a JSON object that must have some fields. No body is the empty object.
func (r *request) decode(into any, required ...string) error {
	return r.decodeUpTo(maxBodySize, decodedCost, into, required...)
}

func (r *request) decodeUpTo(limit, costPerByte int64, into any, required ...string) error {
	body, err := r.read(limit, func(bytes int64) error {
		r.Reserve(bytes * costPerByte)
		return nil
	})
	if err != nil {
		return err
	}
	if len(bytes.TrimSpace(body)) == 0 {
		body = []byte("{}")
	}
	var fields map[string]definitions.Span
	if err := definitions.Decode(body, &fields); err != nil {
		return err
	}
	for _, name := range required {
		if value, ok := fields[name]; !ok || string(value) == "null" {
			return refusal.Field(name, "'%s' is missing", name)
		}
	}
	return definitions.Decode(body, into)
}
