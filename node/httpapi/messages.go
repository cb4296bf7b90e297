package httpapi

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"io"
	"iter"
	"math"
	"unicode/utf8"

	"warren/fsm/refusal"
	"warren/node/apijson"
	"warren/node/definitions"
	"warren/node/manage"
	"warren/node/replica"
)

const defaultPeekCount = 100

// message is all of a message but its payload, which may be too large to hold as text.
type message struct {
	Exchange        string        `json:"exchange"`
	RoutingKey      string        `json:"routing_key"`
	Redelivered     bool          `json:"redelivered"`
	Remaining       int           `json:"message_count"`
	Properties      apijson.Table `json:"properties"`
	PayloadBytes    int           `json:"payload_bytes"`
	PayloadEncoding string        `json:"payload_encoding"`
}

// publication leaves undecoded what may be large.
type publication struct {
	RoutingKey      string           `json:"routing_key"`
	Properties      definitions.Span `json:"properties"`
	Payload         definitions.Span `json:"payload"`
	PayloadEncoding string           `json:"payload_encoding"`
}

func publish(r *request) (any, error) {
	var p publication
	// Twice the size leaves room for base64, or for a text with many escapes.
	limit := 2*int64(r.service.MaxMessageSize()) + maxBodySize
	const copies = 3 // The request, the body and the command.
	if err := r.decodeUpTo(limit, copies, &p, "routing_key", "payload", "payload_encoding"); err != nil {
		return nil, err
	}
	properties, propertiesErr := p.properties(r)
	body, err := p.body()
	if err := cmp.Or(propertiesErr, err); err != nil {
		return nil, err
	}
	routed, err := r.Publish(r.ctx(), r.vhost(), manage.Message{Exchange: r.exchange(), RoutingKey: p.RoutingKey, Properties: properties, Body: body})
	return map[string]bool{"routed": routed}, err
}

func (p *publication) properties(r *request) (table apijson.Table, err error) {
	if len(p.Properties) > maxBodySize {
		return nil, refusal.Field("properties", "'properties' may take at most %d bytes", maxBodySize)
	}
	r.Reserve(int64(len(p.Properties)) * decodedCost)
	if len(p.Properties) > 0 {
		var field struct {
			Properties apijson.Table `json:"properties"`
		}
		// Within an object, so that an error names the field.
		err = apijson.Unmarshal([]byte(`{"properties":`+string(p.Properties)+"}"), &field)
		table = field.Properties
	}
	return table, err
}

func (p *publication) body() ([]byte, error) {
	if p.Payload[0] != '"' {
		return nil, refusal.Field("payload", "'payload' must be a string")
	}
	text := []byte(p.Payload[1 : len(p.Payload)-1])
	if bytes.IndexByte(text, '\\') >= 0 {
		var unescaped string
		if err := apijson.Unmarshal(p.Payload, &unescaped); err != nil {
			return nil, err
		}
		text = append(text[:0], unescaped...) // It is no longer, and so needs no more memory.
	}
	switch p.PayloadEncoding {
	case "string":
		return text, nil
	case "base64":
		body, err := base64.StdEncoding.AppendDecode(nil, text)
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

// answer writes each body in pieces.
func (f format) answer(r *request, messages iter.Seq2[manage.Message, error], err error) (any, error) {
	if err != nil {
		return nil, err
	}
	buffer := make([]byte, 48<<10)
	return r.stream(func(s *stream) error {
		_, err := array(s, messages, func(m manage.Message, err error) error {
			if err != nil {
				return err
			}
			return f.write(s, m, buffer)
		})
		return err
	})
}

func (f format) write(s *stream, m manage.Message, buffer []byte) error {
	d := message{
		Exchange: m.Exchange, RoutingKey: apijson.Text(m.RoutingKey), Redelivered: m.Redelivered,
		Remaining: m.Remaining, Properties: m.Properties, PayloadBytes: m.Size(), PayloadEncoding: "base64",
	}
	shown := int64(m.Size())
	if f.Truncate != nil {
		shown = int64(*f.Truncate)
	}
	asText := f.Encoding == "auto" && isText(io.LimitReader(m.Open(), shown), buffer)
	if asText {
		d.PayloadEncoding = "string"
	}
	return cmp.Or(s.openObject(d, "payload"), s.quoted(io.LimitReader(m.Open(), shown), asText, buffer), s.text("}"))
}

var errNotText = errors.New("not UTF-8")

func isText(body io.Reader, buffer []byte) bool {
	return nil == eachText(body, buffer, func(piece []byte) error {
		if !utf8.Valid(piece) {
			return errNotText
		}
		return nil
	})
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
	return body.answer(r, messages, err)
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
	return f.answer(r, messages, err)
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
