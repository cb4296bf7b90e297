package manage

import (
	"math"

	"warren/amqpwire"
	"warren/fsm/refusal"
	"warren/node/apijson"
	"warren/node/definitions"
)

// property ties one of a message's properties to its name in the HTTP API.
type property struct {
	name  string
	flag  amqpwire.PropertyFlags
	field any // A pointer into an amqpwire.Properties.
}

func propertiesOf(p *amqpwire.Properties) []property {
	return []property{
		{"content_type", amqpwire.HasContentType, &p.ContentType},
		{"content_encoding", amqpwire.HasContentEncoding, &p.ContentEncoding},
		{"headers", amqpwire.HasHeaders, &p.Headers},
		{"delivery_mode", amqpwire.HasDeliveryMode, &p.DeliveryMode},
		{"priority", amqpwire.HasPriority, &p.Priority},
		{"correlation_id", amqpwire.HasCorrelationID, &p.CorrelationID},
		{"reply_to", amqpwire.HasReplyTo, &p.ReplyTo},
		{"expiration", amqpwire.HasExpiration, &p.Expiration},
		{"message_id", amqpwire.HasMessageID, &p.MessageID},
		{"timestamp", amqpwire.HasTimestamp, &p.Timestamp},
		{"type", amqpwire.HasType, &p.Type},
		{"user_id", amqpwire.HasUserID, &p.UserID},
		{"app_id", amqpwire.HasAppID, &p.AppID},
		{"cluster_id", amqpwire.HasClusterID, &p.ClusterID},
	}
}

// decodeProperties reads properties that were validated when they were published.
func decodeProperties(encoded []byte) apijson.Table {
	parsed, _ := amqpwire.ParseProperties(encoded)
	table := apijson.Table{}
	for _, p := range propertiesOf(&parsed) {
		if !parsed.Flags.Has(p.flag) {
			continue
		}
		switch field := p.field.(type) {
		case *[]byte:
			table[p.name] = string(*field)
		case *amqpwire.RawTable:
			table[p.name] = amqpwire.Table(apijson.TableOf(*field))
		case *uint8:
			table[p.name] = int64(*field)
		case *amqpwire.Timestamp:
			table[p.name] = *field
		}
	}
	return table
}

// encodeProperties passes over unknown names, as RabbitMQ does.
func encodeProperties(table apijson.Table) ([]byte, error) {
	var parsed amqpwire.Properties
	for _, p := range propertiesOf(&parsed) {
		if value := table[p.name]; value != nil {
			if err := p.set(value); err != nil {
				return nil, err
			}
			parsed.Flags |= p.flag
		}
	}
	return parsed.Append(nil), nil
}

func (p property) set(value any) error {
	number, isNumber := amqpwire.Int(value)
	switch field := p.field.(type) {
	case *[]byte:
		text, ok := value.(string)
		if !ok {
			return refusal.Field(p.name, "the property '%s' must be a string", p.name)
		}
		*field = []byte(text)
		return definitions.CheckLength(p.name, text)
	case *amqpwire.RawTable:
		headers, ok := value.(amqpwire.Table)
		if !ok {
			return refusal.Field(p.name, "the property '%s' must be an object", p.name)
		}
		*field = amqpwire.AppendTable(nil, headers)
	case *uint8:
		if !isNumber || number < 0 || number > math.MaxUint8 {
			return refusal.Field(p.name, "the property '%s' must be a number from 0 to 255", p.name)
		}
		*field = uint8(number)
	case *amqpwire.Timestamp:
		if !isNumber || number < 0 {
			return refusal.Field(p.name, "the property '%s' must be a count of seconds since 1970", p.name)
		}
		*field = amqpwire.Timestamp(number)
	}
	return nil
}
