package routing

import (
	"encoding/binary"
	"hash/fnv"
	"strconv"

	"warren/amqpwire"
	"warren/fsm/command"
)

// HashProperties are the properties that a consistent-hash exchange can hash.
var HashProperties = []string{"correlation_id", "message_id", "timestamp"}

// MaxWeight keeps the sum of all weights within what jump can multiply.
const MaxWeight = 1_000_000

// ConsistentHash returns a table that gives each message to one binding, by a hash of the named
// header, else of the named property, else of its routing key. A binding's key is its weight.
func ConsistentHash[B Binding[B]](header, property string) Table[B] {
	return &hashed[B]{header: header, property: property}
}

// hashed lays buckets out in the order of the bindings, as many for each as its weight.
type hashed[B Binding[B]] struct {
	header, property string
	shares           *share[B]
}

// weight gives a key that is no weight, which only a snapshot could hold, the nearest that is.
func weight(key string) uint32 {
	n, _ := strconv.ParseInt(key, 10, 64)
	return uint32(min(max(n, 1), MaxWeight))
}

func (h *hashed[B]) Add(b B) {
	h.shares = h.shares.with(&share[B]{binding: b, weight: weight(keyOf(b))})
}
func (h *hashed[B]) Remove(b B) { h.shares = h.shares.without(b) }

func (h *hashed[B]) Match(m *command.Message, s *Scratch[B], out []B) []B {
	if h.shares == nil {
		return out
	}
	s.text = h.appendSubject(s.text[:0], m)
	sum := fnv.New64a()
	sum.Write(s.text)
	return append(out, h.shares.owner(jump(sum.Sum64(), h.shares.total)))
}

func (h *hashed[B]) appendSubject(dst []byte, m *command.Message) []byte {
	if h.header == "" && h.property == "" {
		return append(dst, m.RoutingKey...)
	}
	properties, _ := amqpwire.ParseProperties(m.Properties) // The node has validated them.
	switch h.property {
	case "correlation_id":
		return append(dst, properties.CorrelationID...)
	case "message_id":
		return append(dst, properties.MessageID...)
	case "timestamp":
		return binary.BigEndian.AppendUint64(dst, uint64(properties.Timestamp))
	}
	if value, ok := properties.Headers.Get(h.header); ok {
		return appendValue(dst, value)
	}
	return dst
}

// jump picks one of n buckets, so that a further bucket takes an equal share from each and moves
// nothing else. It is the jump consistent hash (arXiv:1406.2294) in integers, which every
// processor rounds alike.
func jump(hash, n uint64) uint64 {
	const precision = 24
	for bucket := uint64(0); ; {
		hash = hash*6364136223846793005 + 1442695040888963407
		next := (bucket + 1) << precision / (hash>>(64-precision) + 1)
		if next >= n {
			return bucket
		}
		bucket = next
	}
}
