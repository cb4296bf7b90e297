package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"warren/fsm/refusal"
	"warren/node/apijson"
	"warren/node/manage"
)

// maxBodySize holds for all bodies but messages and definitions.
const maxBodySize = 1 << 20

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

// read returns the body, unless it is larger than limit.
func (r *request) read(limit int64) ([]byte, error) {
	var body []byte
	var err error = &http.MaxBytesError{Limit: limit}
	if r.http.ContentLength <= limit {
		body, err = io.ReadAll(http.MaxBytesReader(r.writer, r.http.Body, limit))
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, fmt.Errorf("%w: the limit here is %d bytes", err, limit)
	} else if err != nil {
		return nil, refusal.Field("", "cannot read the request: %v", err)
	}
	return body, nil
}

// decode reads a JSON object that must have some fields. No body is the empty object.
func (r *request) decode(into any, required ...string) error {
	return r.decodeUpTo(maxBodySize, into, required...)
}

func (r *request) decodeUpTo(limit int64, into any, required ...string) error {
	body, err := r.read(limit)
	if err != nil {
		return err
	}
	if len(bytes.TrimSpace(body)) == 0 {
		body = []byte("{}")
	}
	var fields map[string]json.RawMessage
	if err := apijson.Decode(body, &fields); err != nil {
		return err
	}
	for _, name := range required {
		if value, ok := fields[name]; !ok || string(value) == "null" {
			return refusal.Field(name, "'%s' is missing", name)
		}
	}
	return apijson.Decode(body, into)
}
