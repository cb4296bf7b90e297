package arguments

import (
	"math"

	"warren/amqpwire"
	"warren/fsm/death"
)

// The types of queue. They are one implementation, and differ in their defaults.
const (
	Classic = "classic"
	Quorum  = "quorum"
)

// Overflow says what a full queue does.
type Overflow string

// The values of x-overflow.
const (
	DropHead         Overflow = "drop-head"
	RejectPublish    Overflow = "reject-publish"
	RejectPublishDLX Overflow = "reject-publish-dlx"
)

const (
	quorumDeliveryLimit   = 20
	quorumMaxPriority     = 31
	quorumDefaultPriority = 4
	defaultCacheTTL       = 2 * 60 * 1000
)

// Queue is how a queue behaves. It never changes. Durations are in milliseconds, and they and the
// limits may be None.
type Queue struct {
	MessageTTL, Expires int64
	MaxLength, MaxBytes int64
	Overflow            Overflow

	DeadLetter  death.Route // It has no exchange if the queue does not dead-letter.
	AtLeastOnce bool

	MaxPriority, DefaultPriority uint8
	SingleActiveConsumer         bool
	ConsumerTimeout              int64

	DeliveryLimit   int64
	CountDeliveries bool // Redeliveries carry x-delivery-count.
	Retry           Retry

	Deduplicate         bool
	CacheTTL, CacheSize int64
}

// Limited reports whether the queue has a length limit.
func (q *Queue) Limited() bool { return q.MaxLength != None || q.MaxBytes != None }

// Exceeded reports whether so many messages and bytes of bodies are past a length limit.
func (q *Queue) Exceeded(messages, bytes int64) bool {
	return q.MaxLength != None && messages > q.MaxLength || q.MaxBytes != None && bytes > q.MaxBytes
}

// QueueType returns the type that the arguments ask for, or else the given one.
func QueueType(of Resource, args amqpwire.Table, otherwise string) (string, error) {
	p := parser{of: of, args: args}
	kind, given := typed[string](&p, "x-queue-type", "longstr")
	switch {
	case !given:
		kind = otherwise
	case kind == "stream":
		p.invalid("x-queue-type", "Warren has no streams; use 'quorum' or 'classic'")
	case kind == Classic:
		kind = Classic // Not the client's copy, which each queue would keep.
	case kind == Quorum:
		kind = Quorum
	default:
		p.invalid("x-queue-type", "unsupported queue type '%s'", kind)
	}
	return kind, p.err
}

// Most queues have no arguments that matter, and share these.
var plainQueues = map[string]*Queue{
	Classic: new(parser).queue(Classic),
	Quorum:  new(parser).queue(Quorum),
}

// ParseQueue returns the settings of a queue of a type. With an error about the first invalid
// argument, it returns what the valid ones give.
func ParseQueue(of Resource, kind string, args amqpwire.Table) (*Queue, error) {
	p := parser{of: of, args: args}
	q := p.queue(kind)
	if plain := plainQueues[kind]; plain != nil && *q == *plain {
		q = plain
	}
	return q, p.err
}

func (p *parser) queue(kind string) *Queue {
	q := &Queue{
		Expires:         p.integer("x-expires", 1, MaxDuration, None),
		MessageTTL:      p.integer("x-message-ttl", 0, MaxDuration, None),
		MaxLength:       p.integer("x-max-length", 0, math.MaxInt64, None),
		MaxBytes:        p.integer("x-max-length-bytes", 0, math.MaxInt64, None),
		Overflow:        Overflow(p.choice("x-overflow", string(DropHead), string(RejectPublish), string(RejectPublishDLX))),
		DeadLetter:      p.deadLetter(),
		AtLeastOnce:     p.choice("x-dead-letter-strategy", "at-most-once", "at-least-once") == "at-least-once",
		ConsumerTimeout: p.timeout(),
		DeliveryLimit:   None,
		Retry:           p.retry(),
		CacheTTL:        p.integer("x-cache-ttl", 1, MaxDuration, defaultCacheTTL),
		CacheSize:       p.integer("x-cache-size", 1, math.MaxInt64, None),
	}
	q.SingleActiveConsumer, _ = typed[bool](p, "x-single-active-consumer", "bool")
	q.Deduplicate, _ = typed[bool](p, "x-message-deduplication", "bool")
	if kind == Quorum {
		q.DeliveryLimit, q.MaxPriority, q.DefaultPriority = quorumDeliveryLimit, quorumMaxPriority, quorumDefaultPriority
	}
	if most := p.integer("x-max-priority", 0, math.MaxUint8, None); most != None {
		q.MaxPriority, q.DefaultPriority = uint8(most), 0
	}
	q.DeliveryLimit = max(p.integer("x-delivery-limit", math.MinInt64, math.MaxInt64, q.DeliveryLimit), None)
	q.CountDeliveries = kind == Quorum || q.DeliveryLimit != None || q.Retry.AfterFailure || q.Retry.AfterReturn
	p.storageTuning()
	return q
}

