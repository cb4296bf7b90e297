package death

import (
	"warren/amqpwire"
	"warren/fsm/command"
)

// Reroute gives a message as it was published the exchange and keys that it has by now.
func (h *History) Reroute(m *command.Message) {
	if h == nil {
		return
	}
	if h.route.HasExchange {
		m.Exchange = []byte(h.route.Exchange)
	}
	if h.route.HasKey {
		m.RoutingKey, m.MoreKeys = []byte(h.route.Key), nil
	}
}

// AddHeaders sets x-death and the headers of the first and last death, given the message as it
// was published. What a client put under those names is not read.
func (h *History) AddHeaders(headers amqpwire.Table, m *command.Message, p *amqpwire.Properties) {
	deaths := make([]any, len(h.records))
	for i, r := range h.records {
		entry := amqpwire.Table{
			"count":        r.count,
			"reason":       string(r.reason),
			"queue":        r.queue,
			"time":         amqpwire.Timestamp(r.time),
			"exchange":     r.route.exchange(m),
			"routing-keys": r.route.keys(m, p),
		}
		if r.first {
			r.summarise(headers, "x-first-death-", r.route.exchange(m))
			if p.Flags.Has(amqpwire.HasExpiration) {
				entry["original-expiration"] = string(p.Expiration)
			}
		}
		deaths[i] = entry
	}
	headers["x-death"] = deaths
	h.records[0].summarise(headers, "x-last-death-", h.came.exchange(m))
}

func (r record) summarise(headers amqpwire.Table, prefix, exchange string) {
	headers[prefix+"queue"] = r.queue
	headers[prefix+"reason"] = string(r.reason)
	headers[prefix+"exchange"] = exchange
}

func (r Route) exchange(m *command.Message) string {
	if r.HasExchange {
		return r.Exchange
	}
	return string(m.Exchange)
}

// keys reads the CC header and not m.MoreKeys, which would give the BCC keys away.
func (r Route) keys(m *command.Message, p *amqpwire.Properties) []any {
	if r.HasKey {
		return []any{r.Key}
	}
	keys := []any{string(m.RoutingKey)}
	if cc, ok := p.Headers.Get("CC"); ok {
		for element := range cc.Elements() {
			if key, ok := element.Bytes(); ok {
				keys = append(keys, string(key))
			}
		}
	}
	return keys
}

// LastQueueIn returns where a message last died according to its own x-death header, which it
// has if a client has published a dead letter anew.
func LastQueueIn(headers amqpwire.RawTable) (queue string, ok bool) {
	deaths, ok := headers.Get("x-death")
	if !ok {
		return "", false
	}
	for latest := range deaths.Elements() {
		entry, _ := latest.Decode().(amqpwire.Table)
		queue, ok = entry["queue"].(string)
		return queue, ok
	}
	return "", false
}
