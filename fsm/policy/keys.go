package policy

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"warren/amqpwire"
	"warren/fsm/frozen"
)

// maxMillis is RabbitMQ's limit on a time to live: ten years.
const maxMillis = 315_360_000_000

// key describes one setting of a policy's definition.
type key struct {
	check    func(value any) error // Nil for a key that is accepted and has no effect.
	limit    bool                  // Where several sources set it, the tightest wins.
	operator bool                  // Allowed in an operator policy.
	lacks    string                // The feature that it configures, if Warren does not have it.
}

const alternateExchange = "alternate-exchange"

var keys = map[string]key{
	"expires":          {check: integer(1, maxMillis), limit: true, operator: true},
	"message-ttl":      {check: integer(0, maxMillis), limit: true, operator: true},
	"max-length":       {check: integer(0, math.MaxInt64), limit: true, operator: true},
	"max-length-bytes": {check: integer(0, math.MaxInt64), limit: true, operator: true},
	"delivery-limit":   {check: integer(math.MinInt64, math.MaxInt64), limit: true, operator: true},
	"consumer-timeout": {check: integer(0, maxMillis), limit: true},
	"overflow":         {check: oneOf("drop-head", "reject-publish", "reject-publish-dlx"), operator: true},

	alternateExchange:         {check: name},
	"dead-letter-exchange":    {check: name},
	"dead-letter-routing-key": {check: name},
	"dead-letter-strategy":    {check: oneOf("at-most-once", "at-least-once")},

	"delayed-retry-type":       {check: oneOf("all", "failed", "returned", "disabled")},
	"delayed-retry-min":        {check: integer(0, maxMillis)},
	"delayed-retry-max":        {check: integer(0, maxMillis)},
	"delayed-retry-multiplier": {check: multiplier},
	"message-deduplication":    {check: boolean},
	"cache-ttl":                {check: integer(1, maxMillis)},
	"cache-size":               {check: integer(1, math.MaxInt64)},

	// Mirroring and storage, which the replicated log makes moot.
	"ha-mode":                       {operator: true},
	"ha-params":                     {operator: true},
	"ha-sync-mode":                  {operator: true},
	"ha-sync-batch-size":            {},
	"ha-promote-on-failure":         {},
	"ha-promote-on-shutdown":        {},
	"initial-cluster-size":          {},
	"max-age":                       {},
	"max-in-memory-bytes":           {operator: true},
	"max-in-memory-length":          {operator: true},
	"queue-leader-locator":          {},
	"queue-master-locator":          {},
	"queue-mode":                    {},
	"queue-version":                 {operator: true},
	"stream-filter-size-bytes":      {},
	"stream-max-segment-size-bytes": {},
	"target-group-size":             {operator: true},

	"federation-upstream":         {lacks: "federation"},
	"federation-upstream-set":     {lacks: "federation"},
	"federation-upstream-pattern": {lacks: "federation"},
	"shards-per-node":             {lacks: "sharding"},
	"routing-key":                 {lacks: "sharding"},
}

// Lacks returns the feature that a key configures if Warren does not have it, or else "". A
// Set stores such a key without effect, so that an imported policy keeps its other keys.
func Lacks(key string) string { return keys[key].lacks }

// Keys returns the keys that have an effect in a policy or an operator policy, sorted.
func Keys(operator bool) []string {
	var names []string
	for name, k := range keys {
		if k.check != nil && (k.operator || !operator) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func integer(least, most int64) func(any) error {
	return func(value any) error {
		switch n, ok := amqpwire.Int(value); {
		case !ok:
			return fmt.Errorf("must be a whole number, not %s", frozen.Literal(value))
		case n < least:
			return fmt.Errorf("must be at least %d", least)
		case n > most:
			return fmt.Errorf("must be at most %d", most)
		}
		return nil
	}
}

func multiplier(value any) error {
	if f, ok := value.(float64); ok && f >= 1 {
		return nil
	}
	return integer(1, math.MaxInt32)(value)
}

func oneOf(choices ...string) func(any) error {
	return func(value any) error {
		if text, _ := value.(string); !slices.Contains(choices, text) {
			return fmt.Errorf("must be one of %s", strings.Join(choices, ", "))
		}
		return nil
	}
}

func name(value any) error {
	if text, ok := value.(string); !ok || len(text) > amqpwire.MaxShortString {
		return fmt.Errorf("must be a string of at most %d bytes", amqpwire.MaxShortString)
	}
	return nil
}

func boolean(value any) error {
	if _, ok := value.(bool); !ok {
		return fmt.Errorf("must be true or false, not %s", frozen.Literal(value))
	}
	return nil
}
