package fsm

import "warren/amqpwire"

// OutOfMemory is the alarm of a node that blocking publishers has not been enough for. While it
// lasts, nothing may be created that draining the queues can do without. A budget takes its place.
const OutOfMemory = "out of memory"

// maxArgumentBytes bounds the encoded arguments of a queue, exchange, binding or consumer.
const maxArgumentBytes = 16 << 10

// countLimit caps how many there may be of one thing. All replicas must refuse the same
// commands, so changing one takes a new version of the machine.
type countLimit struct {
	most int
	of   string
}

var (
	queueLimit    = countLimit{1_000_000, "queues in a virtual host"}
	exchangeLimit = countLimit{1_000_000, "exchanges in a virtual host"}
	bindingLimit  = countLimit{2_000_000, "bindings in a virtual host"}
	consumerLimit = countLimit{1_000_000, "consumers in a virtual host"}
	channelLimit  = countLimit{1_000_000, "channels on a node"}
)

// check refuses one more than there are, if that is too many.
func (l countLimit) check(count int) error {
	if count >= l.most {
		return amqpwire.Errorf(amqpwire.PreconditionFailed, "there may be at most %d %s", l.most, l.of)
	}
	return nil
}

// nilIfEmpty spares the memory of a map that holds nothing.
func nilIfEmpty(args amqpwire.Table) amqpwire.Table {
	if len(args) == 0 {
		return nil
	}
	return args
}

func checkArgumentSize(args amqpwire.Table) error {
	if size := len(amqpwire.AppendTable(nil, args)); size > maxArgumentBytes {
		return amqpwire.Errorf(amqpwire.PreconditionFailed, "arguments may take at most %d bytes, not %d", maxArgumentBytes, size)
	}
	return nil
}
