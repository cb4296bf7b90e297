package httpapi

import (
	"cmp"
	"encoding/base64"
	"math"
	"unicode/utf8"

	"warren/fsm/refusal"
	"warren/node/apijson"
	"warren/node/definitions"
	"warren/node/manage"
	"warren/node/replica"
)

const defaultPeekCount = 100

type message struct {
	Exchange        string        `json:"exchange"`
	RoutingKey      string        `json:"routing_key"`
	Redelivered     bool          `json:"redelivered"`
	Remaining       int           `json:"message_count"`
	Properties      apijson.Table `json:"properties"`
	Payload         string        `json:"payload"`
	PayloadBytes    int           `json:"payload_bytes"`
	PayloadEncoding string        `json:"payload_encoding"`
}

func publish(r *request) (any, error) {
	var m message
	// Twice the size leaves room for base64, or for a text with many escapes.
	limit := 2*int64(r.service.MaxMessageSize()) + maxBodySize
	if err := r.decodeUpTo(limit, &m, "routing_key", "payload", "payload_encoding"); err != nil {
		return nil, err
	}
	body, err := m.body()
	if err != nil {
		return nil, err
	}
	routed, err := r.Publish(r.ctx(), r.vhost(), manage.Message{Exchange: r.exchange(), RoutingKey: m.RoutingKey, Properties: m.Properties, Body: body})
	return map[string]bool{"routed": routed}, err
}

func (m *message) body() ([]byte, error) {
	switch m.PayloadEncoding {
	case "string":
		return []byte(m.Payload), nil
	case "base64":
		body, err := base64.StdEncoding.DecodeString(m.Payload)
		if err != nil {
			return nil, refusal.Field("payload", "'payload' is not base64: %v", err)
		}
		return body, nil
	}
	return nil, refusal.Field("payload_encoding", "'payload_encoding' must be string or base64")
}

// format says how to show bodies.
type format struct {
	Encoding string          `json:"encoding"`
	Truncate *apijson.Number `json:"truncate"`
}

func (f format) check() error {
	if f.Encoding != "auto" && f.Encoding != "base64" {
		return refusal.Field("encoding", "'encoding' must be auto or base64")
	}
	if f.Truncate != nil && *f.Truncate < 0 {
		return refusal.Field("truncate", "'truncate' must not be negative")
	}
	return nil
}

func (f format) describe(m manage.Message) message {
	d := message{
		Exchange: m.Exchange, RoutingKey: apijson.Text(m.RoutingKey), Redelivered: m.Redelivered,
		Remaining: m.Remaining, Properties: m.Properties, PayloadBytes: len(m.Body),
	}
	if f.Truncate != nil {
		m.Body = m.Body[:min(len(m.Body), int(*f.Truncate))]
	}
	if f.Encoding == "auto" && utf8.Valid(m.Body) {
		d.Payload, d.PayloadEncoding = string(m.Body), "string"
	} else {
		d.Payload, d.PayloadEncoding = base64.StdEncoding.EncodeToString(m.Body), "base64"
	}
	return d
}

var ackModes = map[string]replica.Settle{
	"ack_requeue_true":     replica.Requeue,
	"reject_requeue_true":  replica.Requeue,
	"ack_requeue_false":    replica.Ack,
	"reject_requeue_false": replica.Reject,
}

func getMessages(r *request) (any, error) {
	var body struct {
		format
		Count   apijson.Number `json:"count"`
		AckMode string         `json:"ackmode"`
	}
	if err := cmp.Or(r.decode(&body, "ackmode", "count", "encoding"), body.check()); err != nil {
		return nil, err
	}
	settle, ok := ackModes[body.AckMode]
	if !ok {
		return nil, refusal.Field("ackmode", "'ackmode' must be ack_requeue_true, ack_requeue_false, reject_requeue_true or reject_requeue_false")
	}
	messages, err := r.Get(r.ctx(), r.vhost(), r.path("name"), int(body.Count), settle)
	return definitions.Each(messages, body.describe), err
}

func peekMessages(r *request) (any, error) {
	offset, offsetErr := r.number("offset", 0)
	count, countErr := r.number("count", defaultPeekCount)
	truncate, truncateErr := r.number("truncate", math.MaxInt)
	f := format{cmp.Or(r.query.Get("encoding"), "auto"), new(apijson.Number(truncate))}
	if err := cmp.Or(offsetErr, countErr, truncateErr, f.check()); err != nil {
		return nil, err
	}
	messages, err := r.Peek(r.vhost(), r.path("name"), offset, count)
	return definitions.Each(messages, f.describe), err
}

func redrive(r *request) (any, error) {
	var body struct {
		Count *apijson.Number `json:"count"`
		To    string          `json:"to"`
	}
	if err := r.decode(&body); err != nil {
		return nil, err
	}
	count := 0
	if body.Count != nil {
		if count = int(*body.Count); count < 1 {
			return nil, refusal.Field("count", "'count' must be at least 1: leave it out to move every message")
		}
	}
	result, err := r.Redrive(r.ctx(), r.vhost(), r.path("name"), body.To, count)
	return redriven(result), err
}

type redriven struct {
	Moved     uint64 `json:"moved"`
	NoTarget  uint64 `json:"no_target,omitempty"`
	Forbidden uint64 `json:"forbidden,omitempty"`
	Full      uint64 `json:"full,omitempty"`
}
