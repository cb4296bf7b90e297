package ui

import (
	"cmp"

	"warren/amqpwire"
	"warren/node/apijson"
	"warren/node/manage"
	"warren/node/ui/form"
)

func publishToQueue(r *request) (*dialog, error) {
	q, err := r.queue()
	d := &dialog{page: r.queueHeading(q)}
	d.Intro = "The message goes straight to this queue, by way of the default exchange."
	r.askMessage(d, q.VHost, "", &form.Field{Value: q.Name})
	return d, err
}

func publishToExchange(r *request) (*dialog, error) {
	x, err := r.exchange()
	key := &form.Field{Name: "routing_key", Label: "Routing key"}
	d := (&dialog{page: r.exchangeHeading(x)}).ask(key)
	r.askMessage(d, x.VHost, x.Name, key)
	return d, err
}

// askMessage makes a dialog publish. It stays open, so that the message can be sent again.
func (r *request) askMessage(d *dialog, vhost, exchange string, key *form.Field) {
	body := &form.Field{Name: "body", Label: "Body", Kind: form.Lines}
	headers := form.TableField("headers", "Headers")
	priority := &form.Field{Name: "priority", Label: "Priority", Code: "priority", Help: "From 0 to 255."}
	texts := []*form.Field{
		{Name: "content_type", Label: "Content type", Options: []string{"application/json", "text/plain"}},
		{Name: "message_id", Label: "Message ID"},
		{Name: "correlation_id", Label: "Correlation ID"},
		{Name: "reply_to", Label: "Reply to"},
		{Name: "type", Label: "Type"},
		{Name: "expiration", Label: "Expires after", Unit: "ms"},
	}
	for _, f := range texts {
		f.Code = f.Name
	}
	d.Submit = "Publish message"
	d.ask(body)
	d.Sections = append(d.Sections,
		form.Section{Title: "Headers", Fields: []*form.Field{headers}},
		form.Section{Title: "Properties", Fields: append(texts, priority)})

	d.act = func() (notice, string, error) {
		properties, err := propertiesFrom(headers, priority, texts)
		if err != nil {
			return notice{}, "", err
		}
		routed, err := r.actor.Publish(r.Context(), vhost, manage.Message{
			Exchange: exchange, RoutingKey: key.Value, Properties: properties, Body: []byte(body.Value),
		})
		if !routed {
			return warn("The message matched no queue, and was dropped."), "", err
		}
		return done("Published the message."), "", err
	}
}

func propertiesFrom(headers, priority *form.Field, texts []*form.Field) (apijson.Table, error) {
	properties := apijson.Table{"delivery_mode": int64(amqpwire.Persistent)}
	for _, f := range texts {
		if f.Value != "" {
			properties[f.Name] = f.Value
		}
	}
	level, priorityErr := priority.Int(0)
	if priority.Value != "" {
		properties[priority.Name] = level
	}
	table, err := headers.Table()
	if len(table) > 0 {
		properties[headers.Name] = amqpwire.Table(table)
	}
	return properties, cmp.Or(err, priorityErr)
}