// storageTuning checks arguments that have no effect here, as far as RabbitMQ does.
func (p *parser) storageTuning() {
	p.choice("x-queue-mode", "default", "lazy")
	p.choice("x-queue-leader-locator", "client-local", "balanced", "random", "least-leaders")
	p.integer("x-queue-version", 1, 2, None)
}

func (p *parser) deadLetter() (r death.Route) {
	r.Exchange, r.HasExchange = p.exchangeName("x-dead-letter-exchange")
	r.Key, r.HasKey = p.shortString("x-dead-letter-routing-key")
	if r.HasKey && !r.HasExchange {
		p.invalid("x-dead-letter-routing-key", "it needs x-dead-letter-exchange (routing_key_but_no_dlx_defined)")
		return death.Route{}
	}
	return r
}

// Retry says how long a requeued message waits.
type Retry struct {
	AfterFailure bool // After a reject or a lost channel.
	AfterReturn  bool // After a nack or a recover.
	min, max     int64
	multiplier   float64 // Zero for linear growth.
}

func (p *parser) retry() Retry {
	kind := p.choice("x-delayed-retry-type", "all", "failed", "returned", "disabled")
	r := Retry{
		min:        p.integer("x-delayed-retry-min", 0, MaxDuration, 0),
		max:        p.integer("x-delayed-retry-max", 0, MaxDuration, MaxDuration),
		multiplier: p.multiplier("x-delayed-retry-multiplier"),
	}
	r.AfterFailure = r.min > 0 && (kind == "all" || kind == "failed")
	r.AfterReturn = r.min > 0 && (kind == "all" || kind == "returned")
	return r
}

func (p *parser) multiplier(name string) float64 {
	var factor float64
	value, given := p.args[name]
	switch number := value.(type) {
	case float32:
		factor = float64(number)
	case float64:
		factor = number
	default:
		n, _ := amqpwire.Int(value)
		factor = float64(n)
	}
	if factor >= 1 {
		return factor
	}
	if given {
		p.invalid(name, "expected a number of at least 1, got %s", describe(value, true))
	}
	return 0
}

// Delay returns the wait after a number of attempts, from 1.
func (r Retry) Delay(attempts uint32) int64 {
	factor := float64(attempts)
	if r.multiplier != 0 {
		// By squaring: math.Pow may round differently on another processor, and products do not.
		factor = 1
		for base, power := r.multiplier, attempts-1; power > 0; base, power = base*base, power/2 {
			if power%2 == 1 {
				factor *= base
			}
		}
	}
	return int64(min(float64(r.min)*factor, float64(r.max)))
}

// Consumer is what the arguments of basic.consume ask for.
type Consumer struct {
	Priority int64
	Timeout  int64 // In milliseconds, or None.
}

// ParseConsumer checks the arguments of a consumer of a queue.
func ParseConsumer(queue Resource, args amqpwire.Table) (Consumer, error) {
	p := parser{of: queue, args: args}
	c := Consumer{Priority: p.integer("x-priority", math.MinInt64, math.MaxInt64, 0), Timeout: p.timeout()}
	if _, given := args["x-stream-offset"]; given {
		p.invalid("x-stream-offset", "Warren has no streams")
	}
	return c, p.err
}
