package arguments

import (
	"math"
	"strings"
	"testing"

	"warren/amqpwire"
)

var queue = Resource{"queue", "q", "/"}

func TestAnInvalidArgumentIsNamed(t *testing.T) {
	for name, values := range map[string][]any{
		"x-message-ttl":              {-1, "1", 1.5, nil, MaxDuration + 1},
		"x-expires":                  {0},
		"x-max-length":               {-1},
		"x-max-length-bytes":         {true},
		"x-overflow":                 {"drop-tail", 1},
		"x-dead-letter-exchange":     {1, strings.Repeat("x", 256)},
		"x-dead-letter-routing-key":  {"with no exchange"},
		"x-dead-letter-strategy":     {"twice"},
		"x-max-priority":             {256},
		"x-single-active-consumer":   {"true"},
		"x-delivery-limit":           {"1"},
		"x-delayed-retry-min":        {-1},
		"x-delayed-retry-type":       {"sometimes"},
		"x-delayed-retry-multiplier": {0, 0.5, math.NaN(), "2"},
		"x-message-deduplication":    {1},
		"x-cache-size":               {0},
	} {
		for _, value := range values {
			_, err := ParseQueue(queue, Classic, amqpwire.Table{name: value})
			if err == nil || !strings.HasPrefix(err.Error(), "PRECONDITION_FAILED - invalid") || !strings.Contains(err.Error(), "'"+name+"'") {
				t.Errorf("%s=%v gave %v", name, value, err)
			}
		}
	}
}

func TestTheTypePicksTheDeliveryLimit(t *testing.T) {
	classic, _ := ParseQueue(queue, Classic, nil)
	quorum, _ := ParseQueue(queue, Quorum, nil)
	lifted, _ := ParseQueue(queue, Quorum, amqpwire.Table{"x-delivery-limit": int8(-1)})
	if classic.DeliveryLimit != None || quorum.DeliveryLimit != 20 || lifted.DeliveryLimit != None {
		t.Errorf("the limits are %d, %d and %d", classic.DeliveryLimit, quorum.DeliveryLimit, lifted.DeliveryLimit)
	}
}

func TestRetryDelayDoesNotOverflow(t *testing.T) {
	q, _ := ParseQueue(queue, Classic, amqpwire.Table{"x-delayed-retry-min": 100, "x-delayed-retry-multiplier": 1.5})
	for attempts, want := range map[uint32]int64{1: 100, 2: 150, 4: 337, 5000: MaxDuration, math.MaxInt32: MaxDuration} {
		if got := q.Retry.Delay(attempts); got != want {
			t.Errorf("after %d attempts: %d, want %d", attempts, got, want)
		}
	}
}

func TestIntegerWidthIsNoDifference(t *testing.T) {
	if err := SameQueue(queue, amqpwire.Table{"x-max-length": int8(5)}, amqpwire.Table{"x-max-length": int64(5)}); err != nil {
		t.Error(err)
	}
}

// A restore parses again what an earlier release accepted, and ignores the error.
func TestARefusedArgumentLeavesTheOthersInForce(t *testing.T) {
	stored := amqpwire.Table{
		"x-expires": "soon", "x-overflow": "retired", "x-max-length": 7, "x-stream-offset": 1, "x-priority": 3,
		"x-delayed-type": "retired", "alternate-exchange": "other",
	}
	for _, kind := range []string{Classic, "retired"} {
		if q, err := ParseQueue(queue, kind, stored); err == nil || q.MaxLength != 7 || q.Expires != None || q.Overflow != DropHead {
			t.Errorf("a %s queue: %+v, %v", kind, q, err)
		}
	}
	for _, kind := range []string{DelayedMessage, "retired"} {
		if x, err := ParseExchange(queue, kind, stored); err == nil || x.Alternate != "other" || x.Delays != (kind == DelayedMessage) {
			t.Errorf("a %s exchange: %+v, %v", kind, x, err)
		}
	}
	if c, err := ParseConsumer(queue, stored); err == nil || c.Priority != 3 {
		t.Errorf("a consumer: %+v, %v", c, err)
	}
}
