package amqpwire

const propertyFlagsSize = 2

// PropertyFlags says which properties a message has.
type PropertyFlags uint16

// The flags, in the order of their properties on the wire.
const (
	HasContentType PropertyFlags = 1 << (15 - iota)
	HasContentEncoding
	HasHeaders
	HasDeliveryMode
	HasPriority
	HasCorrelationID
	HasReplyTo
	HasExpiration
	HasMessageID
	HasTimestamp
	HasType
	HasUserID
	HasAppID
	HasClusterID
)

// The delivery modes.
const (
	Transient  = 1
	Persistent = 2
)

// Has reports whether any of the given flags is set.
func (f PropertyFlags) Has(flags PropertyFlags) bool { return f&flags != 0 }

// Properties is a view of a message's encoded properties, and shares their memory.
// A field counts only if its flag is set.
type Properties struct {
	Flags           PropertyFlags
	ContentType     []byte
	ContentEncoding []byte
	Headers         RawTable
	DeliveryMode    uint8
	Priority        uint8
	CorrelationID   []byte
	ReplyTo         []byte
	Expiration      []byte
	MessageID       []byte
	Timestamp       Timestamp
	Type            []byte
	UserID          []byte
	AppID           []byte
	ClusterID       []byte
}

// PeekPropertyFlags returns the flags of encoded properties, or none if they are too short.
func PeekPropertyFlags(raw []byte) PropertyFlags {
	d := decoder{rest: raw}
	return PropertyFlags(d.short())
}

// ParseProperties allocates nothing, and leaves the headers for [RawTable.Validate] to check.
func ParseProperties(raw []byte) (Properties, error) {
	d := decoder{rest: raw}
	p := Properties{Flags: PropertyFlags(d.short())}
	text := func(flag PropertyFlags) []byte {
		if !p.Flags.Has(flag) {
			return nil
		}
		return d.shortBytes()
	}
	p.ContentType = text(HasContentType)
	p.ContentEncoding = text(HasContentEncoding)
	if p.Flags.Has(HasHeaders) {
		p.Headers = d.longBytes()
	}
	if p.Flags.Has(HasDeliveryMode) {
		p.DeliveryMode = d.octet()
	}
	if p.Flags.Has(HasPriority) {
		p.Priority = d.octet()
	}
	p.CorrelationID = text(HasCorrelationID)
	p.ReplyTo = text(HasReplyTo)
	p.Expiration = text(HasExpiration)
	p.MessageID = text(HasMessageID)
	if p.Flags.Has(HasTimestamp) {
		p.Timestamp = Timestamp(d.longlong())
	}
	p.Type = text(HasType)
	p.UserID = text(HasUserID)
	p.AppID = text(HasAppID)
	p.ClusterID = text(HasClusterID)
	if !d.done() {
		return Properties{}, Errorf(FrameError, "cannot decode message properties")
	}
	return p, nil
}

// Append appends the flags and the properties that they name.
func (p *Properties) Append(dst []byte) []byte {
	text := func(flag PropertyFlags, value []byte) {
		if p.Flags.Has(flag) {
			dst = appendShortString(dst, value)
		}
	}
	dst = be.AppendUint16(dst, uint16(p.Flags))
	text(HasContentType, p.ContentType)
	text(HasContentEncoding, p.ContentEncoding)
	if p.Flags.Has(HasHeaders) {
		dst = appendLongString(dst, []byte(p.Headers))
	}
	if p.Flags.Has(HasDeliveryMode) {
		dst = append(dst, p.DeliveryMode)
	}
	if p.Flags.Has(HasPriority) {
		dst = append(dst, p.Priority)
	}
	text(HasCorrelationID, p.CorrelationID)
	text(HasReplyTo, p.ReplyTo)
	text(HasExpiration, p.Expiration)
	text(HasMessageID, p.MessageID)
	if p.Flags.Has(HasTimestamp) {
		dst = be.AppendUint64(dst, uint64(p.Timestamp))
	}
	text(HasType, p.Type)
	text(HasUserID, p.UserID)
	text(HasAppID, p.AppID)
	text(HasClusterID, p.ClusterID)
	return dst
}
